"""Work that runs again since the thread was taken back, edited, or given to two callers."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from langchain_core.messages import HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from tests.audit.runs.nodes import YES, failing, gate
from tests.bench import State, chain, config


def test_a_finished_thread_resumed_again_at_its_gate(bench, evidence):
    graph = chain(gate, failing(0, bench.pay))
    bench.invoke(graph, {})
    bench.invoke(graph, YES)
    bench.invoke(graph, YES, at=bench.checkpoint_before(graph, "gate"))
    result = bench.audit(evidence=evidence)
    assert result.reruns == {"gate": ["interrupt-resume", "replay"], "pay": ["replay"]}
    assert result.delivered == {"order-1": (2, 2)}


def test_a_replay_that_takes_a_longer_way_to_the_same_node(bench, evidence):
    def triage(state):
        pass

    graph = chain(triage).add_node("review", lambda state: None).add_node(failing(0, bench.pay))
    graph.add_conditional_edges("triage", lambda state: state["item"]).add_edge("review", "pay")
    bench.invoke(graph, {"item": "pay"})
    at = config(at=bench.checkpoint_before(graph, "pay"))
    at["configurable"]["checkpoint_ns"] = ""
    with bench.graph(graph) as compiled:
        compiled.invoke(None, compiled.update_state(at, {"item": "review"}, as_node="triage"))
    assert bench.audit(evidence=evidence).reruns == {"pay": ["replay"]}


def test_resuming_by_the_latest_checkpoints_id_is_no_replay(bench, evidence):
    graph = chain(failing(1, bench.pay))
    with suppress(ConnectionError):
        bench.invoke(graph, {})
    bench.invoke(graph, None, at=bench.checkpoint_before(graph, "pay"))
    assert bench.audit(evidence=evidence).reruns == {"pay": ["crash-resume"]}


@pytest.mark.parametrize("evidence", ["both", "spans", "history"])
def test_state_edits_before_a_resume(bench, evidence):
    def prepare(state):
        pass

    graph = chain(prepare, gate)
    bench.invoke(graph, {})
    with bench.graph(graph) as compiled:
        for item in "ab":
            compiled.update_state(config(), {"item": item}, as_node="prepare")
    bench.invoke(graph, YES)
    assert bench.audit(evidence=evidence).reruns["gate"][0] == "interrupt-resume"


def test_two_workers_resume_one_thread(bench, evidence):
    both_in = threading.Barrier(2, timeout=10)

    def gate(state):
        interrupt("approve?")
        both_in.wait()

    graph = chain(gate, failing(0, bench.pay))
    bench.invoke(graph, {})
    with bench.graph(graph) as compiled, ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: compiled.invoke(YES, config()), range(2)))
    result = bench.audit(evidence=evidence)
    assert result.reruns == {"gate": ["interrupt-resume", "concurrent"], "pay": ["concurrent"]}
    assert result.delivered == {"order-1": (2, 2)}


def test_one_input_submitted_twice_at_once(bench):
    both_in = threading.Barrier(2, timeout=10)
    graph = chain(failing(0, lambda: (both_in.wait(), bench.pay())))
    with bench.graph(graph) as compiled, ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: compiled.invoke({"item": "a"}, config()), range(2)))
    assert bench.audit().reruns == {"pay": ["concurrent"]}


@pytest.mark.parametrize("evidence", ["both", "spans"])
def test_one_input_submitted_twice_when_the_later_call_overtakes(bench, evidence):
    has_looked, overtaken = threading.Event(), threading.Event()
    graph = chain(failing(0, bench.pay))
    with bench.graph(graph) as compiled, ThreadPoolExecutor(1) as pool:
        look = compiled.checkpointer.get_tuple

        def slow_once(config):
            found = look(config)
            if not has_looked.is_set():
                has_looked.set()
                overtaken.wait(10)
            return found

        compiled.checkpointer.get_tuple = slow_once
        slow = pool.submit(compiled.invoke, {"item": "a"}, config())
        has_looked.wait(10)
        compiled.invoke({"item": "a"}, config())
        overtaken.set()
        slow.result()
    assert bench.audit(evidence=evidence).reruns == {"pay": ["concurrent"]}


@pytest.mark.parametrize("evidence", ["both", "spans", "history"])
def test_the_same_messages_sent_again_to_an_unfinished_thread(bench, evidence):
    graph = StateGraph(MessagesState).add_node("first", lambda state: None).add_node(failing(1))
    graph.add_edge(START, "first").add_edge("first", "pay")
    for id in "12":
        with suppress(ConnectionError):
            bench.invoke(graph, {"messages": [HumanMessage("refund me", id=id)]})
    assert bench.audit(evidence=evidence).reruns == {"first": ["restart"], "pay": ["restart"]}


def test_a_dropped_stream_is_not_a_second_worker(bench):
    graph = chain(gate, failing(0, bench.pay))
    with bench.graph(graph) as compiled:
        stream = compiled.stream({}, config(), durability="sync")
        next(stream)
        time.sleep(0.05)
        compiled.invoke(YES, config())
        stream.close()
    assert bench.audit().reruns["gate"] == ["interrupt-resume"]


@pytest.mark.parametrize("is_answered", [False, True])
def test_time_travel_into_a_subgraph(bench, is_answered, evidence):
    """LangGraph may start it from its first node, whichever of its checkpoints was named."""

    def draft(state):
        pass

    inner = chain(failing(0, bench.pay), draft, gate).compile()
    builder = StateGraph(State).add_node("billing", inner).add_edge(START, "billing")
    with bench.graph(builder) as graph:
        graph.invoke({}, config())
        inside = graph.get_state(config()).tasks[0].state
        (before,) = (each for each in graph.get_state_history(inside) if each.next == ("draft",))
        if is_answered:
            graph.invoke(YES, config())
        graph.invoke(None, before.config)
    result = bench.audit(evidence=evidence)
    assert result.reruns["draft"] == ["replay"]
    assert result.reruns.get("pay", []) == ["replay"] * (bench.paid() - 1)
    assert "effect-before-interrupt" not in result.rules
