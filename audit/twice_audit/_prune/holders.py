"""All that holds something of a thread, besides the journal and the index."""

import re
import sqlite3
from collections.abc import Iterator, Sequence, Set
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from twice_audit._claims import ledger_in
from twice_audit._index.removal import scrub
from twice_audit._opening import open_index
from twice_audit._prune.job import Job
from twice_audit._reviews import store
from twice_audit._sources.removals import NAMELESS, digest
from twice_audit.model.errors import AuditError
from twice_audit.model.reviews import CaseSignOff, Entry, SignOff
from twice_audit.model.wording import counted
from twice_audit.news.concerns import Gravity, gravity_of
from twice_audit.news.memory import FOLDER, Memory

_ERASED = "(The reason was erased with a forgotten thread.)"
_SQLITE = b"SQLite format 3\0"
_SCHEMA_BYTES = 2**16


def erase_reviews(job: Job) -> None:
    """Those of a pruned thread stay."""
    if not job.forgotten:
        return
    findings = job.forgotten.findings
    mention = re.compile(rf"(?<![\w-]){re.escape(job.thread)}(?![\w-])")
    entries = store.read_entries(job.case.folder)
    left = list(_without(entries, findings, mention))
    if changed := sum(entry not in left for entry in entries):
        job.report.steps.append(
            f"erase or cut {counted(changed, 'entry', 'entries')} of the reviews"
        )
    if job.is_real and entries:
        store.rewrite(str(job.folder), lambda latest: _without(latest, findings, mention))


def _without(
    entries: Sequence[Entry], findings: Set[str], mention: re.Pattern[str]
) -> Iterator[Entry]:
    kept = set()
    for entry in entries:
        if isinstance(entry, CaseSignOff):
            yield entry
        elif isinstance(entry, SignOff):
            if entry.review in kept:
                yield entry
        elif covers := tuple(each for each in entry.covers if each.finding not in findings):
            kept.add(entry.id)
            why = mention.sub(NAMELESS, entry.why) if covers == entry.covers else _ERASED
            yield replace(entry, covers=covers, why=why)


def erase_ledgers(job: Job) -> None:
    """The ledgers in its case. A pruned thread's keys stay."""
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


def erase_claims(job: Job) -> None:
    """The guard's, with their answers."""
    if not (threads := [job.thread] if job.thread else list(job.gone)):
        return
    try:
        with ledger_in(job.case) as claims:
            count = claims.erase(threads, is_real=job.is_real)
    except AuditError as error:
        job.could_not(f"{error}. Run this again.")
        return
    if count:
        job.report.steps.append(f"erase {counted(count, 'claim')} of the guard's, and any answers")
        job.report.consequences.append("The guard would let a re-run send those requests again.")


def erase_alerts(job: Job) -> None:
    """What the watcher remembers. A pruned thread stays in it."""
    memories = [Memory(path) for path in sorted((job.folder / FOLDER).glob("*.jsonl"))]
    if not (job.forgotten and memories):
        return
    thread = job.forgotten.thread
    sent: set[str] = set()
    for memory in memories:
        with memory.path.open("rb") as file:
            memory.read(file)
        sent.update(id for id, told in memory.told.items() if thread in told.threads)
    if sent:
        job.report.steps.append(f"erase {counted(len(sent), 'finding')} from the watcher's memory")
    job.report.left.append("The alerts that were sent about it.")
    if not job.is_real:
        return
    with open_index(job.case) as index:

        def gravity_now(id: str) -> Gravity | None:
            finding = index.finding(id)
            return gravity_of(finding, index) if finding else None

        for memory in memories:
            memory.forget(thread, gravity_now)
