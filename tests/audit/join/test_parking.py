"""What the audit says a resume would send again is what resuming then sends."""

import itertools
import threading

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.bench import chain, die, in_child


@pytest.mark.parametrize("saved", range(4))
def test_a_kill_while_a_subgraphs_checkpoints_are_still_on_their_way(bench, saved):
    """Its checkpoints come before its input, `pay`, `wait` and `stop`. Only `saved` arrive."""
    caught_up, root_saved = threading.Event(), threading.Event()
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

    def killed():
        SqliteSaver.put = slow_put
        stop = graph(lambda: caught_up.wait(30) and root_saved.wait(30) and die())
        bench.invoke(stop, {}, durability="async")

    in_child(killed)
    warned = "unsafe-to-resume" in bench.audit().rules
    bench.invoke(graph(lambda: None), None)
    assert warned == (bench.paid() == 2)
    if saved != 2:
        # With two saved, it depends on whether `pay`'s own write arrived.
        assert warned == (saved < 2)
