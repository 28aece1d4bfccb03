"""Files that people send, in cases that they name."""

import gzip
import sqlite3
import stat
from contextlib import closing

import pytest

from twice_audit.cases import find_case, open_case
from twice_audit.model.errors import AuditError
from twice_audit.set_up.files import Upload, add_files, files_of, remove_file
from twice_audit.set_up.kept_cases import case_name, delete_case, kept_cases, make_case

LOG = b"id,created,kind,subject,amount,currency\nre_x,2030-01-01T00:00Z,refund,return-99,42,USD\n"
DATABASE = b"SQLite format 3\0"


@pytest.fixture
def folder(tmp_path):
    make_case(tmp_path / "home", "Q1")
    return tmp_path / "home" / "1-q1"


def add(folder, files):
    return add_files(folder, [Upload(*each) for each in files.items()])


def listing(folder):
    return {f.name: (f.kind, [p.read_bytes() for p in f.side_files]) for f in files_of(folder)}


def test_a_name_is_text_and_never_a_path(tmp_path):
    home, names = tmp_path / "home", ["../../up", "/etc/x", "..", "CON", '四半期 "1"\\', "é" * 80]
    for name in names:
        make_case(home, case_name(name))
    assert [case.name for case in kept_cases(home)] == names
    assert list(tmp_path.iterdir()) == [home]
    folders = {each.name for each in home.iterdir() if each.is_dir()}
    assert folders == {"1-up", "2-etc-x", "3", "4-con", "5-1", "6"}
    assert case_name(" a\n\tb\u202e ") == "a b"
    for unfit in ("", " \0 ", "x" * 81):
        with pytest.raises(AuditError, match="name"):
            case_name(unfit)


def test_files_stay_inside_their_case_and_are_private(folder):
    names = ["../../x.csv", "/etc/passwd", "..", "~", "host=db", "𠀀" * 300, "a\0b\n.csv"]
    outcomes = add(folder, {name: LOG + name.encode() for name in names})
    assert set(outcomes.values()) == {None}
    assert [file.path.parent for file in files_of(folder)] == [folder / "uploads"] * len(names)
    made = [folder.parent, folder, *folder.rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o700, 0o600}


def test_a_file_is_known_by_its_content(folder, own_case):
    (journal,) = (own_case / "journal").iterdir()
    spans = journal.read_bytes()
    add(
        folder,
        {"a.csv": DATABASE, "b.db": spans, "c": gzip.compress(spans), "d.jsonl": b'{"id":1}'},
    )
    kinds = {name: kind for name, (kind, _) in listing(folder).items()}
    assert kinds == {
        "a.csv": "checkpoints",
        "b.db": "spans",
        "c": "spans",
        "d.jsonl": "provider_log",
    }


def test_the_same_bytes_are_taken_once_and_the_same_name_overwrites_nothing(folder):
    add(folder, {"log.csv": LOG})
    assert add(folder, {"copy.csv": LOG, "log.csv": LOG * 2, "none.csv": b""}) == {
        "copy.csv": "The case has it already, as log.csv.",
        "log.csv": None,
        "none.csv": "It is empty.",
    }
    held = {file.name: file.path.read_bytes() for file in files_of(folder)}
    assert held == {"log.csv": LOG, "log (2).csv": LOG * 2}


def test_a_wal_file_goes_with_its_own_database_at_once_or_later(folder):
    assert "together with c.db" in add(folder, {"c.db-wal": b"early"})["c.db-wal"]
    add(folder, {"c.db-wal": b"one", "c.db-shm": b"unused", "c.db": DATABASE + b"1"})
    add(folder, {"c.db": DATABASE + b"2"})
    add(folder, {"c.db-wal (1)": b"two"})
    assert "has another -wal" in add(folder, {"c.db-wal": b"three"})["c.db-wal"]
    assert listing(folder) == {
        "c.db": ("checkpoints", [b"one"]),
        "c (2).db": ("checkpoints", [b"two"]),
    }
    for file in files_of(folder):
        with pytest.raises(AuditError, match="no files"):
            delete_case(folder)
        remove_file(file)
    assert list((folder / "uploads").iterdir()) == []
    delete_case(folder)
    assert kept_cases(folder.parent) == []


def test_steps_that_only_the_wal_holds_are_audited_and_a_removed_journal_is_no_loss(
    folder, own_case
):
    (journal,) = (own_case / "journal").iterdir()
    with closing(sqlite3.connect(own_case / "checkpoints.sqlite")) as db:
        for table in ("checkpoints", "writes"):
            db.execute(f"UPDATE {table} SET thread_id = 'moved' WHERE thread_id = 'refund-17'")
        db.commit()
        parts = {
            f"../![x](y) ?#.db{suffix}": (own_case / f"checkpoints.sqlite{suffix}").read_bytes()
            for suffix in ("", "-wal")
        }
    add(folder, {**parts, "spans.jsonl": journal.read_bytes()})
    with open_case(find_case(folder)) as index:
        assert (index.case.name, index.totals().threads) == ("Q1", 37)
    remove_file(files_of(folder)[1])
    with open_case(find_case(folder)) as index:
        assert (index.totals().threads, index.case_gaps()) == (36, [])


def test_a_log_joins_a_recorded_case_whose_own_files_cannot_be_removed(own_case, tmp_path):
    copy = make_case(tmp_path / "home", "Copy", find_case(own_case)).folder
    before = (own_case / "twice.toml").read_text()
    add(own_case, {"late.csv": LOG})
    for folder, overpaid in ((own_case, 84), (copy, 42)):
        with open_case(find_case(folder)) as index:
            assert {part.currency: part.confirmed for part in index.totals().excess}[
                "USD"
            ] == overpaid
    *own, late = files_of(own_case)
    for file in own:
        with pytest.raises(AuditError, match="uploaded"):
            remove_file(file)
    remove_file(late)
    assert (own_case / "twice.toml").read_text().strip() == before.strip()
