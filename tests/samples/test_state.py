from decimal import Decimal

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from twice_samples.state import SAMPLES
from twice_samples.state.runner import Runner


@pytest.fixture
def checkpointer():
    with SqliteSaver.from_conn_string(":memory:") as checkpointer:
        yield checkpointer


@pytest.fixture
def run(checkpointer):
    return lambda name: SAMPLES[name](Runner(checkpointer, name))


def test_a_plain_field_is_overwritten_and_a_summed_one_adds_up(run):
    assert run("reducers") == {"plain": 1, "summed": 2}


def test_a_reducer_merges_parallel_writes(run):
    assert run("reviewers") == {"risk": 3, "events": ["fraud risk is 1", "policy risk is 2"]}


def test_parallel_writes_with_no_reducer_stop_the_run(run):
    assert "'risk': Can receive only one value" in run("reviewers-no-reducer")["error"]


def test_pruning_keeps_two_messages_and_the_whole_trail(run):
    state = run("pruning")
    assert [message.id for message in state["messages"]] == ["message-4", "message-5"]
    assert state["events"] == ["added 5 messages", "removed 3 messages"]


def test_a_subgraph_echoes_the_trail_that_it_shares(run):
    assert run("echo") == {"events": ["received", "received", "verified"]}


def test_text_is_overwritten_and_history_appended(run):
    assert run("text") == {
        "text": "HELLO, WORLD",
        "language": "en",
        "history": ["cleaned", "shouted"],
    }


def test_the_trip_passes_on_its_second_lap(run):
    state = run("trip")
    assert [message.type for message in state["messages"]] == ["human", *["ai", "tool"] * 2]
    assert (state["verdict"], state["budget_left"], state["attempts"]) == ("pass", 280, 2)
    assert [flight["cabin"] for flight in state["candidates"]] == ["business", "economy"]
    assert len(set(state["policy_clauses"])) == 2


def test_city_events_has_a_quiet_tool_error_and_a_replaced_question(run):
    question, *middle, answer = run("city-events")["messages"]
    calls, results = middle[::2], middle[1::2]
    assert [call.tool_calls[0]["id"] for call in calls] == [r.tool_call_id for r in results]
    assert [(r.status, '"error"' in r.content) for r in results] == [
        ("success", False),
        ("success", True),
        ("success", False),
    ]
    assert (question.content, answer.id) == ("What is on tonight in Porto?", "answer")


def test_support_refunds_once_after_the_approval(run):
    state = run("support")
    assert (state["approved"], state["refunded"]) == (True, Decimal("120.50"))
    assert state["events"][1:] == ["awaiting approval", "refunded 120.50 USD"]


def test_miswired_support_takes_the_approval_and_pays_nobody(run):
    state = run("support-miswired")
    assert state["approved"]
    assert "refunded" not in state
    assert state["events"][-1] == "awaiting approval"
