"""What the checkpoints show of re-runs where there are no spans."""

import time
from contextlib import suppress

import pytest
from langgraph.graph import START, StateGraph

from tests.audit.runs.nodes import YES, failing, gate
from tests.bench import State, chain, config
from tests.versions import needs_langgraph


def test_history_alone_gives_lower_bounds(bench):
    graph = chain(gate, failing(2))
    for input in ({}, YES, None, None):
        with suppress(ConnectionError):
            bench.invoke(graph, input)
    result = bench.audit(evidence="history")
    assert result.reruns == {"gate": ["interrupt-resume"], "pay": ["crash-resume"]}
    assert all("at least twice" in finding.what for finding in result.findings("node-reran"))
    assert result.verdict == "inconclusive"


@needs_langgraph("1.2")
@pytest.mark.parametrize("edits", [False, True])
def test_history_alone_shows_a_replay_from_its_first_node_on(bench, edits):
    def first(state):
        return {}

    builder = chain(first, failing(0))
    bench.invoke(builder, {})
    at = config(at=bench.checkpoint_before(builder, "first"))
    at["configurable"]["checkpoint_ns"] = ""
    with bench.graph(builder) as graph:
        graph.invoke(None, graph.update_state(at, {}, as_node=START) if edits else at)
    assert bench.audit(evidence="history").reruns == {"first": ["replay"], "pay": ["replay"]}


def failing_beside_a_sibling():
    graph = StateGraph(State).add_node("a", failing(1, lambda: time.sleep(0.02)))
    return graph.add_node("z", failing(0)).add_edge(START, "a").add_edge(START, "z")


def failing_router():
    return chain(failing(0)).add_conditional_edges("pay", failing(1))


@pytest.mark.parametrize("make", [failing_beside_a_sibling, failing_router])
def test_history_alone_shows_that_a_thread_stands_in_failure(bench, make):
    with pytest.raises(ConnectionError):
        bench.invoke(make(), {})
    assert bench.audit(evidence="history").report.run.state == "failed"
