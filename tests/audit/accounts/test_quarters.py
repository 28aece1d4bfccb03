"""Generated quarters, audited and held against what really happened."""

import shutil
from decimal import Decimal

import pytest

from tests.audit.accounts.desk import keep_ids
from tests.audit.accounts.scoring import mistakes
from twice_audit import audit
from twice_audit.cases import find_case, open_case
from twice_report.overview import headline
from twice_samples.quarter import unpack_quarter
from twice_samples.quarter.recording import record_quarter
from twice_samples.quarter.style import any_style


def one(told, story):
    return next(each for each in told if each.story == story)


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 5, 6, 7, 8, 15, 18])
def test_every_problem_is_found_and_nothing_else(tmp_path, seed):
    told = record_quarter(tmp_path, any_style(seed), seed=seed)
    assert list(mistakes(tmp_path, told)) == []


def test_the_demos_recording_tells_todays_stories(quarter, tmp_path):
    unpack_quarter(tmp_path)
    assert list(mistakes(tmp_path, quarter[1])) == []


def test_all_that_is_owed_is_confirmed(quarter):
    totals = audit(quarter[0]).to_dict()["totals"]
    owed = sum(each.truth.owed for each in quarter[1])
    assert Decimal(totals["owed"]["USD"]["confirmed"]) == owed


def test_the_register_says_who_approved_what_and_what_was_paid(quarter):
    folder, told = quarter
    with open_case(find_case(folder)) as audited:
        entries = {entry.about.order: entry for entry in audited.register()}
    edited, overruled, rejected, waiting = (
        entries[one(told, story).order.id]
        for story in ("edited", "rejected_then_by_hand", "rejected", "waiting")
    )
    assert edited.decision == "edited"
    assert edited.approver in ("lead-north", "lead-south", "finance-desk")
    assert edited.paid == edited.approved
    assert edited.approved.amount < edited.requested.amount
    assert edited.answered - edited.asked >= 40 * 60 * 10**9
    assert (overruled.decision, overruled.paid) == ("rejected", overruled.requested)
    assert (rejected.decision, rejected.approved, rejected.paid.amount) == ("rejected", None, 0)
    assert (waiting.decision, waiting.answered) == ("waiting", None)


def test_a_finding_is_found_by_its_order_its_charge_or_its_customer(quarter):
    folder, told = quarter
    order = one(told, "hidden_retry").order
    with open_case(find_case(folder)) as audited:
        for name in (order.id, order.charge, order.customer.upper()):
            found = [f for f in audited.search_findings(text=name).rows() if f.excess]
            (finding,) = (each for each in found if each.about.order == order.id)
            assert (finding.certainty, len(finding.about.provider_ids)) == ("confirmed", 2)
            assert audited.search_threads(text=name).count(10)


def test_with_no_export_and_no_policy_the_result_says_what_it_lacks(quarter):
    folder, told = quarter
    result = audit(checkpoints=folder / "checkpoints.sqlite").to_dict()
    tests = {test["rule"]: test for test in result["tests"]}
    assert [rule for rule in tests if tests[rule]["ran"]] == ["duplicate-effect", "never-paid"]
    assert all(test["needs"] for test in tests.values())
    alarms = [finding for finding in result["findings"] if finding["severity"] != "info"]
    assert {finding["certainty"] for finding in alarms} == {"possible"}
    ordinary = {each.order.id for each in told if each.story in ("refund", "approved", "edited")}
    assert ordinary.isdisjoint(finding["order"] for finding in alarms)


@pytest.mark.parametrize("kept", ["", "source_id", "customer_id"])
def test_an_export_with_no_charges_confirms_too_little_and_says_so(quarter, tmp_path, kept):
    case = shutil.copytree(quarter[0], tmp_path / "case", ignore=shutil.ignore_patterns("index"))
    keep_ids(case / "provider.csv", kept)
    with open_case(find_case(case)) as audited:
        totals = audited.totals()
    (excess,), overpaid = totals.excess, sum(each.truth.overpaid for each in quarter[1])
    unseen = sum(money.amount for spot in totals.blind_spots for money in spot.payments.sums)
    assert 0 < excess.confirmed <= overpaid <= excess.confirmed + excess.possible + unseen
    assert "payments with no order or charge" in headline(totals).unbounded
