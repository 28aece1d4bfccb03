"""`twice audit --baseline` and `--format junit`."""

import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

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
