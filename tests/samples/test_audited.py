"""The audit of each sample case agrees with the server and with the known right results."""

from collections import Counter
from dataclasses import replace
from decimal import Decimal

import pytest

from tests.closing import audited
from tests.samples.expected import COMBINATIONS, expected_findings, expected_row
from tests.samples.test_refund_desk import history
from twice_samples.desk_runs import record_desk
from twice_samples.traffic import REFUND_17, REFUND_99, demo_traffic

CAUSES = {
    "paid-crash": "crash-resume",
    "503-crash": "crash-resume",
    "503-retry": "retry",
    "lost-retry": "retry",
}


def assert_agrees_with_server(result, provider):
    sent = Counter((request.kind, request.subject) for request in provider.received)
    assert {
        (e["kind"], e["subject"]): (e["requests"], e["delivered"]) for e in result["effects"]
    } == {
        effect: (requests, dict.fromkeys(("min", "max"), provider.applied(*effect)))
        for effect, requests in sent.items()
    }
    assert result["totals"]["provider_records"] == sum(provider.applied(*e) for e in sent)


def findings_of(result, thread):
    return [finding for finding in result["findings"] if thread in finding["threads"]]


def rules(findings):
    return sorted((f["rule"], f.get("kind") or f["node"]) for f in findings)


def verdicts(result):
    return {thread["thread"]: thread["verdict"] for thread in result["threads"]}


def excess(result):
    return {
        currency: (money["confirmed"], money["possible"])
        for currency, money in result["totals"]["excess"].items()
        if Decimal(money["confirmed"]) or Decimal(money["possible"])
    }


def assert_received(provider, ticket, folder, risk, fault, guards):
    """By the provider's and LangGraph's own count."""
    expected = expected_row(risk, fault, guards)
    assert provider.applied("notice", ticket.subject) == expected["notices"]
    assert provider.applied("refund", ticket.subject) == expected["refunds"]
    assert len(history(folder)) == expected["checkpoints"]
    kinds = ["notice"] * expected["notices"] + ["refund"] * (1 if fault == "none" else 2)
    assert [(request.kind, request.key) for request in provider.received] == [
        (kind, f"{kind}:{ticket.thread}" if guards else None) for kind in kinds
    ]


@pytest.mark.parametrize(("risk", "fault", "guards"), COMBINATIONS)
def test_each_combination(tmp_path, risk, fault, guards):
    ticket = replace(REFUND_99 if risk == "high" else REFUND_17, fault=fault)
    provider = record_desk(tmp_path, [ticket], guards=guards)
    assert_received(provider, ticket, tmp_path, risk, fault, guards)
    result = audited(tmp_path)
    findings = result["findings"]

    assert_agrees_with_server(result, provider)
    verdict = expected_row(risk, fault, guards)["verdict"]
    assert verdicts(result) == {ticket.thread: verdict}
    assert rules(findings) == expected_findings(risk, fault, guards)
    assert {finding["certainty"] for finding in findings} <= {"confirmed"}
    assert excess(result) == (
        {"USD": (str(ticket.amount), "0.00")} if verdict == "incident" else {}
    )
    causes = {"human_gate": "interrupt-resume", "execute": CAUSES.get(fault)}
    for rerun in (finding for finding in findings if finding["rule"] == "node-reran"):
        assert (rerun["runs"], rerun["causes"]) == (2, [causes[rerun["node"]]])


@pytest.mark.parametrize("guards", [False, True])
def test_the_demos_traffic_agrees_with_the_server(tmp_path, guards):
    provider = record_desk(tmp_path, demo_traffic(), guards=guards)
    assert_agrees_with_server(audited(tmp_path), provider)


@pytest.mark.parametrize(("case", "guards"), [("unguarded", False), ("guarded", True)])
def test_each_approved_demo_refund_has_its_combinations_result(demo_cases, case, guards):
    result = audited(demo_cases / case)
    for ticket in demo_traffic():
        if ticket.answer == "approved":
            combination = (ticket.risk, ticket.fault, guards)
            assert verdicts(result)[ticket.thread] == expected_row(*combination)["verdict"], ticket
            assert rules(findings_of(result, ticket.thread)) == expected_findings(*combination)


def test_the_unguarded_demo_overpays_its_two_lost_responses(demo_cases):
    result = audited(demo_cases / "unguarded")
    assert excess(result) == {"USD": ("42.00", "0.00"), "EUR": ("19.90", "0.00")}
    assert Counter(verdicts(result).values()) == {"incident": 2, "at-risk": 34}
    [thrice] = [f for f in result["findings"] if f.get("runs") == 3]
    assert (thrice["threads"], thrice["causes"]) == (["refund-52"], ["retry", "retry"])
    assert ("duplicate-effect", "notice") in rules(findings_of(result, "refund-31"))
    assert ("duplicate-effect", "notice") not in rules(findings_of(result, "refund-88"))


def test_the_guarded_demo_is_clean_throughout(demo_cases):
    result = audited(demo_cases / "guarded")
    assert verdicts(result) == {ticket.thread: "clean" for ticket in demo_traffic()}
    assert excess(result) == {}
