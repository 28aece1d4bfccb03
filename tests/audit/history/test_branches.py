"""Each branch has its own writers, approvals and trail; nested and unsaved steps are told."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

from tests.audit.history.graphs import CONFIG, chain, says, writes
from twice_audit._history.history import merged
from twice_audit.model.history import Checkpoint, History
from twice_report.saved_state import conversation_name, made_by, missing_steps


def gate(state):
    answer = interrupt({"risk": state["risk"]})
    return {"data": answer, "events": [f"answered {answer}"]}


CLAIM = chain(price=writes(risk=42, events=["priced"]), gate=gate, pay=says("paid"))


def before(graph, node):
    return next(each.config for each in graph.get_state_history(CONFIG) if each.next == (node,))


def answered(graph):
    graph.invoke({"risk": 0}, CONFIG)
    graph.invoke(Command(resume="yes"), CONFIG)


def approvals(desk):
    with desk.state() as state:
        return [
            (a.kind, a.how, *(value and value.data for value in (a.question, a.answer, a.update)))
            for a in state.approvals()
        ]


FIRST = ("interrupt", "resume", {"risk": 42}, "yes", None)


def test_each_edit_of_a_passed_checkpoint_is_credited_with_its_own_values(desk):
    with desk.graph(CLAIM) as graph:
        answered(graph)
        at = before(graph, "price")
        edits = [
            graph.update_state(at, {"risk": risk, "events": [f"set {risk}"]}, "price")
            for risk in (4200, 7)
        ]
    with desk.state() as state:
        for edit, risk in zip(edits, (4200, 7), strict=True):
            step = state.step(edit["configurable"]["checkpoint_id"])
            written = {
                c.field: [(w.origin.by, w.value.data) for w in c.writes] for c in step.fields
            }
            assert written["risk"] == [("edit", risk)]
            assert written["events"] == [("edit", [f"set {risk}"])]


def test_a_fork_invents_no_approval_and_has_its_own_trail(desk):
    with desk.graph(CLAIM) as graph:
        answered(graph)
        fork = graph.update_state(before(graph, "pay"), {"events": ["edited"]}, "gate")
        graph.invoke(None, fork)
    assert approvals(desk) == [FIRST]
    with desk.state() as state:
        trails = [
            [(e.text, e.node) for step in state.trail_steps(end=end.id) for e in step.entries]
            for end in state.branches().values()
        ]
    start = [("priced", "price"), ("answered yes", "gate")]
    assert trails == [[*start, ("edited", None), ("paid", "pay")], [*start, ("paid", "pay")]]


def test_a_gate_that_asks_again_on_a_fork_has_one_approval_on_each_branch(desk):
    with desk.graph(CLAIM) as graph:
        answered(graph)
        graph.invoke(None, graph.update_state(before(graph, "gate"), {"risk": 7}, "price"))
        graph.invoke(Command(resume="no"), CONFIG)
    assert approvals(desk) == [FIRST, ("interrupt", "resume", {"risk": 7}, "no", None)]


def test_an_edit_in_the_gates_place_is_its_answer_on_that_branch_if_it_writes_the_verdict(desk):
    with desk.graph(CLAIM) as graph:
        answered(graph)
        graph.update_state(before(graph, "gate"), {"data": "no"}, "gate")
        graph.update_state(before(graph, "gate"), {"risk": 7, "events": ["skipped"]}, "gate")
    edit = ("interrupt", "edit", {"risk": 42}, None, {"data": "no"})
    assert approvals(desk) == [FIRST, edit]


def test_an_edit_and_then_an_answer_are_one_approval(desk):
    with desk.graph(CLAIM) as graph:
        graph.invoke({"risk": 0}, CONFIG)
        graph.update_state(CONFIG, {"risk": 7})
        graph.invoke(Command(resume="yes"), CONFIG)
    assert approvals(desk) == [("interrupt", "resume", {"risk": 42}, "yes", {"risk": 7})]


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_nested_agents_conversation_is_shown_unless_the_graph_has_all_of_it(desk, is_shared):
    replies = {name: writes(messages=[AIMessage(name, id=name)]) for name in ("thinks", "answers")}
    agent = chain(MessagesState, **replies).compile()

    def ask(state):
        return {"messages": agent.invoke({"messages": [("user", "why?")]})["messages"][-1:]}

    with desk.run(chain(helper=agent if is_shared else ask)).state() as state:
        said = {
            conversation_name(each): [message.content.data for message in each.messages]
            for each in state.conversations()
        }
    nested = {"`messages`": ["answers"], "`messages` of `helper`": ["why?", "thinks", "answers"]}
    assert said == ({"`messages`": ["thinks", "answers"]} if is_shared else nested)


def test_steps_that_durability_exit_did_not_save_are_told_where_they_are_missing(desk):
    desk.run(CLAIM, {"risk": 0}, Command(resume="yes"), durability="exit")
    with desk.state() as state:
        rows = state.tree()
        (gap,) = state.history.gaps
    assert [(row.missing.cause, row.missing.count) for row in rows] == [("exit", 2), ("exit", 1)]
    assert all('durability="exit"' in made_by(row) + missing_steps(row) for row in rows)
    assert 'durability="exit"' in gap.what
    assert "pruned" not in gap.what


def test_merged_histories_keep_their_order_whatever_the_ids_say():
    def history(*checkpoints):
        return History(
            "t", tuple(Checkpoint(id, ns, None, 0, "loop", t) for id, ns, t in checkpoints)
        )

    graph, subgraph = history(("c", "", 1), ("a", "", 3)), history(("b", "inner", 2))
    for both in (merged(graph, subgraph), merged(merged(subgraph, graph), graph)):
        assert [checkpoint.id for checkpoint in both.checkpoints] == ["c", "b", "a"]
