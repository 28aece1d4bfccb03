"""What the audit says a resume would send again is what resuming then sends."""

import itertools
import threading

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.bench import chain, die, in_child
from tests.versions import langgraph_is_at_least


@pytest.mark.parametrize(
    ("saved", "outputs_arrive", "paid"),
    [
        (0, True, 2),
        (1, True, 2),
        (2, False, 2),
        # Before 1.2, a resumed subgraph ignores the outputs saved since its last checkpoint.
        (2, True, 1 if langgraph_is_at_least("1.2") else 2),
        (3, False, 1),
        (3, True, 1),
    ],
)
def test_a_kill_while_a_subgraphs_checkpoints_are_on_their_way(bench, saved, outputs_arrive, paid):
    """Its checkpoints come before its input, `pay`, `wait` and `stop`. Only `saved` arrive."""
    caught_up, root_saved, pay_settled = events = [threading.Event() for _ in range(3)]
    inner, outer = itertools.count(), itertools.count()

    def pay(state):
        bench.pay()

    def wait(state):
        pass

    def graph(last):
        def stop(state):
            last()

        def refund(state):
            return subgraph.invoke(state)

        subgraph = chain(pay, wait, stop).compile()
        return chain(refund)

    def slow_put(saver, config, *rest, put=SqliteSaver.put):
        nested = config["configurable"]["checkpoint_ns"]
        if nested and next(inner) == saved:
            caught_up.set()
            threading.Event().wait()
        stored = put(saver, config, *rest)
        if not nested and next(outer) == 1:
            root_saved.set()
        return stored

    def lossy_writes(saver, config, writes, task_id, task_path="", put=SqliteSaver.put_writes):
        if outputs_arrive or not config["configurable"]["checkpoint_ns"]:
            put(saver, config, writes, task_id, task_path)
        if task_path.endswith("pay"):
            pay_settled.set()

    def killed():
        SqliteSaver.put, SqliteSaver.put_writes = slow_put, lossy_writes
        stop = graph(lambda: all(event.wait(30) for event in events) and die())
        bench.invoke(stop, {}, durability="async")

    in_child(killed)
    warned = "unsafe-to-resume" in bench.audit().rules
    assert bench.audit(evidence="spans").finding("unsafe-to-resume").certainty == "possible"
    bench.invoke(graph(lambda: None), None)
    assert (bench.paid(), warned) == (paid, paid == 2)


@pytest.mark.parametrize(("durability", "warned"), [("async", ["possible"]), ("sync", [])])
def test_spans_alone_cannot_tell_whether_a_killed_run_saved_its_steps(bench, durability, warned):
    def pay(state):
        bench.pay()

    def stop(state):
        die()

    in_child(lambda: bench.invoke(chain(pay, stop), {}, durability=durability))
    findings = bench.audit(evidence="spans").findings("unsafe-to-resume")
    assert [finding.certainty for finding in findings] == warned
