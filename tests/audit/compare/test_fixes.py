"""A problem that is absent counts as fixed only where the same fault came again."""

from contextlib import suppress

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

import twice
from tests.bench import RETRY, State, chain
from twice_audit._compare.rules import Group, compare_rules, count_rules, rule_counts_of
from twice_audit.model.errors import AuditError


def refund(bench, thread, fault=None, *, key=None, retry=RETRY):
    def pay(_):
        bench.pay(thread, key=key)

    if fault:
        bench.provider.fail(thread, fault)
    graph = chain(pay, retry_policy=retry)
    try:
        bench.invoke(graph, {}, thread)
    except ConnectionError:
        bench.invoke(graph, None, thread)


def changes(bench, before, after, after_evidence="both", log=True):
    groups = (
        Group(name, count_rules(bench.audit(t, evidence=evidence, log=log).report for t in threads))
        for name, threads, evidence in (("old", before, "both"), ("new", after, after_evidence))
    )
    return {change.rule: change for change in compare_rules(*groups).changes}


@pytest.mark.parametrize(
    ("fault", "retry", "standing"),
    [
        ("lost-response", RETRY, "fixed"),
        (None, RETRY, "untested"),
        # The old code would have paid only once too.
        ("503", RETRY, "untested"),
        # A key may hold for one cause of a re-run and not for another.
        ("lost-response", None, "untested"),
    ],
)
def test_a_key_is_exercised_only_by_the_fault_that_paid_twice(bench, fault, retry, standing):
    refund(bench, "a", "lost-response")
    refund(bench, "b", fault, key="b", retry=retry)
    found = changes(bench, "a", "b")
    duplicate = found["duplicate-effect"]
    assert (duplicate.before, duplicate.after, duplicate.standing) == (1, 0, standing)
    (note,) = duplicate.notes
    assert "the refund lost its answer, then a RetryPolicy ran the step again" in note.text
    assert note.example == ("b" if standing == "fixed" else None)
    assert (found["missing-key"].standing, found["node-reran"].standing) == ("fixed", None)


@pytest.mark.parametrize(("fault", "standing"), [("lost-response", "fixed"), ("503", "untested")])
def test_a_retry_that_the_guard_held_exercises_the_fault_before_it(bench, fault, standing):
    refund(bench, "a", "lost-response")
    twice.instrument(bench.folder / "journal", guard=True)
    with pytest.raises(twice.OutcomeUnknown):
        refund(bench, "b", fault)
    assert changes(bench, "a", "b")["duplicate-effect"].standing == standing


def test_every_fault_that_paid_twice_has_to_come_again(bench):
    refund(bench, "a", "lost-response")
    refund(bench, "b", "lost-response", retry=None)
    refund(bench, "c", "lost-response", key="c")
    duplicate = changes(bench, "ab", "c")["duplicate-effect"]
    assert duplicate.standing == "untested"
    assert [note.standing for note in duplicate.notes] == ["untested", "fixed"]


def test_history_alone_proves_no_fix(bench):
    refund(bench, "a", "lost-response")
    refund(bench, "b", "lost-response", key="b")
    found = changes(bench, "a", "b", "history", log=False)
    assert {found[rule].standing for rule in ("duplicate-effect", "missing-key")} == {"untested"}


def test_a_new_finding_may_be_only_a_new_fault(bench):
    refund(bench, "a")
    refund(bench, "b", "lost-response")
    found = changes(bench, "a", "b")
    assert (found["missing-key"].standing, found["duplicate-effect"].standing) == ("remains", "new")
    assert "That may be chance: old has no thread" in found["duplicate-effect"].notes[0].text


@pytest.mark.parametrize("resumed", [True, False])
@pytest.mark.parametrize("guard", ["own node", "ledger", "own check"])
def test_a_fix_at_a_pause_is_exercised_by_a_resume(bench, guard, resumed):
    def old_gate(_):
        bench.pay("a")
        interrupt("?")

    def send(_):
        if guard == "own node":
            bench.pay("b", key="b")

    def gate(_):
        if guard == "ledger":
            twice.Ledger(bench.folder / "ledger.sqlite").once("b", lambda: bench.pay("b"))
        elif guard == "own check" and not bench.paid("b"):
            bench.pay("b", key="b")
        interrupt("?")

    old_gate.__name__ = "gate"
    for input in ({}, Command(resume="yes")):
        bench.invoke(chain(old_gate), input, "a")
    for input in ({}, Command(resume="yes"))[: 1 + resumed]:
        bench.invoke(chain(send, gate), input, "b")
    found = changes(bench, "a", "b")
    standings = {found[rule].standing for rule in ("duplicate-effect", "effect-before-interrupt")}
    assert standings == {"fixed" if resumed else "untested"}


def test_a_shared_key_is_exercised_only_by_two_effects(bench):
    for thread, key in (("a", "same"), ("b", "same"), ("c", "c"), ("d", "d")):
        with suppress(ValueError):
            refund(bench, thread, key=key, retry=None)
    assert changes(bench, "ab", "c")["key-collision"].standing == "untested"
    assert changes(bench, "ab", "cd")["key-collision"].standing == "fixed"


def test_a_failure_after_paying_has_to_come_again(bench):
    bench.provider.fail("a", "lost-response")
    with suppress(ConnectionError):
        bench.invoke(chain(lambda _: bench.pay("a", key="a")), {}, "a")
    refund(bench, "b", key="b")
    refund(bench, "c", "lost-response", key="c")
    assert changes(bench, "a", "b")["paid-but-failed"].standing == "untested"
    assert changes(bench, "a", "c")["paid-but-failed"].standing == "fixed"


def test_parallel_writes_are_exercised_only_in_parallel(bench):
    def fan(thread, field, nodes):
        graph = StateGraph(State)
        for node in nodes:
            graph.add_node(node, lambda _: {field: ["x"]}).add_edge(START, node)
        with suppress(InvalidUpdateError):
            bench.invoke(graph, {}, thread)

    fan("a", "item", "xy")
    fan("b", "notes", "x")
    fan("c", "notes", "xy")
    assert changes(bench, "a", "b")["ambiguous-write"].standing == "untested"
    assert changes(bench, "a", "c")["ambiguous-write"].standing == "fixed"


def test_a_quiet_tool_failure_is_exercised_by_a_loud_one(bench):
    def call(thread, act):
        look = tool("look", description="Looks.")(lambda order: act())
        graph = StateGraph(MessagesState).add_edge(START, "tools")
        graph.add_node("tools", ToolNode([look], handle_tool_errors=True))
        asked = AIMessage("", tool_calls=[{"id": "1", "name": "look", "args": {"order": "7"}}])
        bench.invoke(graph, {"messages": [asked]}, thread)

    call("a", lambda: "Error: no such order")
    call("b", lambda: "found")
    call("c", lambda: 1 / 0)
    assert changes(bench, "a", "b")["tool-error"].standing == "untested"
    assert changes(bench, "a", "c")["tool-error"].standing == "fixed"


def test_what_two_threads_share_is_counted_once(bench):
    def pay(_):
        bench.pay()

    for thread in "ab":
        bench.invoke(chain(pay), {}, thread)
    with bench.index() as index:
        counts, totals = rule_counts_of(index, None), index.totals()
    assert (counts.verdicts.total(), counts.effects, counts.excess) == (2, 1, totals.excess)
    assert counts.problems["duplicate-effect", "refund"].count == 1


def test_a_thread_of_two_versions_speaks_for_neither(bench, monkeypatch):
    def gate(_):
        interrupt("?")

    def deploy(version):
        twice.uninstrument()
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"service.version={version}")
        bench.instrument()

    deploy("1")
    refund(bench, "a", "lost-response")
    bench.invoke(chain(gate), {}, "both")
    deploy("2")
    bench.invoke(chain(gate), Command(resume="yes"), "both")
    refund(bench, "b", "lost-response", key="b")
    with bench.index(log=True) as index:
        old, new = (Group(version, rule_counts_of(index, version)) for version in "12")
        with pytest.raises(AuditError, match="The versions are"):
            rule_counts_of(index, "3")
    found = compare_rules(old, new)
    assert (old.totals.threads, new.totals.threads) == (1, 1)
    assert (
        found.headline == "From 1 to 2, 2 kinds of problem are fixed, and the fixes were exercised."
    )
    assert found.limits == ("Left out: 1 thread that ran under 2 and under another version.",)
