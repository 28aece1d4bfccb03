"""Taking a forgotten thread's keys out of the ledgers in its case. A pruned thread's stay."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from twice_audit._index.removal import scrub
from twice_audit._prune.job import Job
from twice_audit._sources.removals import digest
from twice_audit.model.wording import counted

_SQLITE = b"SQLite format 3\0"
_SCHEMA_BYTES = 2**16


def erase(job: Job) -> None:
    if not (job.forgotten and (digests := job.forgotten.ledger_keys)):
        return
    for path in _ledgers(job.folder):
        try:
            keys = _erase_keys(path, digests, job.is_real)
        except sqlite3.Error as error:
            job.could_not(f"The ledger {path}: {error}. Run this again.")
            continue
        if keys:
            job.report.steps.append(f"erase {counted(keys, 'key')} from the ledger {path.name}")
            job.report.consequences.append(
                "The ledger will run those keys' actions again if asked."
            )
    job.report.left.append(
        "Its keys in a ledger that is outside the case, or shares a database with other tables."
    )


def _erase_keys(path: Path, digests: frozenset[str], is_real: bool) -> int:
    with closing(sqlite3.connect(path, 60)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        if any(not name.startswith("twice_") for (name,) in tables):
            return 0
        keys = [
            key for key in db.execute("SELECT key FROM twice_ledger") if digest(*key) in digests
        ]
        if is_real:
            with db:
                db.executemany("DELETE FROM twice_ledger WHERE key = ?", keys)
    if is_real:
        scrub(path)
    return len(keys)


def _ledgers(folder: Path) -> Iterator[Path]:
    """By their bytes, so that no database of the app's is opened."""
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.relative_to(folder).parts[0] not in ("index", "seen"):
            with path.open("rb") as file:
                opening = file.read(_SCHEMA_BYTES)
            is_ledger = opening.startswith(_SQLITE) and b"CREATE TABLE twice_ledger" in opening
            if is_ledger and b"CREATE TABLE checkpoints" not in opening:
                yield path
