"""Which answer covers which effect, in each shape of graph and history."""

import sqlite3
from contextlib import closing, suppress

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from tests.audit.approvals.gates import (
    RULES,
    audit,
    gate,
    pay,
    refund,
    rules,
    run,
    standings,
)
from tests.bench import RETRY, State, chain, config, die, in_child
from twice_audit._history.state import ThreadState
from twice_audit._sources.checkpoints import open_store

BEFORE_PAY = {"interrupt_before": ["pay"]}


@pytest.mark.parametrize(("is_first", "expected"), [(True, "elsewhere"), (False, "approved")])
def test_in_the_gates_own_node_only_what_follows_the_answer_is_approved(bench, is_first, expected):
    def gate(state):
        if is_first:
            refund()
        interrupt("Refund?")
        refund()

    run(bench, chain(gate), True)
    assert standings(bench)[0] == ("order-1", expected)


def test_a_parallel_node_does_not_wait_for_the_gate(bench):
    graph = chain(gate).add_node(pay).add_edge(START, "pay")
    run(bench, graph, True)
    assert rules(bench) == {"unapproved-effect"}


def test_a_retry_and_a_resume_use_one_approval(bench):
    failures = [ValueError] * 4

    def pay(state):
        refund()
        if failures:
            raise failures.pop()

    graph = chain(gate, pay, retry_policy=RETRY)
    with suppress(ValueError):
        run(bench, graph, True)
    bench.invoke(graph, None)
    assert standings(bench) == [("order-1", "approved")]


def test_a_second_effect_finds_the_approval_used_up(bench):
    def pay(state):
        refund("small", "5.00")
        refund("order-1")
        refund("order-2")

    run(bench, chain(gate, pay), True)
    assert standings(bench) == [("order-1", "approved"), ("order-2", "used-up")]


def test_an_approval_on_another_branch_does_not_count(bench):
    def pay(state):
        refund(state["item"])

    graph = chain(gate, pay)
    run(bench, graph, True)
    at = config(at=bench.checkpoint_before(graph, "gate"))
    at["configurable"]["checkpoint_ns"] = ""
    with bench.graph(graph) as app:
        app.invoke(None, app.update_state(at, {"item": "order-2"}, as_node="gate"))
    assert standings(bench) == [("order-1", "approved"), ("order-2", "elsewhere")]


def test_a_replay_that_is_rejected_does_not_spoil_the_first_branch(bench):
    graph = chain(gate, pay)
    run(bench, graph, True)
    bench.invoke(graph, None, at=bench.checkpoint_before(graph, "gate"))
    bench.invoke(graph, Command(resume=False))
    assert standings(bench) == [("order-1", "approved"), ("order-1", "rejected")]


@pytest.mark.parametrize(
    ("answers", "expected"), [((True, False), "rejected"), ((False, True), "approved")]
)
def test_the_latest_answer_to_one_question_stands(bench, answers, expected):
    def count(state):
        return {"lap": state.get("lap", 0) + 1}

    graph = chain(gate, count).add_node(pay)
    graph.add_conditional_edges("count", lambda state: "gate" if state["lap"] < 2 else "pay")
    run(bench, graph, *answers)
    assert standings(bench) == [("order-1", expected)]


@pytest.mark.parametrize("pays_inside", [True, False])
def test_each_item_of_a_fan_out_has_its_own_answer(bench, pays_inside):
    items = ["order-1", "order-2", "order-3"]

    def gate(state):
        interrupt(f"Refund {state['item']}?")
        if pays_inside:
            refund(state["item"])

    def pay(state):
        for item in [] if pays_inside else items:
            refund(item)

    graph = StateGraph(State).add_node(gate).add_node(pay).add_edge("gate", "pay")
    graph.add_conditional_edges(START, lambda state: [Send("gate", {"item": i}) for i in items])
    asked = bench.invoke(graph, {})["__interrupt__"]
    bench.invoke(graph, Command(resume={i.id: "order-2" not in i.value for i in asked}))
    assert sorted(standings(bench)) == list(
        zip(items, ["approved", "rejected", "approved"], strict=True)
    )


def test_one_node_may_ask_and_pay_several_times(bench):
    def gate(state):
        for item in ("order-1", "order-2", "order-3"):
            if interrupt(f"Refund {item}?"):
                refund(item)

    run(bench, chain(gate), True, False, True)
    assert standings(bench) == [("order-1", "approved"), ("order-3", "approved")]


@pytest.mark.parametrize("answer", [True, False])
@pytest.mark.parametrize("inner", ["gate", "pay", "both"])
def test_the_gate_or_the_payment_may_be_in_a_subgraph(bench, inner, answer):
    graph = StateGraph(State).add_edge(START, "first")
    if inner == "both":
        graph.add_node("first", chain(gate, pay).compile())
    elif inner == "gate":
        graph.add_node("first", chain(gate).compile()).add_node(pay).add_edge("first", "pay")
    else:
        graph = chain(gate).add_node("second", chain(pay).compile()).add_edge("gate", "second")
    run(bench, graph, answer)
    assert standings(bench) == [("order-1", "approved" if answer else "rejected")]


@pytest.mark.parametrize("answer", [True, False])
def test_the_functional_api(bench, answer):
    def flow(saver):
        @entrypoint(checkpointer=saver)
        def desk(state):
            task(gate)(state).result()
            task(pay)(state).result()

        return desk

    run(bench, flow, answer)
    assert standings(bench) == [("order-1", "approved" if answer else "rejected")]


def test_an_approval_from_an_earlier_turn_is_in_doubt(bench):
    run(bench, chain(gate), True)
    bench.invoke(chain(pay), {"item": "order-2"})
    assert audit(bench).finding("unapproved-effect").certainty == "possible"


def look_up(state):
    return {"lap": 120}


@pytest.mark.parametrize(
    ("then", "more", "expected"),
    [
        (None, "", set()),
        (Command(resume=True), "", set()),
        (Command(update={"item": "rejected"}, resume=True), "", {"evidence-gap"}),
        (Command(resume=False), "", {"unapproved-effect"}),
        (Command(update={"item": "yes"}), 'answer_at = "state.item"', set()),
        (
            Command(update={"item": "no"}, resume=True),
            'answer_at = "state.item"',
            {"unapproved-effect"},
        ),
        (None, 'amount_at = "state.lap"', set()),
        (Command(update={"lap": 90}), 'amount_at = "state.lap"', {"differs-from-approval"}),
    ],
)
def test_a_stop_before_the_node_is_a_gate(bench, then, more, expected):
    graph = chain(look_up, pay)
    run(bench, graph, compile=BEFORE_PAY)
    bench.invoke(graph, then, compile=BEFORE_PAY)
    assert rules(bench, more, gate="pay") == expected


@pytest.mark.parametrize(("word", "expected"), [("yes", "approved"), ("no", "rejected")])
def test_an_edit_at_the_stop_is_its_answer(bench, word, expected):
    graph = chain(look_up, pay)
    run(bench, graph, compile=BEFORE_PAY)
    with bench.graph(graph, **BEFORE_PAY) as app:
        app.update_state(config(), {"lap": 120})
        app.update_state(config(), {"item": word})
        app.invoke(None, config())
    assert standings(bench, 'answer_at = "state.item"', gate="pay") == [("order-1", expected)]


@pytest.mark.parametrize("stops", [True, False])
def test_a_crash_and_resume_neither_makes_nor_spoils_an_approval(bench, stops):
    failures = [ValueError]

    def pay(state):
        refund()
        if failures:
            raise failures.pop()

    graph = chain(look_up, pay)
    for given in ({}, None, None)[: 2 + stops]:
        with suppress(ValueError):
            bench.invoke(graph, given, compile=BEFORE_PAY if stops else {})
    assert standings(bench, gate="pay") == [("order-1", "approved" if stops else "none")]


@pytest.mark.parametrize("answer", [True, False])
@pytest.mark.parametrize(
    "lost", ["writes", "checkpoints WHERE json_extract(CAST(metadata AS TEXT), '$.step') < 1"]
)
def test_with_no_history_there_is_no_pass_and_no_accusation(bench, answer, lost):
    run(bench, chain(gate, pay), answer)
    with closing(sqlite3.connect(bench.database)) as db, db:
        db.execute(f"DELETE FROM {lost}")
    result = audit(bench)
    assert result.rules & RULES == {"evidence-gap"}
    assert any("`gate` approved" in gap.what for gap in result.report.run.gaps)


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_approval_is_not_lost_with_the_steps_that_are_not_saved(bench, durability):
    run(bench, chain(gate, look_up, pay), True, durability=durability)
    assert "unapproved-effect" not in rules(bench)


@pytest.mark.parametrize("stops", [True, False])
def test_a_killed_run_is_not_shown_as_a_stop(bench, stops):
    def pay(state):
        die()

    if stops:
        bench.invoke(chain(look_up, pay), {}, compile=BEFORE_PAY)
    else:
        in_child(lambda: bench.invoke(chain(look_up, pay), {}, durability="sync"))
    history = bench.audit().report.run.history
    with open_store(str(bench.database)) as store:
        approvals = ThreadState(store.read("t"), history).approvals()
    assert [(each.node, each.how) for each in approvals] == [("pay", "waiting")] * stops


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("stop", [BEFORE_PAY, {"interrupt_after": ["look_up"]}])
def test_a_stop_inside_a_subgraph_is_a_gate(bench, stop, durability):
    graph = StateGraph(State).add_node("desk", chain(look_up, pay).compile(**stop))
    graph.add_edge(START, "desk")
    for given in ({}, None):
        bench.invoke(graph, given, durability=durability)
    assert standings(bench, gate="pay") == [("order-1", "approved")]
