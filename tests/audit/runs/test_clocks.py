"""A wrong clock changes no count, cause or verdict."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from langgraph.types import Command, interrupt

from tests.audit.approvals import gates
from tests.audit.runs.clocks import clock_off_by, worker
from tests.audit.runs.nodes import failing, gate
from tests.bench import RETRY, chain, config, die, in_child

YES = Command(resume="yes")
either_way = pytest.mark.parametrize("off", [-300, 300])


def prepare(state):
    pass


def unsaved(builder):
    return lambda saver: builder.compile()


@either_way
@pytest.mark.parametrize("durability", ["sync", "exit", None])
def test_a_killed_run_taken_up_by_another_worker(bench, off, durability):
    def run(then, given):
        graph = chain(prepare, failing(0, lambda: (bench.pay(), then())))
        bench.invoke(graph if durability else unsaved(graph), given, durability=durability)

    in_child(lambda: run(die, {}))
    with worker(bench, off):
        run(int, None if durability == "sync" else {})
    for evidence in ("both", "spans"):
        result = bench.audit(evidence=evidence)
        assert result.reruns["pay"] == ["kill-resume"]
        assert result.report.run.state == "finished"
        assert "unsafe-to-resume" not in result.rules


@pytest.mark.parametrize(("then", "gaps"), [(die, ["order-unknown"]), (int, [])])
def test_runs_hours_apart_that_no_checkpoint_orders(bench, then, gaps):
    with worker(bench, -7200):
        bench.invoke(unsaved(chain(failing(0))), {})
    again = chain(failing(0, then))

    def later():
        with worker(bench, 0):
            bench.invoke(unsaved(again), {})

    in_child(later)
    result = bench.audit()
    assert (result.reruns, [gap.name for gap in result.report.run.gaps]) == ({}, gaps)


@pytest.mark.parametrize("off", [-300, "overlapping", 300])
@pytest.mark.parametrize("stop", ["interrupt", "crash"])
def test_a_resume_by_another_worker(bench, off, stop):
    def slow(state):
        time.sleep(0.1)

    graph = chain(slow, gate if stop == "interrupt" else failing(1))
    began = time.time()
    with suppress(ConnectionError):
        bench.invoke(graph, {})
    with worker(bench, began + 0.05 - time.time() if off == "overlapping" else off):
        bench.invoke(graph, YES if stop == "interrupt" else None)
    for evidence in ("both", "spans", "history"):
        result = bench.audit(evidence=evidence)
        assert list(result.reruns.values()) == [[f"{stop}-resume"]]
        run = result.report.run
        assert run.state == "finished"
        assert [saved.step for saved in run.history.checkpoints] in ([], [-1, 0, 1, 2])


@either_way
def test_a_restart_by_another_worker(bench, off):
    graph = chain(prepare, failing(1))
    with suppress(ConnectionError):
        bench.invoke(graph, {})
    with worker(bench, off):
        bench.invoke(graph, {})
    for evidence in ("both", "spans", "history"):
        assert bench.audit(evidence=evidence).reruns == {"prepare": ["restart"], "pay": ["restart"]}


@either_way
def test_a_replay_by_another_worker(bench, off):
    graph = chain(prepare, gate, failing(0, bench.pay))
    bench.invoke(graph, {})
    bench.invoke(graph, YES)
    at = bench.checkpoint_before(graph, "gate")
    with worker(bench, off):
        bench.invoke(graph, YES, at=at)
    for evidence in ("both", "spans"):
        reruns = bench.audit(evidence=evidence).reruns
        assert reruns == {"gate": ["interrupt-resume", "replay"], "pay": ["replay"]}


@either_way
def test_a_second_turn_on_another_worker_is_new_work(bench, off):
    graph = chain(prepare)
    bench.invoke(graph, {})
    with worker(bench, off):
        bench.invoke(graph, {})
    result = bench.audit()
    assert (result.reruns, result.verdict) == ({}, "clean")


@either_way
def test_two_workers_at_once(bench, off):
    """One has loaded the thread, and does not go on until the other has been through it."""

    def other():
        with worker(bench, off):
            bench.invoke(chain(gate, failing(0, bench.pay)), YES)

    has_looked, overtaken = threading.Event(), threading.Event()
    bench.invoke(chain(gate, failing(0)), {})
    with bench.graph(chain(gate, failing(0, bench.pay))) as graph, ThreadPoolExecutor(1) as pool:
        look = graph.checkpointer.get_tuple
        graph.checkpointer.get_tuple = lambda at: (look(at), has_looked.set(), overtaken.wait(30))[
            0
        ]
        slow = pool.submit(graph.invoke, YES, config())
        has_looked.wait(30)
        in_child(other)
        overtaken.set()
        slow.result()
    for evidence in ("both", "spans"):
        reruns = bench.audit(evidence=evidence).reruns
        assert reruns == {"gate": ["interrupt-resume", "concurrent"], "pay": ["concurrent"]}


def test_a_resume_that_overlooks_what_a_slow_clock_saved(bench):
    """LangGraph loads the highest id, and so goes back to before the payment."""
    graph = chain(gate, failing(0, bench.pay))
    bench.invoke(graph, {})
    with worker(bench, -300):
        bench.invoke(graph, YES)
    with worker(bench, 0):
        bench.invoke(graph, None)
    assert bench.paid() == 2
    assert bench.audit().reruns["pay"] == ["replay"]


@pytest.mark.parametrize("when", ["between runs", "in a node"])
def test_a_clock_that_steps_back(bench, when):
    with ExitStack() as stack:
        steps = iter([clock_off_by(-300, ids=False)])

        def step_back():
            for step in steps:
                stack.enter_context(step)

        pay = failing(4, lambda: (bench.pay(), when == "in a node" and step_back()))
        graph = chain(prepare, pay, retry_policy=RETRY)
        with suppress(ConnectionError):
            bench.invoke(graph, {})
        step_back()
        bench.invoke(graph, None)
    result = bench.audit()
    assert result.reruns == {"pay": ["retry", "retry", "crash-resume", "retry"]}
    (effect,) = result.report.effects
    assert [request.cause for request in effect.requests] == [None, *result.reruns["pay"]]
    assert result.report.run.state == "finished"


@either_way
@pytest.mark.parametrize("kind", ["interrupt", "breakpoint"])
def test_an_approval_given_to_another_worker(bench, off, kind):
    def pay(state):
        if kind == "interrupt":
            interrupt("Refund?")
        gates.refund()

    stops = {"interrupt_before": ["pay"]} if kind == "breakpoint" else {}
    bench.invoke(chain(prepare, pay), {}, compile=stops)
    with worker(bench, off):
        bench.invoke(chain(prepare, pay), YES if kind == "interrupt" else None, compile=stops)
    assert gates.standings(bench, gate="pay") == [("order-1", "approved")]
