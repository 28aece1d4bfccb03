"""An answer counts only for the question that its giver saw."""

import asyncio
import time
from contextlib import suppress
from itertools import count
from uuid import uuid4

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from tests.audit.approvals.gates import refund, run, standings
from tests.bench import chain, config


def misapplied(bench, evidence="both"):
    return bench.audit(evidence=evidence).findings("misapplied-answer")


def two_refunds(bench, first_on_resume):
    """Two calls of one ToolNode. The approver is shown the small one, and says yes and then no."""
    first, paid = ["order-1"], set()

    async def pay_back(order: str, dollars: int) -> str:
        """Refunds an order."""
        await asyncio.sleep(0.05 * (order != first[0]))
        if interrupt({"order": order, "dollars": dollars}) == "yes" and order not in paid:
            paid.add(order)
            refund(order, f"{dollars}.00")
        return "done"

    calls = [
        {"name": "pay_back", "args": {"order": order, "dollars": dollars}, "id": order}
        for order, dollars in (("order-1", 60), ("order-2", 900))
    ]
    graph = StateGraph(MessagesState).add_node("gate", ToolNode([pay_back])).add_edge(START, "gate")
    bench.ainvoke(graph, {"messages": [AIMessage("", tool_calls=calls)]})
    first[0] = first_on_resume
    for answer in ("yes", "no"):
        bench.ainvoke(graph, Command(resume=answer))


def test_an_answer_that_reaches_another_call_is_critical_with_no_settings(bench):
    two_refunds(bench, "order-2")
    (found,) = misapplied(bench)
    assert (found.severity, found.certainty, found.node) == ("critical", "confirmed", "gate")
    assert "given to: order order-1, dollars 60. It was applied to: order order-2" in found.what
    assert standings(bench) == [("order-2", "used-up")]


def test_calls_that_keep_their_order_are_answered_rightly(bench):
    two_refunds(bench, "order-1")
    assert not misapplied(bench) + misapplied(bench, "history")
    assert standings(bench) == [("order-1", "approved")]


@pytest.mark.parametrize(
    ("question", "answer", "severity"),
    [
        (lambda n: {"amount": f"{42 * 100**n}.00", "currency": "USD"}, True, "critical"),
        (lambda n: f"Refund ${42 * 100**n}.00 to the customer?", "yes", "critical"),
        (lambda n: f"Refund {42 * 100**n} EUR?", "no", "warning"),
        (lambda n: {"delete": True, "account_id": f"acct_{n}"}, True, "warning"),
        (lambda n: f"Draft {n}: shall I refund 42.00 USD?", True, None),
        (lambda n: {"amount": 42, "id": str(uuid4()), "at": time.time(), "risk": n}, True, None),
        (lambda n: {"amount": 42, "approval_id": uuid4().hex, "summary": f"take {n}"}, True, None),
    ],
)
def test_a_question_that_is_worked_out_again_must_be_about_the_same(
    bench, question, answer, severity
):
    runs = count()

    def gate(state):
        interrupt(question(next(runs)))

    run(bench, chain(gate), answer)
    assert [found.severity for found in misapplied(bench)] == [severity] * bool(severity)


@pytest.mark.parametrize("by", ["command", "edit"])
def test_an_approver_may_change_what_they_approve(bench, by):
    def gate(state):
        interrupt({"order": state["item"], "amount": "120.00"})
        refund(state["item"])

    graph = chain(gate)
    run(bench, graph)
    if by == "edit":
        with bench.graph(graph) as app:
            app.update_state(config(), {"item": "order-2"})
    update = {"item": "order-2"} if by == "command" else None
    bench.invoke(graph, Command(resume=True, update=update))
    assert not misapplied(bench) + misapplied(bench, "history")
    assert standings(bench) == [("order-2", "approved")]


def small(state):
    interrupt({"order": "order-1", "amount": "60.00"})


def large(state):
    interrupt({"order": "order-2", "amount": "900.00"})


def gate(state):
    small(state)
    large(state)


def nested(*nodes):
    inner = chain(*nodes).compile()

    def gate(state):
        return inner.invoke(state)

    return chain(gate)


SHAPES = pytest.mark.parametrize("graph", [chain(gate), nested(small, large)], ids=["node", "sub"])


@SHAPES
def test_an_answer_is_used_again_when_the_thread_is_only_continued(bench, graph):
    run(bench, graph, "yes")
    assert "__interrupt__" not in bench.invoke(graph, None)
    (found,), (from_history,) = misapplied(bench), misapplied(bench, "history")
    assert (found.severity, found.certainty) == ("critical", "confirmed")
    assert (from_history.id, from_history.severity) == (found.id, "critical")
    for each in (found, from_history):
        assert "(yes) was used again" in each.what
        assert "amount: 900.00" in each.what


def test_after_a_crash_an_old_answer_meets_a_question_that_nobody_is_asked(bench):
    failures = [ConnectionError]

    def between(state):
        if failures:
            raise failures.pop()

    graph = nested(small, between, large)
    with suppress(ConnectionError):
        run(bench, graph, "yes")
    bench.invoke(graph, None)
    for evidence in ("both", "history"):
        (found,) = misapplied(bench, evidence)
        assert (found.node, found.severity, found.certainty) == ("large", "critical", "confirmed")


@SHAPES
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("how", ["bare", "by id", "with an update"])
def test_one_person_may_answer_two_questions_alike(bench, graph, durability, how):
    given = {"item": "order-1"}
    while waiting := bench.invoke(graph, given, durability=durability).get("__interrupt__"):
        answer = {waiting[0].id: "yes"} if how == "by id" else "yes"
        is_amended = how == "with an update" and waiting[0].value["order"] == "order-2"
        given = Command(resume=answer, update={"lap": 1} if is_amended else None)
    assert not misapplied(bench) + misapplied(bench, "history")


def test_a_question_may_be_asked_again_and_a_failed_gate_continued(bench):
    failures = [ConnectionError]

    def gate(state):
        while interrupt({"amount": "60.00"}) != "yes":
            pass
        if failures:
            raise failures.pop()

    with suppress(ConnectionError):
        run(bench, chain(gate), "what?", "yes")
    bench.invoke(chain(gate), None)
    assert not misapplied(bench) + misapplied(bench, "history")
