from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated
from uuid import UUID

import msgspec
import numpy
import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, interrupt
from pydantic import BaseModel, SecretStr

from tests.audit.history.graphs import CONFIG, append_all, chain, fails, says, state_with, writes

GO = {"risk": 0}


class Order(BaseModel):
    amount: Decimal
    pin: SecretStr


@dataclass(frozen=True)
class Point:
    x: int


def changes(state, place):
    checkpoint = state.tree()[place].checkpoint
    return {change.field: change for change in state.step(checkpoint.id).fields}


def approvals(desk):
    def data(value):
        return value and value.data

    with desk.state() as state:
        return [
            (a.kind, a.node, data(a.question), a.how, data(a.answer), data(a.update))
            for a in state.approvals()
        ]


def test_says_how_each_field_merged_and_who_was_overwritten(desk):
    a, b = writes(risk=1, total=1, events=["a"], data="x"), writes(risk=2, total=1, events=["b"])
    with desk.run(chain(a=a, b=b)).state() as state:
        first, second = changes(state, 2), changes(state, 3)
    merges = {"risk": "overwritten", "total": "added", "events": "appended"}
    assert {name: change.merge for name, change in first.items()} == merges | {"data": "set"}
    assert {name: change.merge for name, change in second.items()} == merges | {"data": "unchanged"}
    assert first["risk"].writes[0].overwritten_by.node == "b"
    assert first["events"].writes[0].overwritten_by is None
    assert (second["risk"].overwrote.node, second["events"].came.data) == ("a", ["b"])


def test_a_conversation_pairs_calls_and_keeps_what_was_pruned(desk):
    call = AIMessage("", id="ask", tool_calls=[{"id": "1", "name": "find", "args": {"q": "x"}}])
    graph = chain(
        ask=writes(messages=[HumanMessage("hi", id="hi"), call]),
        tools=writes(messages=[ToolMessage("found", tool_call_id="1"), AIMessage("a", id="end")]),
        tidy=writes(messages=[RemoveMessage("hi"), AIMessage("b", id="end")], events=["tidy"]),
    )
    with desk.run(graph).state() as state:
        (conversation,) = state.conversations()
        tidied, last = changes(state, -1)["messages"], state.trail_steps()[-1]
    assert [(m.content.data, m.is_removed, m.is_replaced) for m in conversation.messages] == [
        ("hi", True, False),
        ("", False, False),
        ("b", False, True),
    ]
    (paired,) = conversation.messages[1].calls
    assert (paired.tool, paired.arguments.data, paired.result.data) == ("find", {"q": "x"}, "found")
    assert tidied.summary == "1 message replaced and 1 message removed"
    assert (last.trail_length, last.messages_length, last.messages.removed) == (1, 3, ("hi",))


def test_values_are_plain_and_masked(desk):
    pairs = [
        (Order(amount="42.00", pin="1234"), {"amount": "42.00", "pin": "***"}),
        (Point(1), {"x": 1}),
        ({(1, 2): {3, 2}}, {"[1, 2]": [2, 3]}),
        (datetime(2026, 1, 2, tzinfo=UTC), "2026-01-02T00:00:00+00:00"),
        ([date(2026, 1, 2), time(3, 4), timedelta(hours=1)], ["2026-01-02", "03:04:00", "1:00:00"]),
        ([UUID(int=1), Path("/a/b")], [str(UUID(int=1)), "/a/b"]),
        (numpy.asfortranarray([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        ([b"abc", float("nan")], ["<3 bytes>", "nan"]),
        ({"api_key": "abc", "max_tokens": 5}, {"api_key": "***", "max_tokens": 5}),
    ]
    with desk.run(chain(a=writes(data=[value for value, _ in pairs]))).state() as state:
        assert changes(state, -1)["data"].after.data == [plain for _, plain in pairs]


def test_a_large_value_is_previewed_and_loads_whole(desk):
    rows = [f"row {n}" for n in range(20_000)]
    with desk.run(chain(a=writes(data=rows))).state() as state:
        change = changes(state, -1)["data"]
        assert change.after.is_cut
        assert len(msgspec.json.encode(change)) < 20_000
        assert state.value(change.writes[0].origin.checkpoint, "data").data == rows
        assert state.written(change.writes[0]).data == rows


def test_a_delta_channel_is_rebuilt_from_its_writes(desk):
    channel = DeltaChannel(append_all, snapshot_frequency=3)
    graph = chain(state_with(events=Annotated[list, channel]), a=says("a"), b=says("b"))
    expected = ["in", "a", "b", "again", "a", "b"]
    desk.run(graph, {"events": ["in"]}, {"events": ["again"]})
    assert [entry.text for entry in desk.history().trail] == expected
    with desk.state() as state:
        assert changes(state, -1)["events"].after.data == expected


def test_a_delta_channels_snapshot_is_no_resume(desk, monkeypatch):
    """LangGraph marks it where it marks a resume, if the field has not been written since."""
    monkeypatch.setattr("langgraph.pregel._checkpoint.DELTA_MAX_SUPERSTEPS_SINCE_SNAPSHOT", 3)
    schema = state_with(events=Annotated[list, DeltaChannel(append_all)], risk=int)
    later = {name: writes(risk=2) for name in "bcdefg"}
    graph = chain(schema, a=says("a"), gate=lambda _: {"risk": interrupt("ok?")}, **later)
    desk.run(graph, {"events": ["in"]}, Command(resume=1))
    assert [saved.due for saved in desk.history().checkpoints if saved.resumed] == [("gate",)]
    with desk.state() as state:
        assert [approval.node for approval in state.approvals()] == ["gate"]


def test_a_pickled_value_is_a_gap_and_the_rest_is_read(desk):
    desk.serde = JsonPlusSerializer(pickle_fallback=True)
    odd = writes(data=Fraction(1, 3), events=["b"])
    history = desk.run(chain(a=says("a"), b=odd, c=writes(data=None, events=["c"]))).history()
    assert [gap.name for gap in history.gaps] == ["unreadable-pickled"]
    assert [entry.text for entry in history.trail] == ["a", "b", "c"]
    with desk.state() as state:
        assert changes(state, 3)["data"].after.unreadable == "pickled"


def test_an_encrypted_thread_still_shows_its_re_runs(desk):
    class Reversal:
        def encrypt(self, plain):
            return "aes", plain[::-1]

        def decrypt(self, _, cipher):
            return cipher[::-1]

    desk.serde = EncryptedSerializer(Reversal())
    desk.run(chain(pay=fails(1, says("paid"))), GO, None)
    assert [gap.name for gap in desk.history().gaps] == ["unreadable-encrypted"]
    assert desk.task("pay").stops == ("failed",)


def test_the_tree_nests_subgraphs_and_side_branches(desk):
    with desk.graph(chain(sub=chain(inner=writes()).compile(), b=writes(risk=1))) as graph:
        graph.invoke(GO, CONFIG)
        old = next(state for state in graph.get_state_history(CONFIG) if state.next == ("b",))
        graph.invoke(None, old.config)
    with desk.state() as state:
        rows = [(row.subgraph, row.branch, row.indent) for row in state.tree()]
    main = (None, 0, 0)
    assert rows == [main, main, *[("sub", 0, 1)] * 3, main, (None, 1, 1), main, main]


@pytest.mark.parametrize("nested", [False, True])
def test_each_answer_is_listed_with_the_last_question(desk, nested):
    graph = chain(gate=lambda _: {"data": [interrupt("first?"), interrupt({"amount": 42})]})
    graph = chain(sub=graph.compile()) if nested else graph
    earlier = ("interrupt", "gate", None, "resume", "a", None)
    desk.run(graph, GO, Command(resume="a"))
    assert approvals(desk) == [
        earlier,
        ("interrupt", "gate", {"amount": 42}, "waiting", None, None),
    ]
    desk.run(graph, Command(resume="b"))
    assert approvals(desk) == [earlier, ("interrupt", "gate", {"amount": 42}, "resume", "b", None)]


@pytest.mark.parametrize(
    ("inputs", "outcome"),
    [
        ([], ("waiting", None, None)),
        ([None], ("continued", None, None)),
        ([Command(update={"risk": 1}, resume=True)], ("resume", True, {"risk": 1})),
    ],
)
def test_a_breakpoint_shows_how_it_was_passed(desk, inputs, outcome):
    desk.run(chain(a=says("a"), pay=says("paid")), GO, *inputs, interrupt_before=["pay"])
    assert approvals(desk) == [("breakpoint", "pay", None, *outcome)]


def test_an_approval_by_state_edit(desk):
    with desk.graph(chain(a=says("a"), pay=says("paid")), interrupt_before=["pay"]) as graph:
        graph.invoke(GO, CONFIG)
        graph.update_state(CONFIG, {"data": "approved"})
        graph.invoke(None, CONFIG)
    assert approvals(desk) == [("breakpoint", "pay", None, "edit", None, {"data": "approved"})]


def test_a_resume_after_a_crash_is_no_approval(desk):
    assert approvals(desk.run(chain(pay=fails(1)), GO, None)) == []


def test_a_handoff_to_the_parent_graph_is_no_approval(desk):
    inner = chain(hand=lambda _: Command(graph=Command.PARENT, goto="pay")).compile()
    assert approvals(desk.run(chain(sub=inner).add_node("pay", says("paid")))) == []


def test_a_goto_sent_to_a_finished_thread_is_no_approval(desk):
    assert approvals(desk.run(chain(pay=says("paid")), GO, Command(goto="pay"))) == []


def test_new_input_abandons_a_question_in_a_subgraph(desk):
    inner = chain(gate=lambda _: interrupt("q")).compile()
    desk.run(chain(sub=inner), GO, {"risk": 1})
    assert [approval[3] for approval in approvals(desk)] == ["abandoned", "waiting"]
