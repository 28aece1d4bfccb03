"""Journal records that an audit has read, and that are gone, leave a gap."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import twice
from tests.bench import chain
from twice_audit import AuditError

STORED = Path(__file__).parents[2] / "stored" / "seen-1"


def run_app(bench, **orders):
    """One process, which pays an order in each thread. Returns its journal."""
    before = set((bench.folder / "journal").glob("*.jsonl"))
    for thread, order in orders.items():

        def pay(state, order=order, key=f"key-{thread}"):
            bench.pay(order, key)

        bench.invoke(chain(pay), {}, thread)
    twice.uninstrument()
    (journal,) = set((bench.folder / "journal").glob("*.jsonl")) - before
    bench.instrument()
    return journal


def verdicts(bench):
    with bench.index() as index:
        return {each.thread: each.verdict for each in index.threads()}


def losses(bench, thread):
    return [f for f in bench.audit(thread).findings("evidence-gap") if "an audit read" in f.what]


def cut(journal):
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:-1]))


@pytest.mark.parametrize("lose", [cut, Path.unlink, lambda path: path.write_text("")])
def test_neither_half_of_a_duplicate_becomes_clean(bench, lose):
    run_app(bench, a="order-1", other="order-2")
    journal = run_app(bench, b="order-1")
    assert verdicts(bench) == {"a": "incident", "b": "incident", "other": "clean"}
    content = journal.read_bytes()
    lose(journal)
    shutil.rmtree(bench.folder / "index")
    assert [len(losses(bench, thread)) for thread in ("a", "b", "other")] == [1, 1, 0]
    assert [thread for thread, verdict in verdicts(bench).items() if verdict == "clean"] == [
        "other"
    ]
    journal.write_bytes(content)
    assert not losses(bench, "a") + losses(bench, "b")


def test_a_cut_concerns_only_the_threads_that_lost_records(bench):
    journal = run_app(bench, a="order-1", b="order-2")
    verdicts(bench)
    cut(journal)
    assert verdicts(bench) == {"a": "clean", "b": "inconclusive"}


def test_a_journal_that_is_moved_and_gzipped_is_not_lost(bench):
    journal = run_app(bench, a="order-1")
    verdicts(bench)
    (old := journal.with_name("old")).mkdir()
    (old / "january.jsonl.gz").write_bytes(gzip.compress(journal.read_bytes()))
    journal.unlink()
    assert verdicts(bench) == {"a": "clean"}


def test_deleting_the_note_that_the_gap_names_accepts_the_loss(bench):
    run_app(bench, a="order-1")
    journal = run_app(bench, b="order-1")
    verdicts(bench)
    journal.unlink()
    (gap,) = losses(bench, "a")
    (bench.folder / next(word for word in gap.fix.split() if word.endswith(".json"))).unlink()
    assert verdicts(bench)["a"] == "clean"


def test_a_note_that_cannot_be_read_is_a_gap_and_a_later_one_is_refused(bench):
    run_app(bench, a="order-1")
    verdicts(bench)
    (note,) = (bench.folder / "seen").iterdir()
    note.write_text("{")
    with bench.index() as index:
        assert ["cannot be read" in gap.what for gap in index.case_gaps()] == [True]
    note.write_text(json.dumps({"format": 2}))
    with pytest.raises(AuditError, match="Upgrade Twice"):
        verdicts(bench)


def test_notes_in_format_1_are_read(bench):
    run_app(bench, kept="order-1")
    shutil.copytree(STORED, bench.folder / "seen")
    assert verdicts(bench) == {"kept": "inconclusive", "lost": "inconclusive"}
    assert "worker.jsonl is gone" in losses(bench, "lost")[0].what


def test_what_an_audit_writes_is_its_owners_alone(bench):
    run_app(bench, a="order-1")
    bench.folder.chmod(0o755)
    (bench.folder / "index").mkdir(0o755)
    with bench.index():
        made = [p for name in ("index", "seen") for p in (bench.folder / name).glob("*")]
        assert {path.stat().st_mode & 0o077 for p in made for path in (p, p.parent)} == {0}
