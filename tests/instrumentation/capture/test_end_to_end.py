"""Apps that declare nothing, from the wire to the audit's findings."""

import smtplib
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import requests
import stripe
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, RetryPolicy, interrupt

from tests.instrumentation.capture.wire import HANG_UP, Reply, graph_of
from twice_audit import audit

THREAD = {"configurable": {"thread_id": "t-1"}}
RETRY = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)


@pytest.fixture
def saver(journal, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "checkpoints.sqlite")) as saver:
        yield saver


def audited(case):
    """The one effect, and the findings by rule."""
    document = audit(case).to_dict()
    (effect,) = document["effects"]
    return effect, {finding["rule"]: finding for finding in document["findings"]}


@pytest.mark.parametrize(
    ("options", "most", "rules"),
    [
        ({}, 2, {"node-reran", "duplicate-effect", "missing-key"}),
        ({"idempotency_key": "refund:return-99"}, 1, {"node-reran", "repeated-key"}),
    ],
)
def test_a_stripe_refund_whose_response_is_lost(server, saver, tmp_path, options, most, rules):
    refund = {"id": "re_2", "object": "refund", "amount": 4200, "currency": "usd"}
    server.replies.extend([HANG_UP, Reply(body=refund)])
    addresses = {"api": server.url}
    client = stripe.StripeClient("sk_test_x", base_addresses=addresses, max_network_retries=0)

    def pay(state):
        client.v1.refunds.create({"charge": "ch_1", "amount": 4200}, options)

    graph_of(pay, retry_policy=RETRY).compile(saver).invoke({}, THREAD)
    effect, findings = audited(tmp_path)
    assert (effect["kind"], effect["amount"], effect["currency"]) == ("refund", "42.00", "USD")
    assert effect["delivered"] == {"min": 1, "max": most}
    assert set(findings) == rules


def test_a_mail_above_an_interrupt_is_sent_twice(mail_server, saver, tmp_path):
    def gate(state):
        with smtplib.SMTP("127.0.0.1", mail_server.port, "localhost") as client:
            client.sendmail("a@example.com", "b@example.com", "Subject: Approve?\n\nPlease.")
        interrupt("Approve?")

    graph = graph_of(gate).compile(saver)
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume=True), THREAD)
    effect, findings = audited(tmp_path)
    assert effect["delivered"] == {"min": len(mail_server.received), "max": 2}
    assert findings["duplicate-effect"]["certainty"] == "confirmed"
    assert findings["missing-key"]["severity"] == "info"
    assert "effect-before-interrupt" in findings


def test_a_presumed_route_is_settled_by_the_line_that_its_finding_gives(server, saver, tmp_path):
    def ship(state):
        requests.post(f"{server.url}/ship")
        if len(server.received) == 1:
            raise TimeoutError

    server.replies.extend([Reply(body={"id": "s-1"}), Reply(body={"id": "s-2"})])
    graph_of(ship, retry_policy=RETRY).compile(saver).invoke({}, THREAD)
    line = 'effects = ["POST 127.0.0.1/ship"]'
    presumed = audited(tmp_path)[1]["duplicate-effect"]
    assert presumed["certainty"] == "possible"
    assert line in presumed["message"]
    (tmp_path / "twice.toml").write_text(f"[routes]\n{line}")
    assert audited(tmp_path)[1]["duplicate-effect"]["certainty"] == "confirmed"


def test_an_app_under_twice_run_that_is_killed_after_paying(server, tmp_path):
    app = f"""
        import os, signal, sys, uuid, requests
        from langgraph.checkpoint.sqlite import SqliteSaver
        from langgraph.graph import START, MessagesState, StateGraph

        first = sys.argv[1] == "start"

        def pay(state):
            requests.post("{server.url}/refunds", headers={{"Idempotency-Key": str(uuid.uuid4())}})
            if first:
                os.kill(os.getpid(), signal.SIGKILL)

        with SqliteSaver.from_conn_string("checkpoints.sqlite") as saver:
            graph = StateGraph(MessagesState).add_node(pay).add_edge(START, "pay").compile(saver)
            graph.invoke({{"messages": []}} if first else None, {THREAD}, durability="sync")
    """
    (tmp_path / "app.py").write_text(dedent(app))
    server.replies.extend([Reply(body={"id": "re_1"}), Reply(body={"id": "re_2"})])
    command = [Path(sys.executable).with_name("twice"), "run", "--", sys.executable, "app.py"]
    for step, status in (("start", -9), ("resume", 0)):
        assert subprocess.run([*command, step], cwd=tmp_path, timeout=60).returncode == status
    effect, findings = audited(tmp_path / ".twice")
    assert effect["delivered"] == {"min": 2, "max": 2}
    assert findings["node-reran"]["causes"] == ["kill-resume"]
    assert "unstable-key" in findings
