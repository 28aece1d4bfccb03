"""Work that a graph repeats by itself or on a resume gets its count, cause and deliveries."""

import asyncio
import threading
from collections import Counter
from contextlib import suppress

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from tests.audit.runs.nodes import YES, failing
from tests.bench import RETRY, State, chain, die, in_child
from tests.versions import needs_langgraph


@pytest.mark.parametrize("call", ["invoke", "ainvoke"])
def test_a_retry_policy(bench, call, evidence):
    getattr(bench, call)(chain(failing(2, bench.pay), retry_policy=RETRY), {})
    result = bench.audit(evidence=evidence)
    assert result.reruns == {"pay": ["retry", "retry"]}
    assert result.delivered == {"order-1": (3, 3)}
    assert bench.paid() == 3


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_node_that_raises_twice_and_is_resumed(bench, durability, evidence):
    graph = chain(failing(2, bench.pay))
    for input in ({}, None, None):
        with suppress(ConnectionError):
            bench.invoke(graph, input, durability=durability)
    result = bench.audit(evidence=evidence)
    assert result.reruns == {"pay": ["crash-resume", "crash-resume"]}
    assert result.delivered == {"order-1": (3, 3)}


def test_a_caller_and_its_paused_subgraph(bench, evidence):
    def first(state):
        bench.pay("first")

    def paused(state):
        bench.pay("paused")
        interrupt("approve?")

    inner = chain(first, paused).compile()

    def caller(state):
        bench.pay("caller")
        inner.invoke(state)

    bench.invoke(chain(caller), {})
    bench.invoke(chain(caller), YES)
    result = bench.audit(evidence=evidence)
    assert result.reruns == {"caller": ["interrupt-resume"], "paused": ["interrupt-resume"]}
    assert result.delivered == {"caller": (2, 2), "first": (1, 1), "paused": (2, 2)}
    assert {f.subject for f in result.findings("effect-before-interrupt")} == {"caller", "paused"}


def test_three_parallel_gates_answered_one_at_a_time(bench, evidence):
    graph = StateGraph(State)
    for name in "abc":

        def node(state, name=name):
            bench.pay(name)
            return {"notes": [interrupt(name)]}

        graph.add_node(name, node).add_edge(START, name)
    waiting = {each.value: each.id for each in bench.invoke(graph, {})["__interrupt__"]}
    for name in "abc":
        bench.invoke(graph, Command(resume={waiting[name]: "yes"}))
    result = bench.audit(evidence=evidence)
    assert result.reruns == {n: ["interrupt-resume"] * k for k, n in enumerate("abc", 1)}
    assert result.delivered == {"a": (2, 2), "b": (3, 3), "c": (4, 4)}


def test_one_node_that_asks_three_times(bench):
    def ask(state):
        for item in "abc":
            interrupt(item)
            bench.pay(item)

    for input in ({}, YES, YES, YES):
        bench.invoke(chain(ask), input)
    result = bench.audit()
    assert result.reruns == {"ask": ["interrupt-resume"] * 3}
    assert result.delivered == {"a": (3, 3), "b": (2, 2), "c": (1, 1)}


@pytest.mark.parametrize(("join", "paid"), [("edges", 2), ("list", 1), ("defer", 1)])
def test_branches_of_unequal_length(bench, join, paid, evidence):
    graph = StateGraph(State)
    for name in ("short", "long", "longer"):
        graph.add_node(name, lambda state: None)
    graph.add_node("pay", failing(0, bench.pay), defer=join == "defer")
    graph.add_edge(START, "short").add_edge(START, "long").add_edge("long", "longer")
    for start in [["short", "longer"]] if join == "list" else ["short", "longer"]:
        graph.add_edge(start, "pay")
    bench.invoke(graph, {})
    result = bench.audit(evidence=evidence)
    assert result.reruns == ({"pay": ["double-trigger"]} if paid == 2 else {})
    assert result.delivered == {"order-1": (paid, paid)}


@pytest.mark.parametrize("evidence", ["both", "spans", "history"])
def test_a_goto_beside_an_edge(bench, evidence):
    def decide(state):
        return Command(goto="pay")

    def review(state):
        pass

    bench.invoke(chain(decide, review, failing(0, bench.pay)), {})
    assert bench.audit(evidence=evidence).reruns == {"pay": ["double-trigger"]}


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_process_killed_after_paying(bench, durability, evidence):
    def prepare(state):
        pass

    def killed():
        bench.pay()
        die()

    in_child(lambda: bench.invoke(chain(prepare, failing(0, killed)), {}, durability=durability))
    graph = chain(prepare, failing(0, bench.pay))
    saved = bench.history(graph)
    assert "unsafe-to-resume" in bench.audit(evidence=evidence).rules
    bench.invoke(graph, None if saved else {}, durability=durability)
    result = bench.audit(evidence=evidence)
    assert result.reruns.pop("pay") == ["kill-resume"]
    assert result.reruns in ({}, {"prepare": ["kill-resume"]})
    assert result.delivered == {"order-1": (2, 2)}
    assert "unsafe-to-resume" not in result.rules


@needs_langgraph("1.2")
def test_a_timed_out_attempt_that_pays_after_its_retry(bench, evidence):
    retried, late = threading.Event(), threading.Event()
    runs = Counter()

    def slow():
        retried.wait(10)
        bench.pay()
        late.set()

    async def pay(state):
        runs["pay"] += 1
        await asyncio.to_thread(slow if runs["pay"] == 1 else bench.pay)

    async def done(state):
        retried.set()

    graph = StateGraph(State).add_node(pay, timeout=0.5, retry_policy=RETRY).add_node(done)
    bench.ainvoke(graph.add_edge(START, "pay").add_edge("pay", "done"), {})
    assert late.wait(10)
    result = bench.audit(evidence=evidence)
    assert set(result.reruns["pay"]) == {"retry"}
    assert result.delivered == {"order-1": (bench.paid(), bench.paid())}
    assert bench.paid() >= 2
    assert "a RetryPolicy retried it" in result.finding("duplicate-effect").why
    assert "later lap" not in result.finding("duplicate-effect").why


@pytest.mark.parametrize("style", ["added", "called"])
def test_a_parents_retry_policy_restarts_its_subgraph(bench, style, evidence):
    def first(state):
        bench.pay()

    inner = chain(first, failing(1)).compile()
    action = inner if style == "added" else lambda state: inner.invoke(state)
    graph = StateGraph(State).add_node("sub", action, retry_policy=RETRY).add_edge(START, "sub")
    bench.invoke(graph, {})
    result = bench.audit(evidence=evidence)
    assert result.reruns == {"sub": ["retry"], "first": ["retry"], "pay": ["retry"]}
    assert result.delivered == {"order-1": (2, 2)}


def test_an_entrypoints_retry_runs_its_finished_task_again(bench, evidence):
    runs = Counter()

    @task
    def pay():
        bench.pay()

    def build(saver):
        @entrypoint(checkpointer=saver, retry_policy=RETRY)
        def flow(input):
            pay().result()
            runs["flow"] += 1
            if runs["flow"] == 1:
                raise ConnectionError

        return flow

    bench.invoke(build, {})
    expected = {"flow": ["retry"], "pay": ["retry"]} if bench.paid() == 2 else {"flow": ["retry"]}
    assert bench.audit(evidence=evidence).reruns == expected
