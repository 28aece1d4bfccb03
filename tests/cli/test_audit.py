"""`twice audit` as its users call it, and `twice_audit.audit` beside it."""

import csv
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from decimal import Decimal

import pytest

import twice_audit
from tests.bench import RETRY, chain, config
from tests.closing import command

HOSTILE = "=cmd|[bold]x\x1b[2J"


def twice(*args, cwd="."):
    with chdir(cwd):
        return command(*args)


def paying(bench, key=None):
    def pay(state):
        bench.pay(key=key)

    return chain(pay, retry_policy=RETRY)


@pytest.fixture
def incident(bench):
    bench.provider.fail("order-1", "lost-response")
    bench.invoke(paying(bench), {}, HOSTILE)
    bench.settings('[[provider_log]]\npath = "provider.csv"')
    return bench


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_json_is_the_contracts_and_the_same_each_time_and_in_python(incident):
    call = [sys.executable, "-m", "twice_cli", "audit", incident.folder, "--format", "json"]
    first, again = (subprocess.run(call, capture_output=True) for _ in range(2))
    assert (first.returncode, first.stdout) == (1, again.stdout)
    document = json.loads(first.stdout)
    assert document == twice_audit.audit(incident.folder).to_dict()
    assert document["format"] == 1
    assert document["totals"]["excess"] == {"USD": {"confirmed": "42.00", "possible": "0.00"}}
    (effect,) = document["effects"]
    assert (effect["requests"], effect["delivered"]) == (2, {"min": 2, "max": 2})
    by_rule = {finding["rule"]: finding for finding in document["findings"]}
    assert by_rule["duplicate-effect"]["effect"] == effect["id"]
    assert {p["type"] for p in by_rule["duplicate-effect"]["evidence"]} == {"span", "record"}
    assert (by_rule["node-reran"]["runs"], by_rule["node-reran"]["causes"]) == (2, ["retry"])


def test_dataframes(incident):
    audit = twice_audit.audit(incident.folder)
    assert audit.threads.verdict.tolist() == ["incident"]
    assert audit.effects.amount.tolist() == [Decimal("42.00")]
    assert audit.findings.query("severity == 'critical'").rule.tolist() == ["duplicate-effect"]
    history = twice_audit.audit(checkpoints=incident.database)
    assert history.effects.query("delivered_min > 1").empty


def test_python_may_audit_while_its_own_checkpointer_is_open(bench):
    with bench.graph(paying(bench, "k")) as graph:
        for thread in "ab":
            graph.invoke({}, config(thread))
            audit = twice_audit.audit(bench.folder)
    assert audit.threads.verdict.tolist() == ["clean", "clean"]


def test_users_text_stays_text(incident):
    text = twice("audit", incident.folder).out
    assert "paid twice: 42.00 USD too much" in text
    assert "=cmd|[bold]x\\x1b[2J" in text
    rows = csv.DictReader(io.StringIO(twice("audit", incident.folder, "--format", "csv").out))
    assert {row["threads"] for row in rows} == {f"'{HOSTILE}"}


@pytest.mark.parametrize(
    ("key", "flags", "status"),
    [
        ("k", [], 0),
        (None, [], 1),
        (None, ["--fail-on", "critical"], 0),
        ("k", ["--checkpoints", "checkpoints.sqlite"], 3),
        ("k", ["--spans", "journal", "--fail-on", "info"], 1),
        (None, ["--spans", "journal", "--fail-on", "never"], 0),
        ("k", ["--fail-on", "sometimes"], 2),
    ],
)
def test_exit_status(bench, key, flags, status):
    bench.invoke(paying(bench, key), {})
    case = [] if {"--spans", "--checkpoints"} & set(flags) else ["."]
    assert twice("audit", *case, *flags, cwd=bench.folder).status == status


def test_named_evidence_is_unchanged_and_gets_nothing_beside_it(incident):
    before = files(incident.folder)
    flags = "--checkpoints checkpoints.sqlite --spans journal --provider-log provider.csv"
    assert twice("audit", *flags.split(), cwd=incident.folder).status == 1
    assert files(incident.folder) == before


def test_the_index_follows_new_evidence_and_survives_damage(bench):
    for count, thread in enumerate("ab", 1):
        bench.invoke(paying(bench, "k"), {}, thread)
        assert twice_audit.audit(bench.folder).totals["threads"] == count
    (bench.folder / "index" / "index.sqlite").write_text("damaged " * 1000)
    assert twice_audit.audit(bench.folder).totals["threads"] == 2


@pytest.mark.parametrize(
    "call",
    [
        "",
        "nowhere",
        "text",
        "hollow",
        "--checkpoints nowhere",
        "--checkpoints empty",
        "--checkpoints text",
        "--checkpoints other.sqlite",
        "--checkpoints hollow",
        "--spans empty",
        "--spans other.sqlite",
        "--spans hollow",
        "--provider-log text",
        "--checkpoints mysql://user:hunter2@localhost/db",
    ],
)
def test_bad_input_is_one_line_and_creates_nothing(tmp_path, call):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("hello\n")
    (tmp_path / "hollow" / "journal").mkdir(parents=True)
    with closing(sqlite3.connect(tmp_path / "other.sqlite")) as db:
        db.execute("CREATE TABLE checkpoints (runner, mile)")
    before = sorted(tmp_path.rglob("*"))
    done = twice("audit", *call.split(), cwd=tmp_path)
    assert (done.status, done.out, len(done.err.splitlines())) == (2, "", 1)
    assert "hunter2" not in done.err
    assert sorted(tmp_path.rglob("*")) == before


def test_the_lab_prints_twenty_rows():
    rows = json.loads(twice("lab", "--format", "json").out)
    paid_twice = [(row["fault"], row["guards"]) for row in rows if row["refunds"] == 2]
    assert (len(rows), paid_twice) == (20, [("lost-retry", False), ("paid-crash", False)] * 2)
