"""`twice prune`: a smaller journal, and an audit that still tells the truth."""

import gzip
import shutil
import stat
from contextlib import suppress

import pytest
from langgraph.types import interrupt

import twice
from tests.audit.prune.cases import LATER, alarms, contents, journal_text, prune, verdicts, verifies
from tests.bench import chain, die, in_child
from tests.closing import LOG, audited, command, finding, mark, refund, succeeds
from twice_audit._sources.spans import compacted
from twice_samples.client import RequestRefused


def journal(case):
    (only,) = (case / "journal").glob("2*.jsonl")
    return only


def afresh(case):
    for folder in ("index", "seen"):
        shutil.rmtree(case / folder, ignore_errors=True)


def test_compacting_changes_no_line_no_audit_and_no_review(case):
    mark(case, finding(case)["id"], "confirmed")
    before, lines = audited(case), journal_text(case)
    assert "compact 1 file" in prune(case)
    assert (audited(case), journal_text(case)) == (before, lines)
    assert stat.S_IMODE(journal(case).stat().st_mode) == 0o600
    assert "nothing to do" in prune(case)
    afresh(case)
    assert audited(case) == before
    verifies(case)
    verifies(case, "--thread=lost")


def test_a_thread_takes_under_2000_bytes_even_in_a_file_of_its_own(bench):
    refund(bench, "0b5e7c1e-6f0a-4d0e-9b57-1f2f1f7c9a11", "order-1", key="refund:order-1")
    twice.uninstrument()
    prune(bench.folder)
    assert sum(map(len, contents(bench.folder / "journal").values())) < 2000


@pytest.mark.parametrize("flags", [("prune",), ("prune", LATER), ("forget", "lost", "--case")])
@pytest.mark.parametrize("is_audited", [False, True])
def test_without_yes_no_byte_changes(case, flags, is_audited):
    if is_audited:
        audited(case)
    before = contents(case)
    assert "Add --yes" in succeeds(*flags, case).said
    assert contents(case) == before


def test_old_threads_go_and_leave_no_gap_and_no_orphan(bench, case):
    def gate(state):
        interrupt("Pay?")

    bench.instrument()
    bench.invoke(chain(gate), {}, "waiting")
    twice.uninstrument()
    before = alarms(case)
    assert "nothing to do" not in prune(case, "--before=2001-01-01")
    assert len(verdicts(case)) == 4
    said = prune(case, LATER)
    assert "drop 2 threads" in said
    assert "open finding" in said
    assert "still wait" in said
    for _ in range(2):
        assert set(verdicts(case)) == {"lost", "waiting"}
        assert alarms(case) == before
        assert audited(case)["provider_logs"][0]["unmatched"]["rows"] == 0
        afresh(case)
    assert journal_text(case).count(b'"alice-7"') == 1, "only the record names it"
    verifies(case)
    verifies(case, "--thread=lost")


def test_a_closed_finding_lets_its_thread_go_and_a_case_may_be_emptied(case):
    for each in audited(case)["findings"]:
        if each["severity"] != "info":
            mark(case, each["id"], "written-off")
    prune(case, LATER)
    assert (verdicts(case), alarms(case)) == ({}, [])
    assert [file.name[:8] for file in (case / "journal").iterdir()] == ["removed-"]
    assert command("audit", case).status == 0


@pytest.mark.parametrize("way", ["declared", "keyed", "inferred"])
def test_a_late_duplicate_of_a_pruned_thread_is_found(bench, way):
    def pay(state):
        if way == "declared":
            bench.pay(state["item"])
        elif way == "keyed":
            with suppress(RequestRefused):
                bench.send(state["item"], key="one-key-for-all")
        else:
            bench.send(state["item"])

    bench.invoke(chain(pay), {"item": "order-1001"}, "old")
    twice.uninstrument()
    case = bench.folder
    if way != "keyed":
        for each in audited(case)["findings"]:
            mark(case, each["id"], "benign")
    prune(case, LATER)
    assert verdicts(case) == {}
    bench.instrument()
    bench.invoke(chain(pay), {"item": "order-2002" if way == "keyed" else "order-1001"}, "new")
    twice.uninstrument()
    rule = "key-collision" if way == "keyed" else "duplicate-effect"
    assert (rule, "new") in alarms(case)
    succeeds("show", "new", "--case", case)
    verifies(case, "--thread=new")


def test_a_duplicate_that_a_later_export_shows_is_found(bench, case):
    prune(case, LATER)
    bench.send("order-3")
    assert finding(case, subject="order-3")["threads"] == []
    assert "order-3" in command("audit", case).said


def test_an_orphan_among_pruned_threads_stays_one(bench):
    bench.settings(LOG)
    refund(bench, "one", "order-1", key="1")
    twice.uninstrument()
    bench.send("order-by-hand")
    bench.instrument()
    refund(bench, "two", "order-2", key="2")
    twice.uninstrument()
    prune(bench.folder, LATER)
    assert alarms(bench.folder) == [("orphan-record",)]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_pruned_thread_that_goes_on_is_audited_from_there(bench, durability):
    def note(state):
        return {"lap": state.get("lap", 0) + 1}

    def turn():
        bench.invoke(chain(note), {}, "chat", durability=durability)

    turn()
    prune(bench.folder, LATER)
    assert verdicts(bench.folder) == {}
    turn()
    assert verdicts(bench.folder) == {"chat": "clean"}
    twice.uninstrument()
    prune(bench.folder, LATER)
    assert verdicts(bench.folder) == {}
    turn()
    assert verdicts(bench.folder) == {"chat": "inconclusive"}


def test_a_journal_that_arrives_after_its_thread_was_pruned_is_read(bench, tmp_path):
    def pay(state):
        bench.pay(key=None if state["item"] == "dies" else "k")
        if (tmp_path / "die").exists():
            die()

    (tmp_path / "die").touch()
    in_child(lambda: bench.invoke(chain(pay), {"item": "dies"}, durability="sync"))
    (tmp_path / "die").unlink()
    late = shutil.move(journal(bench.folder), tmp_path)
    bench.invoke(chain(pay), None)
    twice.uninstrument()
    for each in audited(bench.folder)["findings"]:
        mark(bench.folder, each["id"], "benign")
    prune(bench.folder, LATER)
    shutil.move(late, bench.folder / "journal")
    assert ("duplicate-effect", "t") in alarms(bench.folder)


@pytest.mark.parametrize("what", ["first block", "middle block", "last block", "byte", "record"])
def test_a_deletion_by_hand_shows_even_with_no_memory_of_audits(case, monkeypatch, what):
    monkeypatch.setattr(compacted, "_BLOCK_BYTES", 4000)
    prune(case, LATER)
    afresh(case)
    lines = journal(case).read_bytes().splitlines(keepends=True)
    if what == "record":
        next((case / "journal").glob("removed-*")).unlink()
    elif what == "byte":
        lines[1] = lines[1][:-40] + lines[1][-36:]
    else:
        del lines[{"first block": 0, "middle block": 2, "last block": -1}[what]]
    journal(case).write_bytes(b"".join(lines))
    gaps = [f["message"] for f in audited(case)["findings"] if f["rule"] == "evidence-gap"]
    assert any("cannot be read" in gap or "is missing" in gap for gap in gaps)


def test_a_compacted_file_that_is_deleted_shows(case):
    prune(case, LATER)
    journal(case).unlink()
    assert ("evidence-gap", "lost") in alarms(case)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(b"order-3", b"order-4", 1),
        lambda text: text[:-200],
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text + b"\n\nnot a line\n",
        gzip.compress,
    ],
)
def test_a_damaged_or_resaved_file_reads_as_it_did(case, edit):
    journal(case).write_bytes(edit(journal(case).read_bytes()))
    before = audited(case)
    prune(case)
    assert audited(case) == before
    alarmed = alarms(case)
    prune(case, LATER)
    assert alarms(case) == alarmed
    assert "alice-7" not in verdicts(case)


def test_lines_that_shrink_too_well_are_still_read():
    lines = [b" " * 2**21 + b"\n", b"\n"]
    assert list(compacted.expanded(compacted.blocks(lines))) == lines


def test_an_unclear_date_and_a_pack_are_refused(case):
    assert "2026-03-31" in command("prune", case, "--before=03/04/2026").said
    ran = command("prune", verifies(case), "--yes")
    assert ran.status == 2
    assert "cannot be changed" in ran.said
