"""Every way that a graph repeats work gets its count, its cause and its deliveries."""

import asyncio
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from langchain_core.messages import HumanMessage
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from tests.bench import RETRY, State, chain, config, die, in_child
from tests.versions import needs_langgraph

YES = Command(resume="yes")


def failing(times, action=lambda: None):
    """A node `pay` that acts and then raises, its first few times."""
    runs = Counter()

    def pay(state):
        action()
        runs["pay"] += 1
        if runs["pay"] <= times:
            raise ConnectionError("after paying")

    return pay


def gate(state):
    interrupt("approve?")


@pytest.fixture(params=["both", "spans"])
def evidence(request):
    """The journal alone tells the same story as the journal with the database."""
    return request.param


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


@pytest.mark.parametrize("evidence", ["both", "spans", "history"])
def test_the_same_messages_sent_again_to_an_unfinished_thread(bench, evidence):
    graph = StateGraph(MessagesState).add_node("first", lambda state: None).add_node(failing(1))
    graph.add_edge(START, "first").add_edge("first", "pay")
    for id in "12":
        with suppress(ConnectionError):
            bench.invoke(graph, {"messages": [HumanMessage("refund me", id=id)]})
    assert bench.audit(evidence=evidence).reruns == {"first": ["restart"], "pay": ["restart"]}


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


def test_a_dropped_stream_is_not_a_second_worker(bench):
    graph = chain(gate, failing(0, bench.pay))
    with bench.graph(graph) as compiled:
        stream = compiled.stream({}, config(), durability="sync")
        next(stream)
        time.sleep(0.05)
        compiled.invoke(YES, config())
        stream.close()
    assert bench.audit().reruns["gate"] == ["interrupt-resume"]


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
