import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.errors import InvalidUpdateError
from langgraph.graph import END
from langgraph.types import Command, Overwrite, interrupt

from tests.audit.history.graphs import CONFIG, append_all, chain, fan, says, state_with, writes

GO = {"risk": 0}


def reduced(reducer):
    return state_with(events=Annotated[list, reducer], risk=int)


def whole(line):
    return lambda state: {"events": [*state.get("events", []), line]}


def result(content, **more):
    return writes(messages=[ToolMessage(content, tool_call_id="1", name="search", **more)])


def test_parallel_writes_name_only_the_field_without_a_reducer(desk):
    graph = fan(p=writes(risk=1, events=["p"]), q=writes(risk=2, events=["q"]))
    (finding,) = desk.run(graph, raises=InvalidUpdateError).findings()
    assert (finding.rule, finding.certainty) == ("ambiguous-write", "possible")
    assert finding.what.startswith("`p` and `q` wrote `risk`")


def test_a_conflict_is_confirmed_by_an_earlier_step_that_overwrote_the_field(desk):
    graph = chain(a=writes(risk=1), b=writes(risk=2))
    for name in "pq":
        graph.add_node(name, writes(risk=3)).add_edge("b", name)
    desk.run(graph, raises=InvalidUpdateError)
    assert desk.verdicts() == [("ambiguous-write", "p", "confirmed")]


def test_parallel_writes_in_a_subgraph_are_named_by_its_error(desk):
    inner = fan(p=writes(data=[1], total=1), q=writes(data=[2], total=2)).compile()
    (finding,) = desk.run(chain(sub=inner), raises=InvalidUpdateError).findings()
    assert "`data`" in finding.what


def test_parallel_writes_beside_a_waiting_task_are_no_conflict(desk):
    graph = fan(p=writes(total=1), q=writes(total=2), gate=lambda _: interrupt("q"))
    assert desk.run(graph).verdicts() == []


def test_a_subgraph_that_shares_the_trail_echoes_it(desk):
    graph = chain(a=says("a"), sub=chain(inner=says("inner")).compile())
    assert desk.run(graph).verdicts() == [("events-echo", "sub", "confirmed")]


def test_nodes_that_return_the_whole_list_echo_it(desk):
    desk.run(chain(a=whole("a"), b=whole("b"), c=whole("c")))
    assert [node for _, node, _ in desk.verdicts()] == ["b", "c"]
    assert len(desk.history().trail) == 7


def test_a_lone_node_that_keeps_doubling_the_list_echoes_it(desk):
    assert desk.run(chain(a=whole("a")), GO, GO, GO).verdicts() == [
        ("events-echo", "a", "confirmed")
    ]


@pytest.mark.parametrize(
    "graph",
    [
        chain(a=says("ok"), b=says("ok"), c=says("ok")),
        chain(a=says("start", "done")),
        chain(reduced(lambda a, b: list(dict.fromkeys(a + b))), a=whole("a"), b=whole("b")),
        chain(reduced(lambda a, b: sorted(a + b)), a=says("z"), b=says("m"), c=says("a")),
        chain(state_with(events=list, risk=int), a=whole("a"), b=whole("b")),
        chain(
            state_with(events=list, risk=int), a=says("gig"), b=says("gig", "fair"), c=says("play")
        ),
        chain(state_with(events=dict, risk=int), a=writes(events={"a": 1}), b=writes(events={})),
    ],
    ids=["same-line", "same-lines", "dedupe", "sort", "no-reducer", "search-results", "dict"],
)
def test_look_alikes_raise_nothing(desk, graph):
    assert desk.run(graph, GO, GO).verdicts() == []


def test_a_fork_rewrites_nothing(desk):
    with desk.graph(chain(a=says("a"), b=says("b"), c=says("c"))) as graph:
        graph.invoke(GO, CONFIG)
        old = next(state for state in graph.get_state_history(CONFIG) if state.next == ("b",))
        graph.invoke(None, graph.update_state(old.config, {"events": ["other"]}))
    assert desk.verdicts() == []
    assert [(e.position, e.text) for e in desk.history().trail][3:5] == [(1, "other"), (2, "b")]


def test_trimmed_messages_are_no_rewrite(desk):
    chat = writes(messages=[AIMessage("x", id="1"), AIMessage("y", id="2")], events=["chat"])
    trim = writes(messages=[RemoveMessage("1")], events=["trim"])
    assert desk.run(chain(chat=chat, trim=trim)).verdicts() == []


@pytest.mark.parametrize(
    "reducer",
    [operator.add, DeltaChannel(append_all)],
    ids=["add", "delta"],
)
def test_an_overwrite_rewrites_the_trail(desk, reducer):
    wipe = writes(events=Overwrite(["a", "fine"]))
    (finding,) = desk.run(
        chain(reduced(reducer), a=says("a"), b=says("paid"), wipe=wipe)
    ).findings()
    assert (finding.rule, finding.node, finding.severity) == (
        "events-rewritten",
        "wipe",
        "critical",
    )
    assert '"paid"' in finding.what
    assert [entry.node for entry in desk.history().trail] == ["a", "b", "wipe"]


def test_a_trail_under_another_name_is_a_guess(desk):
    schema = state_with(log=Annotated[list, operator.add], risk=int)
    history = desk.run(chain(schema, a=writes(log=[{"n": 1}]), b=writes(log=[{"n": 2}]))).history()
    assert (history.trail_field, history.trail_is_guess) == ("log", True)
    assert [entry.text for entry in history.trail] == ['{"n": 1}', '{"n": 2}']


def test_a_named_trail_is_held_to_its_name(desk):
    desk.run(chain(a=writes(data=["a"]), b=writes(data=["b"])))
    assert desk.verdicts("data") == [("events-rewritten", "b", "confirmed")]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_answer_after_the_end_is_ignored(desk, durability):
    graph = (
        chain(a=says("a")).add_node("pay", says("paid")).add_conditional_edges("a", lambda _: END)
    )
    desk.run(graph, GO, Command(update={"risk": 1}, resume={"ok": True}), durability=durability)
    (found,) = desk.findings()
    assert (found.rule, found.severity) == ("resume-ignored", "warning")
    assert found.what.startswith("An answer (ok: yes) arrived")


@pytest.mark.parametrize(
    ("answers", "severities"),
    [(["yes"], []), (["yes", "yes"], ["info"]), (["yes", "no"], ["warning"])],
)
def test_a_second_answer_is_harmless_only_if_it_is_the_same(desk, answers, severities):
    graph = chain(gate=lambda _: {"data": interrupt("q")})
    desk.run(graph, GO, *(Command(resume=answer) for answer in answers))
    assert [finding.severity for finding in desk.findings()] == severities


def test_an_answer_at_a_breakpoint_is_used(desk):
    desk.run(chain(pay=says("paid")), GO, Command(resume=True), interrupt_before=["pay"])
    assert desk.verdicts() == []


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_failure_in_a_result_is_reported_once(desk, durability):
    inner = chain(tools=result('{"error": "no such city"}')).compile()
    (finding,) = desk.run(chain(sub=inner, after=writes()), durability=durability).findings()
    assert (finding.rule, finding.node) == ("tool-error", "tools" if durability == "sync" else None)


def test_results_that_hide_no_failure(desk):
    graph = chain(
        a=result('{"error": null}'), b=result("No error"), c=result("Error: x", status="error")
    )
    given = {"messages": [ToolMessage('{"error": "from an old chat"}', tool_call_id="0")]}
    assert desk.run(graph, given).verdicts() == []


def test_a_node_that_calls_a_subgraph_may_write_its_own_line_again(desk):
    inner = chain(inner=says("paid")).compile()
    graph = chain(pay=lambda _: {"events": inner.invoke(GO)["events"]})
    assert desk.run(graph, GO, GO).verdicts() == []
