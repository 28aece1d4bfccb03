"""Work that only looks repeated raises no flag, whether its effects are declared or captured."""

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import CachePolicy, Command, Send, interrupt

from tests.bench import State, chain, config
from tests.versions import needs_langgraph
from twice_audit.model.effects import Delivered


@pytest.fixture(params=["pay", "send"])
def send(request, bench):
    """Keyed, so that a right audit is `clean`."""
    return lambda subject: getattr(bench, request.param)(subject, key=subject)


def assert_clean(bench, effects, thread="t", reruns=None):
    for evidence in ("spans", "history", "both"):
        result = bench.audit(thread, evidence=evidence)
        assert result.reruns == (reruns or {}), evidence
    assert [effect.delivered for effect in result.report.effects] == [Delivered(1, 1)] * effects
    assert result.verdict == "clean", result.report.findings
    return result


def looping(node, laps=3):
    graph = StateGraph(State).add_node("lap", node).add_edge(START, "lap")
    return graph.add_conditional_edges("lap", lambda state: "lap" if state["lap"] < laps else END)


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_loop_with_another_reminder_on_each_lap(bench, send, durability):
    def remind(state):
        send(f"reminder-{state['lap']}")
        return {"lap": state["lap"] + 1}

    bench.invoke(looping(remind), {"lap": 0}, durability=durability)
    assert_clean(bench, 3)


def test_a_fan_out_that_pays_three_people(bench, send):
    graph = StateGraph(State).add_node("pay", lambda state: send(state["item"]) and None)
    graph.add_conditional_edges(START, lambda _: [Send("pay", {"item": name}) for name in "abc"])
    bench.invoke(graph, {})
    assert_clean(bench, 3)


def test_a_side_branch_that_fires_on_each_lap(bench, send):
    graph = looping(lambda state: {"lap": state["lap"] + 1})
    graph.add_node("side", lambda state: send(f"lap-{state['lap']}") and None)
    bench.invoke(graph.add_edge("lap", "side"), {"lap": 0})
    assert_clean(bench, 3)


@pytest.mark.parametrize("items", ["ab", "aa"])
def test_a_second_turn_even_with_the_same_words(bench, send, items):
    def answer(state):
        send(f"turn-{len(state['notes'])}")
        return {"notes": [len(state["notes"])]}

    for item in items:
        bench.invoke(chain(answer), {"item": item})
    assert_clean(bench, 2)


def test_a_second_turn_while_an_interrupt_waits(bench, send):
    def answer(state):
        send(state["item"])

    def gate(state):
        interrupt("approve?")

    for item in "ab":
        bench.invoke(chain(answer, gate), {"item": item})
    works = assert_clean(bench, 2).report.run.works
    assert [work.status for work in works if work.node == "gate"] == ["abandoned", "pending"]


def test_a_finished_task_in_a_resumed_entrypoint(bench, send):
    @task
    def pay(subject):
        send(subject)

    def build(saver):
        @entrypoint(checkpointer=saver)
        def flow(input):
            for future in [pay("a"), pay("b")]:
                future.result()
            interrupt("approve?")
            return pay("c").result() or "done"

        return flow

    bench.invoke(build, {})
    assert "unsafe-to-resume" not in bench.audit().rules
    bench.invoke(build, Command(resume="yes"))
    assert_clean(bench, 3, reruns={"flow": ["interrupt-resume"]})


def test_a_cached_node(bench, send):
    def pay(state):
        send("once")
        return {"lap": 1}

    graph, options = chain(pay, cache_policy=CachePolicy()), {"cache": InMemoryCache()}
    for thread in ("t", "u"):
        bench.invoke(graph, {"item": "a"}, thread, compile=options)
    assert_clean(bench, 1)
    assert assert_clean(bench, 0, "u").report.run.works == ()


def test_interrupt_before(bench, send):
    def pay(state):
        send("order")

    for input in ({}, None):
        bench.invoke(chain(pay), input, compile={"interrupt_before": ["pay"]})
    assert_clean(bench, 1)


def test_two_partial_refunds_with_their_own_subjects(bench, send):
    def pay(state):
        send("order:1")
        send("order:2")

    bench.invoke(chain(pay), {})
    assert_clean(bench, 2)


@pytest.mark.parametrize("checkpointer", [None, False])
def test_one_subgraph_called_for_each_item(bench, send, checkpointer):
    def pay(state):
        send(state["item"])

    inner = chain(pay).compile(checkpointer=checkpointer)

    def each(state):
        for item in "abc":
            inner.invoke({"item": item})

    bench.invoke(chain(each), {})
    assert_clean(bench, 3)


def test_a_subgraph_with_a_memory_of_its_own_over_two_turns(bench, send):
    def pay(state):
        send(state["item"])

    inner = chain(pay).compile(checkpointer=True)
    graph = StateGraph(State).add_node("sub", inner).add_edge(START, "sub")
    for item in "ab":
        bench.invoke(graph, {"item": item})
    assert_clean(bench, 2)


def test_a_subgraph_that_jumps_in_its_parent(bench, send):
    def leave(state):
        return Command(graph=Command.PARENT, goto="pay")

    graph = StateGraph(State).add_node("sub", chain(leave).compile()).add_edge(START, "sub")
    bench.invoke(graph.add_node("pay", lambda state: send("order") and None), {})
    assert_clean(bench, 1)


def test_a_gate_answered_by_a_state_edit_and_reached_again(bench, send):
    def gate(state):
        interrupt("approve?")

    def work(state):
        send(f"lap-{state['lap']}")

    graph = chain(gate, work).add_edge("work", "gate")
    bench.invoke(graph, {"lap": 0})
    for lap in (1, 2):
        with bench.graph(graph) as compiled:
            compiled.update_state(config(), {"lap": lap}, as_node="gate")
        bench.invoke(graph, None)
    assert_clean(bench, 2)


@needs_langgraph("1.2")
def test_an_error_handler(bench, send):
    def pay(state):
        send("order")
        raise ConnectionError

    def apologise(state):
        send("apology")

    bench.invoke(chain(pay, error_handler=apologise), {})
    assert_clean(bench, 2)


def test_a_router_that_raises_after_its_node_ran_once(bench, send):
    def pay(state):
        send("order")
        return {"lap": 1}

    graph = chain(pay).add_conditional_edges("pay", lambda state: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench.invoke(graph, {})
    bench.invoke(graph, None)
    runs = len(bench.provider.received)
    assert bench.audit().reruns == ({} if runs == 1 else {"pay": ["crash-resume"]})


def test_runs_with_no_checkpointer_and_no_thread_id(bench, send):
    def pay(state):
        send(state["item"])

    chain(pay).compile().batch([{"item": "a"}, {"item": "b"}])
    with bench.index() as index:
        assert [(t.verdict, t.effects, t.reruns) for t in index.threads()] == [("clean", 1, 0)] * 2
