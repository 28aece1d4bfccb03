"""A support desk that stops before a large refund, and a copy with one wrong edge."""

import operator
from decimal import Decimal
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from twice_samples.state.runner import Runner, Values

APPROVAL_ABOVE = Decimal("50.00")
ORDER_TOTALS = {"order-1042": Decimal("120.50")}


class Support(TypedDict, total=False):
    order: str
    amount: Decimal
    needs_approval: bool
    approved: bool
    refunded: Decimal
    events: Annotated[list[str], operator.add]


def look_up(state: Support) -> Support:
    amount = ORDER_TOTALS[state["order"]]
    return {"amount": amount, "events": [f"{state['order']} came to {amount} USD"]}


def evaluate(state: Support) -> Support:
    if state["amount"] > APPROVAL_ABOVE:
        return {"needs_approval": True, "events": ["awaiting approval"]}
    return {"needs_approval": False, "approved": True, "events": ["approved by policy"]}


def refund(state: Support) -> Support:
    if not state.get("approved"):
        return {"events": ["refund declined"]}
    return {"refunded": state["amount"], "events": [f"refunded {state['amount']} USD"]}


def support(runner: Runner) -> Values:
    return _ask_then_approve(runner, awaiting_approval="refund")


def support_miswired(runner: Runner) -> Values:
    """The run has ended when the approval arrives, so nothing runs and nobody is paid."""
    return _ask_then_approve(runner, awaiting_approval=END)


def _ask_then_approve(runner: Runner, awaiting_approval: str) -> Values:
    graph = StateGraph(Support).add_sequence([look_up, evaluate]).add_edge(START, "look_up")
    graph.add_node("refund", refund).add_node("small_refund", refund)
    graph.add_conditional_edges(
        "evaluate",
        lambda state: state["needs_approval"],
        {True: awaiting_approval, False: "small_refund"},
    )
    runner.invoke(graph, {"order": "order-1042"}, interrupt_before=["refund"])
    approval: Command[str] = Command(update={"approved": True}, resume=True)
    return runner.invoke(graph, approval, interrupt_before=["refund"])
