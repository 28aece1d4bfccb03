"""Masked evidence keeps its shape, and which of its values are equal."""

import json
from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from tests.audit.other_tracers.conftest import desk  # noqa: F401
from tests.audit.packs.packs import every_byte
from tests.closing import audited, succeeds
from twice_audit._history.messages import text
from twice_audit._history.readable import line
from twice_audit._packs.masking import Masker
from twice_audit._sources.checkpoints.rows import Blob, StoredThread, WriteRow
from twice_audit._sources.checkpoints.values import decode, problem_with


@dataclass
class Customer:
    last_name: str
    email: str
    owes: Decimal


def masked(blob, channel="field", known=()):
    stored = StoredThread("t", [], [WriteRow("", "c", "task", "", 0, channel, blob)])
    return Masker(known).thread(stored).writes[0].value


def through(value, **options):
    return decode(masked(Blob(*JsonPlusSerializer().dumps_typed(value)), **options))


def test_equal_values_stay_equal_and_others_differ():
    first, again, other = through(["ann@example.com", "ann@example.com", "amy@example.com"])
    assert first == again != other
    assert "@" not in first + other
    assert through("ann@example.com") != first


def test_objects_and_keys_are_masked_inside_and_amounts_are_not():
    id, owes = UUID(int=1), Decimal("4242424242424242")
    (key, customer), *_ = through({id: Customer("Smith", "ann@example.com", owes)}).items()
    assert (key, customer.kind, customer["owes"]) == (str(id), "Customer", owes)
    assert customer["last_name"].startswith("***")
    assert customer["email"].startswith("***")
    assert "hunter2" not in str(through({"user": ["hunter2"]}, channel="credentials"))


def test_a_tools_result_still_parses():
    result = {"error": "declined", "card": 4242424242424242, "token": None, "phone": "555 0100"}
    parsed = json.loads(through(json.dumps(result)))
    assert (parsed["error"], parsed["token"]) == ("declined", None)
    assert parsed["card"][:3] == parsed["phone"][:3] == "***"
    assert through(repr(result)).startswith("{'error': 'declined', 'card': '***")


@pytest.mark.parametrize(
    "content",
    [
        '{"error":"declined","email":"ann@example.com","phone":"555 0100"}',
        [{"type": "text", "text": '{"error":"no such user ann@example.com"}'}],
        "Error: " + "x" * 270 + " ann@example.com",
    ],
)
def test_a_failed_tools_result_reads_as_it_did(content):
    """Its finding's id comes from that."""
    message = through(ToolMessage(content, tool_call_id="1"))
    assert "ann@" not in str(message)
    assert line(text(message)) == line(text({"content": content}))


def test_a_name_that_the_audit_goes_by_stays():
    said = through("Ann@example.com, not amy@example.com", known=["welcome:ann@example.com"])
    assert said.startswith("Ann@example.com, not ***")


def test_what_cannot_be_read_is_left_out_and_is_unreadable_for_the_same_reason():
    for type, head in (
        ("pickle", b"\x80"),
        ("json", b"\x80"),
        ("msgpack", b"\xc1"),
        ("x+aes", b""),
    ):
        blob = Blob(type, head + b"hunter2")
        assert b"hunter2" not in masked(blob).content
        assert problem_with(masked(blob)) == problem_with(blob)


def test_other_tracers_spans_are_masked_and_cut_to_the_thread(desk, tmp_path):  # noqa: F811
    recorded = desk("OpenInference")
    evidence = ("--spans", recorded.folder / "traces", "--checkpoints", recorded.database)
    assert b"hunter2" in every_byte(*(recorded.folder / "traces").iterdir())
    whole, one = tmp_path / "whole.zip", tmp_path / "one.zip"
    succeeds("report", *evidence, "--out", whole)
    succeeds("report", *evidence, "--out", one, "--thread=guarded")
    assert b"hunter2" not in every_byte(whole, one)
    assert b"unguarded" not in every_byte(one)
    assert audited(whole) == audited(tmp_path, *evidence)
    succeeds("verify", one)
