"""`twice audit --baseline` and `--format junit`."""

import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

import twice
from tests.bench import chain
from twice_audit import AuditError
from twice_audit.actions import AUDIT
from twice_cli.commands import app

RELEASED = Path(__file__).parents[1] / "stored/format-1/pack.zip"


def audit(*args):
    return CliRunner().invoke(app, ["audit", *map(str, args)], catch_exceptions=False)


def outcomes(result):
    cases = ElementTree.fromstring(result.stdout_bytes).iter("testcase")
    return {(case.get("classname"), *(child.tag for child in case)) for case in cases}


def pay(bench, thread, subject="order-1", key=None):
    def execute(state):
        bench.pay(subject, key)

    bench.invoke(chain(execute), {}, thread)


def test_only_what_is_new_or_worse_than_the_baseline_fails(bench, tmp_path):
    pay(bench, "a"), pay(bench, "b")
    path = tmp_path / "baseline.json"
    against = bench.folder, "--baseline", path, "--fail-on=critical"
    # As Windows PowerShell saves it.
    path.write_text(audit(bench.folder, "--format=json").stdout, "utf-16")
    pay(bench, "rightful", "order-2", "refund:order-2")
    same = audit(*against, "--format=junit")
    assert same.exit_code == 0
    assert outcomes(same) >= {("duplicate-effect", "skipped"), ("threads",)}

    pay(bench, "c")
    worse = audit(*against)
    assert worse.exit_code == 1
    assert "84.00 USD" in worse.stdout.split("worse than in the baseline")[1]

    path.write_text(audit(bench.folder, "--format=json").stdout)
    assert audit(*against).exit_code == 0
    pay(bench, "d", "order-3"), pay(bench, "e", "order-3")
    new = audit(*against, "--format=junit")
    assert new.exit_code == 1
    (failure,) = ElementTree.fromstring(new.stdout_bytes).iter("failure")
    assert "order-3" in failure.get("message")


def test_neither_a_correction_nor_pruning_is_news(bench, tmp_path):
    def command(*words):
        assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0

    def correct(amount):
        reason = "--by=Ana", "--why=Postage", f"--case={bench.folder}"
        command("review", "correct", duplicate["id"], "--amount", amount, *reason)

    def baseline(name, *period):
        (tmp_path / name).write_text(audit(bench.folder, "--format=json", *period).stdout)
        return json.loads((tmp_path / name).read_text())["findings"][0]

    def statuses():
        paths = tmp_path.glob("*.json")
        return {audit(bench.folder, "--baseline", path).exit_code for path in paths}

    pay(bench, "a"), pay(bench, "b")
    duplicate = baseline("found.json")
    correct("30.00")
    lowered = baseline("lowered.json", "--from=2020-01-01")
    assert lowered["excess"]["USD"]["confirmed"] == "30.00"
    assert lowered["review"]["correction"]["found"] == {"excess": duplicate["excess"], "owed": {}}
    assert statuses() == {0}
    correct("84.00"), baseline("raised.json")
    assert statuses() == {0}
    # As in CI, which may not have the reviews.
    (bench.folder / "reviews.jsonl").unlink()
    twice.uninstrument()
    command("prune", bench.folder, "--before=2100-01-01", "--yes")
    assert statuses() == {0}
    bench.instrument()
    pay(bench, "c")
    assert statuses() == {1}


def test_a_gap_is_an_error_until_the_baseline_has_it(bench, tmp_path):
    bench.invoke(chain(lambda state: None), {})
    history, path = ("--checkpoints", bench.database, "--format=junit"), tmp_path / "b.json"
    first = audit(*history)
    assert (first.exit_code, outcomes(first)) == (3, {("evidence-gap", "error")})
    path.write_text(audit(*history, "--format=json").stdout)
    assert audit(*history, "--baseline", path).exit_code == 0


def test_the_first_releases_json_is_a_baseline(tmp_path):
    with zipfile.ZipFile(RELEASED) as pack:
        document = json.loads(pack.read(AUDIT))
    path = tmp_path / "b.json"
    path.write_text(json.dumps(document))
    assert audit(RELEASED).exit_code == 1
    assert audit(RELEASED, "--baseline", path).exit_code == 0
    for effect in document["effects"]:
        effect["excess"] = {}
    path.write_text(json.dumps(document))
    assert audit(RELEASED, "--baseline", path).exit_code == 1


@pytest.mark.parametrize("text", [None, "", "[]", "id,rule", '{"format": 2, "findings": []}'])
def test_a_file_that_is_no_baseline_is_refused(tmp_path, text):
    if text is not None:
        (tmp_path / "b.json").write_text(text)
    with pytest.raises(AuditError, match=r"The baseline .*--format json"):
        audit(RELEASED, "--baseline", tmp_path / "b.json")
