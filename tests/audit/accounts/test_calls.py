"""Which calls history shows, and what their arguments say."""

from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import twice
from tests.audit.accounts.desk import POLICY, call, refund
from twice_audit._accounts.arguments import subject_of
from twice_audit.cases import find_case, open_case
from twice_report.timeline.facts import Moment
from twice_report.timeline.marks import timeline


def test_an_order_whose_id_looks_random_is_still_its_order():
    order = "7f3a9c1e-52b4-4d0a-9e77-0c1d2e3f4a5b"
    assert subject_of({"order_id": order, "amount": 30.0}).order == order


def test_an_earlier_chat_that_the_app_passes_in_is_not_paid_again(desk):
    desk.chat([refund(30.0)], thread="first")
    earlier = [
        AIMessage("", tool_calls=[call("call_0", refund(30.0))]),
        ToolMessage("Refunded $30.00", tool_call_id="call_0"),
    ]
    desk.chat(thread="second", given=earlier)
    assert desk.audit() == []


def test_a_call_that_the_journal_saw_counts_once(desk):
    def declared(order, amount):
        with twice.effect("refund", order, key=order, amount=amount, currency="USD"):
            return "Refunded"

    desk.pay = declared
    twice.instrument(journal=desk.folder / "journal")
    try:
        desk.chat([refund(30.0)])
    finally:
        twice.uninstrument()
    assert desk.audit() == []
    assert [(effect.nature, effect.delivered.max) for effect in desk.effects] == [("declared", 1)]


@pytest.mark.parametrize(
    "state",
    [
        {"order_total_cents": 24900, "refund_cents": 3000},
        {"order_amount": 249.0, "refund": 30.0},
        {"order": {"amount": 249.0}, "total": 30.0},
        {"amount": 30.0, "amount_refunded": 12.0},
        {"amount": 249.0, "refund_total": 30.0, "approved_amount": 0},
        {"amount": 30.0, "refund_fee": 1.5},
    ],
)
def test_the_amount_to_pay_is_told_from_the_orders_own(state):
    assert subject_of({"order_id": "A-1", **state}).amount.major == 30


def test_a_report_claims_nothing_of_keys_that_history_cannot_show(desk):
    desk.chat([refund(30.0)], [refund(30.0)])
    desk.audit()
    with open_case(find_case(desk.folder)) as audited:
        marks = [mark for mark in timeline(audited.thread("t")) if mark.kind == "request"]
    assert ["key" in Moment("t", mark).details for mark in marks] == [False, False]


def test_a_plain_graph_pays_in_one_node_however_many_speak_of_the_refund(desk):
    class State(TypedDict, total=False):
        order_id: str
        order_amount: float
        refund_amount: float
        decision: str
        refund_id: str
        refund_status: str

    graph = StateGraph(State).add_edge(START, "decide_refund")
    graph.add_sequence(
        [
            ("decide_refund", lambda _: {"refund_amount": 130.0}),
            ("gate", lambda _: {"decision": interrupt("Approve this refund?")}),
            ("issue_refund", lambda _: {"refund_id": f"re_{next(desk.ids)}"}),
            ("close", lambda _: {"refund_status": "done"}),
        ]
    )
    compiled, config = graph.compile(desk.saver), {"configurable": {"thread_id": "t"}}
    compiled.invoke({"order_id": "A-1", "order_amount": 400.0}, config)
    compiled.invoke(Command(resume="approved"), config)
    assert desk.audit(settings=POLICY) == []
    assert [(e.subject, e.money.amount, e.delivered.max) for e in desk.effects] == [("A-1", 130, 1)]
    assert [entry.decision for entry in desk.register] == ["approved"]
