"""Turns that overlap lose one's writes. Forks that were meant, and turns in a row, do not."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

from tests.audit.history.graphs import chain
from tests.bench import config


def assistant(meanwhile=None):
    """`meanwhile` happens while the model thinks about "first"."""

    def model(state):
        asked = state["messages"][-1].content
        if asked == "first" and meanwhile:
            with ThreadPoolExecutor() as other_worker:
                # With an empty context, or the turn would be taken for this node's subgraph.
                other_worker.submit(Context().run, meanwhile).result()
        return {"messages": [AIMessage(f"re: {asked}")]}

    return chain(MessagesState, model=model)


def say(bench, text, meanwhile=None, durability="sync", **options):
    given = {"messages": [("user", text)]}
    bench.invoke(assistant(meanwhile), given, durability=durability, **options)


def head(bench):
    return bench.history(assistant())[0].config["configurable"]["checkpoint_id"]


def lost(bench, evidence):
    return bench.audit(evidence=evidence).findings("lost-turn")


@pytest.mark.parametrize("evidence", ["history", "both"])
def test_a_turn_that_ran_during_another_is_lost(bench, evidence):
    say(bench, "hello")
    say(bench, "first", lambda: say(bench, "second"))
    say(bench, "later")
    (found,) = lost(bench, evidence)
    assert (found.certainty, found.node) == ("confirmed", "model")
    assert found.what.endswith('lacks what `model` wrote to `messages`, ending with "re: second".')


def test_under_durability_exit_the_spans_tell(bench):
    say(bench, "hello", durability="exit")
    say(bench, "first", lambda: say(bench, "second", durability="exit"), durability="exit")
    assert [found.certainty for found in lost(bench, "both")] == ["confirmed"]
    assert not lost(bench, "history")


def test_an_edit_during_a_turn_is_lost(bench):
    def edit():
        with bench.graph(assistant()) as graph:
            graph.update_state(config(), {"messages": [("user", "note")]})

    say(bench, "first", edit)
    (found,) = lost(bench, "history")
    assert "the edit is lost" in found.what


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_reworded_message_a_replay_and_an_edit_are_meant(bench, durability):
    say(bench, "hello", durability=durability)
    greeted = head(bench)
    say(bench, "first", durability=durability)
    say(bench, "reworded", at=greeted, durability=durability)
    for earlier in bench.history(assistant())[1:3]:
        with bench.graph(assistant()) as graph:
            graph.invoke(None, earlier.config)
            graph.update_state(earlier.config, {"messages": [("user", "note")]}, "model")
            graph.invoke({"messages": [("user", "again")]}, earlier.config)
    assert not lost(bench, "both") + lost(bench, "history")


def test_forks_that_are_run_side_by_side_are_meant(bench):
    say(bench, "hello")
    at = head(bench)
    say(bench, "first", lambda: say(bench, "second", at=at), at=at)
    assert not lost(bench, "both")
    assert [found.certainty for found in lost(bench, "history")] == ["possible"]


def test_a_question_that_is_answered_after_a_later_turn_lost_nothing_by_overlap(bench):
    def gate(state):
        if state["messages"][-1].content == "first":
            interrupt("Sure?")

    graph = chain(MessagesState, gate=gate)
    bench.invoke(graph, {"messages": ["first"]})
    paused = head(bench)
    bench.invoke(graph, {"messages": ["second"]})
    bench.invoke(graph, Command(resume=True), at=paused)
    assert not lost(bench, "both") + lost(bench, "history")


def test_a_turn_that_gives_way_to_the_next_is_not_lost(bench):
    def gives_way():
        say(bench, "second")
        raise TimeoutError

    with suppress(TimeoutError):
        say(bench, "first", gives_way)
    assert not lost(bench, "both") + lost(bench, "history")
