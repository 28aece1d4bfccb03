"""Two threads of real graphs, aligned and told apart."""

import time
from contextlib import suppress

import pytest
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send, interrupt
from msgspec.structs import replace

from tests.bench import RETRY, State, chain
from twice_audit._compare.steps import aligned, steps_of
from twice_audit._compare.threads import compare_threads
from twice_audit.model.comparisons import Side


def compared(bench, left="both", right="both", other="b"):
    return compare_threads(
        Side("A", bench.audit("a", evidence=left).report),
        Side("B", bench.audit(other, evidence=right).report),
    )


def texts(comparison):
    return [difference.text for difference in comparison.differences]


def outline(comparison):
    def sign(pair):
        return "+" if not pair.left else "-" if not pair.right else "~" * pair.is_different

    return [sign(pair) + pair.work.label for pair in comparison.pairs]


def row(*names):
    nodes = [(name, lambda _: {"item": "x"}) for name in names]
    return StateGraph(State).add_sequence(nodes).add_edge(START, names[0])


def looping(laps):
    graph = row("agent", "close")
    graph.edges.remove(("agent", "close"))
    graph.add_node("tool", lambda state: {"lap": state["lap"] + 1}).add_edge("tool", "agent")
    graph.add_conditional_edges("agent", lambda state: "tool" if state["lap"] < laps else "close")
    return graph.add_edge("close", END)


@pytest.mark.parametrize("evidence", ["both", "history", "spans"])
def test_more_laps_are_added_steps_and_the_ends_still_meet(bench, evidence):
    bench.invoke(looping(1), {"lap": 0}, "a")
    bench.invoke(looping(2), {"lap": 0}, "b")
    found = compared(bench, evidence, evidence)
    assert outline(found) == ["agent", "tool", "agent", "+tool", "+agent", "close"]
    assert texts(found)[0] == "Re-runs aside, `agent` is reached twice in A, against 3 times in B."
    assert "Re-runs" not in {difference.topic for difference in found.differences}
    assert len(found.limits) == (0 if evidence == "both" else 2)


@pytest.mark.parametrize("evidence", ["both", "history"])
def test_a_node_added_inside_a_subgraph_is_found_there(bench, evidence):
    for thread, inner in (("a", row("check")), ("b", row("look", "check"))):
        outer = row("check").add_node("review", inner.compile()).add_edge("check", "review")
        bench.invoke(outer, {}, thread)
    found = compared(bench, evidence, evidence)
    assert outline(found) == ["check", "review", "+review > look", "review > check"]
    assert texts(found) == [
        "Only B ran the node `review > look`.",
        "7 checkpoints in A, against 8 in B. The added one is for `review > look`.",
    ]


def test_a_fan_out_is_paired_by_place_whichever_task_ran_first(bench):
    def fan(thread, items):
        def pay(item):
            bench.pay(f"{thread}-{item}", key=f"{thread}-{item}")

        graph = StateGraph(State).add_node(pay, retry_policy=RETRY)
        for name in ("x", "y") if thread == "a" else ("y", "x"):
            graph.add_node(name, lambda _: time.sleep(0.001)).add_edge(START, name)
        graph.add_conditional_edges(START, lambda _: [Send("pay", n) for n in range(items)])
        bench.invoke(graph, {}, thread)

    bench.provider.fail("b-1", "lost-response")
    fan("a", 3)
    fan("b", 4)
    found = compared(bench)
    assert outline(found) == ["pay", "~pay", "pay", "+pay", "x", "y"]
    assert texts(found)[:3] == [
        "3 refunds (3 intended) in A, against 4 (4 intended) in B.",
        "Re-runs aside, `pay` is reached 3 times in A, against 4 times in B.",
        "`pay` has no re-run in A, against 1 re-run (retry) in B.",
    ]


def test_what_one_side_cannot_show_is_no_difference(bench):
    def pay(_):
        bench.pay()

    bench.provider.fail("order-1", "lost-response")
    bench.invoke(chain(pay, retry_policy=RETRY), {}, "a")
    found = compared(bench, "both", "history", other="a")
    assert (texts(found), outline(found)) == ([], ["pay"])
    assert found.limits == ("There are no spans of B, so its retries and requests cannot be seen.",)


def test_an_unsettled_request_is_a_range_and_its_money_only_possible(bench):
    bench.provider.fail("a", "lost-response")
    for thread in "ab":

        def pay(_, thread=thread):
            bench.pay(thread, key="k" if thread == "b" else None)

        bench.invoke(chain(pay, retry_policy=RETRY), {}, thread)
    assert texts(compared(bench))[:3] == [
        "1 to 2 refunds in A, against 1 in B.",
        "Overpaid: perhaps 42.00 USD in A, against nothing in B.",
        "The refund has no key in A, against the key `k` in B.",
    ]


def test_another_order_is_a_difference(bench):
    bench.invoke(row("x", "y"), {}, "a")
    bench.invoke(row("y", "x"), {}, "b")
    assert texts(compared(bench)) == ["The order differs, at `y`."]


def test_another_ending_is_a_difference(bench):
    for thread, step in (("a", lambda _: interrupt("?")), ("b", lambda _: 1 / 0)):
        with suppress(ZeroDivisionError):
            bench.invoke(StateGraph(State).add_node("x", step).add_edge(START, "x"), {}, thread)
    found = compared(bench)
    assert "In A the thread is waiting, and in B it failed." in texts(found)
    assert outline(found) == ["~x"]


def test_long_threads_that_part_at_once_keep_every_step_in_order(bench):
    bench.invoke(looping(1), {"lap": 0}, "a")
    agent, tool, _, close = steps_of(bench.audit("a").report)
    first = replace(close, work=replace(close.work, node="first"))
    left, right = [*[agent, tool] * 2500, close], [first, *[agent, tool] * 2501, close]
    pairs = list(aligned(left, right, in_detail=True))
    assert [pair.left for pair in pairs if pair.left] == left
    assert [pair.right for pair in pairs if pair.right] == right
    assert [pair.work.node for pair in pairs if pair.is_different] == ["first", "agent", "tool"]
