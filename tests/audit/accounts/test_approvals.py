"""Which answer was about which payment, and the register."""

from typing import TypedDict

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from tests.audit.accounts.desk import POLICY, back, refund, report


def test_each_decision_of_a_batch_goes_to_its_own_call(desk):
    edit = {"name": "issue_refund", "args": refund(110.0, "A-2")}
    decisions = [{"type": "approve"}, {"type": "edit", "edited_action": edit}, {"type": "reject"}]
    desk.chat(
        [refund(150.0), refund(160.0, "A-2"), refund(170.0, "A-3")],
        answers=[{"decisions": decisions}],
        middleware=[HumanInTheLoopMiddleware({"issue_refund": True})],
    )
    assert desk.audit(settings=POLICY) == []
    assert sorted(
        (e.about.order, e.decision, e.paid.amount, e.approver) for e in desk.register
    ) == [
        ("A-1", "approved", 150, "lead-west"),
        ("A-2", "edited", 110, "lead-west"),
        ("A-3", "rejected", 0, "lead-west"),
    ]


def test_the_register_has_the_payment_that_an_approved_call_was_never_told_of(desk):
    desk.chat(
        [refund(150.0, "A-1001")],
        answers=[{"decisions": [{"type": "approve"}]}],
        middleware=[HumanInTheLoopMiddleware({"issue_refund": True})],
    )
    export = report(back(-0.01, 150), back(0, 150))
    desk.audit(export.replace(",100,", ",400,"), POLICY)
    assert [entry.paid.amount for entry in desk.register] == [300]


def test_to_go_on_from_a_breakpoint_approves(desk):
    desk.chat([refund(150.0)], answers=[None], interrupt_before=["tools"], thread="gated")
    assert desk.audit(settings=POLICY) == []
    desk.chat([refund(150.0, "A-2")], thread="open")
    assert desk.audit(settings=POLICY) == [("unapproved-effect", "confirmed")]


@pytest.mark.parametrize(
    ("answer", "found"),
    [
        ("Yes, go ahead", []),
        ("no", [("unapproved-effect", "confirmed")]),
        ({"action": "edit", "amount": 120.0}, [("differs-from-approval", "confirmed", "30+0")]),
    ],
)
def test_a_tool_that_asks_and_then_pays_whatever_the_answer(desk, answer, found):
    pay = desk.pay

    def heedless(order, amount):
        interrupt(f"Refund ${amount:.2f} on order {order}?")
        return pay(order, amount)

    desk.pay = heedless
    desk.chat([refund(150.0)], answers=[answer])
    assert desk.audit(settings=POLICY) == found


@pytest.mark.parametrize(
    ("node", "found"),
    [("ask_manager", []), ("confirm_with_customer", [("unapproved-effect", "confirmed")])],
)
def test_the_customers_own_yes_is_no_approval(desk, node, found):
    class State(TypedDict, total=False):
        order_id: str
        amount: float
        answer: str
        refund_id: str

    graph = StateGraph(State).add_edge(START, node)
    graph.add_sequence(
        [
            (node, lambda _: {"answer": interrupt("Refund 150.00 USD?")}),
            ("issue_refund", lambda _: {"refund_id": "re_1"}),
        ]
    )
    compiled, config = graph.compile(desk.saver), {"configurable": {"thread_id": "t"}}
    compiled.invoke({"order_id": "A-1", "amount": 150.0}, config)
    compiled.invoke(Command(resume="yes"), config)
    assert desk.audit(settings=POLICY) == found
