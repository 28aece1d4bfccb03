"""Runs that the real tracers recorded, held to what really happened."""

import re
import time
from contextlib import suppress

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

import twice
from tests.audit.other_tracers.reading import audit, deliveries, gaps, groups_in, spans_in
from tests.audit.other_tracers.tracers import TRACERS, trace
from tests.bench import RETRY, Bench, State, chain, config, die
from tests.collect.collecting import Collector
from tests.proof.driver import FlakyProvider, Operator
from twice_audit._sources.journal import JournalFile

DESK = {"gate": ["interrupt-resume"], "pay": ["retry"]}
YES = Command(resume="yes")


@pytest.mark.parametrize("tracer", TRACERS)
def test_an_incident_from_before_twice_shows_its_retries_and_is_never_clean(desk, tracer):
    bench = desk(tracer)
    traces = bench.folder / "traces"
    for evidence in ({"checkpoints": bench.database}, {}):
        totals, threads = audit(traces, **evidence)
        assert totals.spans == len(spans_in(groups_in(traces)))
        assert {name: thread.reruns for name, thread in threads.items()} == dict.fromkeys(
            ("guarded", "unguarded"), DESK
        )
        for thread in threads.values():
            assert thread.verdict != "clean"
            assert "other-tracer" in gaps(thread)
            assert "no-spans" not in gaps(thread)
            assert ("no-history" in gaps(thread)) == (not evidence)


@pytest.mark.parametrize("tracer", TRACERS)
def test_the_collector_keeps_no_state_or_error_text_and_all_that_is_read(desk, tracer, tmp_path):
    def read(folder):
        files = (JournalFile(file, [], named=True) for file in sorted(folder.glob("*.jsonl")))
        return [re.sub(r"at='[^']*'", "", repr(span)) for file in files for span in file]

    traces = desk(tracer).folder / "traces"
    collector = Collector(tmp_path)
    collector.start()
    try:
        assert collector.post({"resourceSpans": groups_in(traces)}).body == b"{}"
    finally:
        collector.stop()
    assert read(collector.received) == read(traces)
    (kept,) = collector.files().values()
    for private in ("approve?", "hunter2", "Connection aborted"):
        assert private in repr(groups_in(traces))
        assert private.encode() not in kept


@pytest.mark.parametrize("tracer", ["OpenLLMetry", "Langfuse"])
def test_http_spans_under_a_node_are_requests_and_an_absent_key_is_a_gap(desk, tracer):
    bench = desk(tracer)
    _, threads = audit(bench.folder / "traces", checkpoints=bench.database)
    guarded, unguarded = threads["guarded"], threads["unguarded"]
    assert (deliveries(guarded), deliveries(unguarded)) == ([(1, 1)], [(1, 2)])
    assert guarded.rules == {"node-reran", "repeated-key", "evidence-gap"}
    assert unguarded.rules == {"node-reran", "duplicate-effect", "evidence-gap"}
    assert unguarded.finding("duplicate-effect").certainty == "possible"
    assert gaps(unguarded) - gaps(guarded) == {"key-unseen"}
    assert "hunter2" not in repr(unguarded.report)


def test_http_spans_that_sit_under_no_node_are_not_guessed_at(desk):
    bench = desk("OpenInference")
    assert (bench.folder / "traces" / "http.jsonl").stat().st_size
    _, threads = audit(bench.folder / "traces", checkpoints=bench.database)
    assert deliveries(threads["unguarded"]) == []
    assert "no-call" in gaps(threads["unguarded"])


def test_a_run_seen_by_every_tracer_counts_once(desk):
    bench = desk(*TRACERS, journal=True)
    traces = bench.folder / "traces"
    assert {file.stem for file in traces.iterdir()} == {*TRACERS, "http"}
    _, threads = audit(traces, checkpoints=bench.database)
    assert [thread.reruns for thread in threads.values()] == [DESK, DESK]
    assert [len(thread.report.run.invocations) for thread in threads.values()] == [2, 2]


def test_where_twice_saw_a_run_too_its_own_account_stands(desk):
    bench = desk(*TRACERS, journal=True)
    _, alone = audit(folder=bench.folder)
    _, beside = audit(bench.folder / "traces", folder=bench.folder)
    assert beside["guarded"].verdict == "clean"
    assert [each.report for each in beside.values()] == [each.report for each in alone.values()]


def fails_once():
    def pay(state):
        if not runs:
            runs.append(state)
            raise ConnectionError

    runs = []
    return pay


def test_a_thread_that_began_under_a_tracer_and_ended_under_twice(bench):
    graph = chain(fails_once())

    def before_twice():
        twice.uninstrument()
        with suppress(ConnectionError):
            bench.invoke(graph, {})

    assert trace(bench, before_twice, "OpenInference") == 0
    for _ in range(2):
        with suppress(ConnectionError):
            bench.invoke(graph, None)
    _, threads = audit(bench.folder / "traces", folder=bench.folder)
    assert threads["t"].reruns == {"pay": ["crash-resume", "crash-resume"]}
    assert gaps(threads["t"]) == {"other-tracer", "no-call"}


def test_a_killed_subgraph_that_both_saw_counts_once(bench):
    def first(state):
        pass

    def last(state):
        if not (bench.folder / "killed").exists():
            (bench.folder / "killed").touch()
            die()

    graph = StateGraph(State).add_node("sub", chain(first, last).compile()).add_edge(START, "sub")
    for input, status in (({}, -9), (None, 0)):
        call = lambda: bench.invoke(graph, input, durability="sync")  # noqa: B023, E731
        assert trace(bench, call, "OpenInference") == status
    traces = bench.folder / "traces"
    assert audit(traces, folder=bench.folder)[1]["t"].report == bench.audit().report
    # The attempt at `last` left no span. That at `sub` shows by the span of `first`.
    assert audit(traces, checkpoints=bench.database)[1]["t"].reruns == {"sub": ["kill-resume"]}


@pytest.mark.parametrize("tracer", TRACERS)
def test_causes_and_look_alikes_are_told_apart(bench, tracer):
    def work(state):
        return {"lap": state.get("lap", 0) + 1} if "item" not in state else None

    def gate(state):
        interrupt("?")

    def functional(saver):
        @task
        def pay(order):
            return order

        @entrypoint(saver)
        def flow(_):
            for order in "ab":
                pay(order).result()
            interrupt("?")

        return flow

    def run():
        twice.uninstrument()
        loop = chain(work).add_conditional_edges("work", lambda s: "work" if s["lap"] < 3 else [])
        bench.invoke(loop, {}, "loop")
        fan = StateGraph(State).add_node(work)
        fan.add_conditional_edges(START, lambda _: [Send("work", {"item": "a"})] * 3)
        bench.invoke(fan, {}, "fan-out")
        for _ in range(2):
            bench.invoke(chain(work), {}, "turns")
        holder = StateGraph(State).add_edge(START, "sub")
        holder.add_node("sub", chain(fails_once()).compile(), retry_policy=RETRY)
        bench.invoke(holder, {}, "subgraph")
        for input in ({}, YES):
            bench.invoke(functional, input, "tasks")
        bench.invoke(chain(work), {}, "replay")
        at = bench.checkpoint_before(chain(work), "work", "replay")
        bench.invoke(chain(work), None, "replay", at)
        with bench.graph(chain(gate)) as graph:
            held = graph.stream({}, config("held stream"), durability="sync")
            next(held)
            time.sleep(0.05)
            graph.invoke(YES, config("held stream"))
            held.close()

    assert trace(bench, run, tracer) == 0
    _, threads = audit(bench.folder / "traces", checkpoints=bench.database)
    assert {name: thread.reruns for name, thread in threads.items()} == {
        "loop": {},
        "fan-out": {},
        "turns": {},
        "subgraph": {"sub": ["retry"], "pay": ["retry"]},
        "tasks": {"flow": ["interrupt-resume"]},
        "replay": {"work": ["replay"]},
        "held stream": {"gate": ["interrupt-resume"]},
    }


@pytest.mark.parametrize(("tracer", "seed"), [*zip(TRACERS, (10, 21, 4, 7), strict=True)])
def test_on_a_random_graph_a_tracer_gives_the_reruns_that_twice_does(tmp_path, tracer, seed):
    def reruns(result):
        return sorted((f.node, f.causes) for f in result.findings("node-reran"))

    with FlakyProvider(seed, None) as provider:
        bench = Bench(tmp_path, provider)
        bench.instrument()
        assert trace(bench, Operator(seed, bench, repeatable=True).run, tracer) == 0
    _, threads = audit(tmp_path / "traces", checkpoints=bench.database)
    assert reruns(threads["t"]) == reruns(bench.audit()) != []
