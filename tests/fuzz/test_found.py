"""The inputs that once broke a reader or stalled the app, each cut down to its cause."""

import json
import re
import sqlite3
import sys
from contextlib import closing
from decimal import Decimal

import pytest

from tests.audit.reconcile.exports import stripe_list, stripe_refund
from tests.closing import audited
from tests.fuzz import traffic
from tests.fuzz.evidence import STORED
from tests.fuzz.mutations import LONG
from tests.fuzz.samples import JOURNAL, chained, samples
from tests.fuzz.targets import TARGETS, fuzz
from twice.formats.http.hosted import Answer
from twice.formats.inference.fields import safe_fields

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's.")

WIDE = {"k" * LONG: {f"k{n}": n for n in range(10_000)}}
ITSELF = []
ITSELF += [ITSELF] * 9


@pytest.fixture
def capped(tmp_path, monkeypatch):
    """Runs one input as a target does."""

    def run(name, action):
        target = TARGETS[name]._replace(run=lambda _, folder: action(folder), inputs=1)
        monkeypatch.setitem(TARGETS, name, target)
        assert fuzz(name, 0, tmp_path) == [{"result": 1}, []]

    return run


def verdicts(folder, pattern, new):
    """Of the sample's journal, with its thread `keyed` changed."""
    lines = samples()["case/journal"].splitlines()
    changed = [re.sub(pattern, new, line) if b'"keyed"' in line else line for line in lines]
    assert changed != lines
    (folder / "journal").mkdir()
    (folder / "journal" / JOURNAL).write_bytes(chained(changed))
    audit = audited(folder)
    assert "evidence-gap" in {finding["rule"] for finding in audit["findings"]}
    return {each["thread"]: each["verdict"] for each in audit["threads"]}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("twice.step", 10**30),
        ("code.line.number", -(2**70)),
        ("twice.effect.amount", "1e999999999"),
    ],
)
def test_a_number_that_no_recorder_writes_is_a_gap(tmp_path, name, value):
    found = verdicts(
        tmp_path, rb'(%s","value":{"\w+":")[^"]*' % name.encode(), rf"\g<1>{value}".encode()
    )
    assert (found["keyed"], found["declared"]) == ("inconclusive", "at-risk")


@pytest.mark.parametrize("time", [2**63 - 1, 7 * 2**60])
def test_a_clock_cannot_be_moved_past_the_end_of_time(tmp_path, time):
    lines = samples()["case/journal"].splitlines()
    at = next(n for n, line in enumerate(lines) if b'"declared"' in line and b"endTime" in line)
    for n in range(at, len(lines), 3):
        lines[n] = re.sub(rb'(?<="endTimeUnixNano":")\d+', b"%d" % time, lines[n])
    (tmp_path / "journal").mkdir()
    (tmp_path / "journal" / JOURNAL).write_bytes(chained(lines))
    threads = {each["thread"]: each["verdict"] for each in audited(tmp_path)["threads"]}
    assert threads["declared"] != "clean"


def test_a_step_that_no_graph_reaches_is_a_gap(tmp_path):
    (path := tmp_path / "db.sqlite").write_bytes(samples()["case/checkpoints"])
    with closing(sqlite3.connect(path)) as db, db:
        metadata = json.dumps({"source": "loop", "step": 10**30}).encode()
        db.execute("UPDATE checkpoints SET metadata = ? WHERE thread_id = 'typed'", (metadata,))
    threads = audited(f"--checkpoints={path}")["threads"]
    assert [each["verdict"] for each in threads if each["thread"] == "typed"] == ["inconclusive"]


def test_a_database_cut_inside_a_page_has_no_clean_thread(tmp_path):
    """SQLite then gives rows whose thread is null."""
    (path := tmp_path / "db.sqlite").write_bytes(samples()["case/checkpoints"][:11_398])
    verdicts = {each["verdict"] for each in audited(f"--checkpoints={path}")["threads"]}
    assert verdicts
    assert "clean" not in verdicts


def logged(folder, *refunds):
    (log := folder / "log.json").write_text(stripe_list(*refunds))
    (controls,) = audited(STORED / "format-1/pack.zip", "--provider-log", log)["provider_logs"][1:]
    return controls


def test_a_first_refund_with_an_unknown_status_is_a_rejected_row(tmp_path):
    controls = logged(tmp_path, stripe_refund("re_1", status="=b"), stripe_refund("re_2"))
    assert (controls["read"]["rows"], controls["rejected"]["rows"]) == (2, 1)


def test_a_long_key_over_many_in_an_export(capped):
    def read(folder):
        assert logged(folder, stripe_refund("re_1", metadata=WIDE))["rejected"]["rows"] == 0
        return "result"

    capped("exports", read)


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        (json.dumps(WIDE), json.dumps(WIDE)),
        (json.dumps({"data": json.dumps({"k" * 100_000: [1] * 4000})}), "{}"),
        (f"<a><{'k' * 90_000}>{'<b/>' * 15_000}</{'k' * 90_000}></a>", "{}"),
        (json.dumps({"query": '\\"' * LONG}), "{}"),
        (json.dumps({"colour": "_secret_" * 50_000 + "\n."}), "{}"),
        ('{"model": "m"}', json.dumps({"usage": {"input_tokens": "9" * 5000}})),
    ],
    ids=["wide", "wide in text", "wide XML", "open quotes", "like a secret", "tokens"],
)
def test_a_body_is_recorded_within_the_caps(capped, body, answer):
    path = "/v1/responses" if "model" in body else "/pay"
    capped("bodies", lambda _: traffic.exchange("a.test", path, {}, body.encode(), answer.encode()))


@pytest.mark.parametrize(
    "value", [Decimal("1e999999999"), 10**5000, ITSELF], ids=["exponent", "digits", "itself"]
)
def test_a_parameter_is_recorded_within_the_caps(capped, value):
    text = "DELETE FROM t WHERE amount = ?; INSERT INTO t (amount) VALUES (?)"
    capped("sql", lambda _: traffic.execute("sqlite", text, [value, value]))


def test_many_open_savepoints_are_followed_within_the_caps(capped):
    capped("sql", lambda _: traffic.execute("sqlite", "SAVEPOINT s;" * 16_000, None))


def test_values_that_have_no_end_are_too_many_to_read():
    assert safe_fields({"order_id": "A-17", "items": ITSELF}) is None
    assert safe_fields({"order_id": "A-17", "items": [[], {}, None] * 5000}) == ("order_id=A-17",)


def test_a_models_events_of_the_wrong_type_cost_no_other_call():
    use = {"type": "mcp_tool_use", "id": [], "name": "pay"}
    events = [
        {"type": "content_block_start", "index": [0], "content_block": use},
        {"type": "content_block_delta", "index": [0], "delta": 1},
        {"type": "content_block_delta", "index": [0], "delta": {"partial_json": 1}},
        {"type": "content_block_stop", "index": [0]},
        {"item": {"type": "mcp_tool_result", "tool_use_id": {}}},
    ]
    answer = Answer("\n".join(map(json.dumps, events)).encode())
    assert [call.name for call in answer.calls] == ["pay"]
