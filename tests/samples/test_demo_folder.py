"""The demo replaces what it made, and nothing else."""

import csv
import shutil

import pytest

import twice
from twice_audit import AuditError, audit
from twice_samples.demo import record_demo


@pytest.fixture
def cases(demo_cases, tmp_path):
    return shutil.copytree(demo_cases, tmp_path / "cases")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def paid(case):
    with (case / "provider.csv").open() as file:
        return [row | {"created": None} for row in csv.DictReader(file)]


def test_a_second_demo_gives_the_same_cases_and_keeps_notes(cases, demo_cases):
    notes = cases / "guarded" / "notes.txt"
    notes.write_text("mine")
    (corrections := cases / "undeclared" / "twice.toml").write_text("# Mine.")
    first = audit(cases / "unguarded").totals
    said = []
    recorded = record_demo(cases, said.append)

    names = ("unguarded", "guarded", "state", "controls", "undeclared", "quarter")
    assert recorded == [cases / name for name in names]
    assert len(said) == 6
    assert corrections.read_text() == "# Mine."
    assert notes.read_text() == "mine"
    assert [len(list(case.glob("journal/*"))) for case in recorded] == [1] * 5 + [0]
    for name in ("unguarded", "guarded"):
        assert paid(cases / name) == paid(demo_cases / name)
    assert audit(cases / "unguarded").totals == first

    before = contents(cases)
    with twice.effect("refund", "after-the-demo"):
        pass
    assert contents(cases) == before, "instrumentation was left on"


@pytest.mark.parametrize(
    "name",
    [
        "guarded/twice.toml",
        "guarded/checkpoints.sqlite-wal",
        "state/journal/mine.jsonl",
        "state/provider.csv",
        "state/.twice-demo.json",
    ],
)
def test_changed_evidence_stops_the_demo_before_it_touches_anything(cases, name):
    (cases / name).write_text("mine")
    before = contents(cases)
    with pytest.raises(AuditError, match=r"\A.*Move it away.*\Z"):
        record_demo(cases, print)
    assert contents(cases) == before


@pytest.mark.parametrize("name", ["cases/state/notes.txt", "cases/guarded", "cases"])
def test_someone_elses_file_in_the_way_is_left_alone(tmp_path, name):
    mine = tmp_path / name
    mine.parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(AuditError, match=r"\A.*folder.*\Z"):
        record_demo(tmp_path / "cases", print)
    assert contents(tmp_path) == {mine: b"mine"}
