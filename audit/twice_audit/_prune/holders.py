"""All that holds something of a thread, besides the journal and the index."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from msgspec.structs import replace

from twice.formats.claim_tables import Claims
from twice.formats.claims import LedgerUnavailable
from twice.formats.databases import SERVER_SCHEMES
from twice.formats.ledgers import LEDGER_VARIABLE
from twice_audit._claims import is_a_ledger, ledger_in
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
    """Those in its case, and a server's that is named. A pruned thread's keys stay."""
    if not (job.forgotten and (digests := job.forgotten.ledger_keys)):
        return
    ledgers = {str(path): path.name for path in _ledgers(job.folder)}
    if (url := os.getenv(LEDGER_VARIABLE, "")).startswith(SERVER_SCHEMES):
        ledgers[url] = str(Claims(url))
    for location, name in ledgers.items():
        try:
            keys = _erase_keys(location, digests, job.is_real)
        except (sqlite3.Error, LedgerUnavailable) as error:
            job.could_not(f"The ledger {name}: {error}. Run this again.")
            continue
        if keys:
            job.report.steps.append(f"erase {counted(keys, 'key')} from the ledger {name}")
            job.report.consequences.append(
                "The ledger will run those keys' actions again if asked."
            )
    job.report.left.append(
        "Its keys in a SQLite ledger that is outside the case or shares its file with other "
        f"tables, or on a server that {LEDGER_VARIABLE} does not name."
    )


def _erase_keys(location: str, digests: frozenset[str], is_real: bool) -> int:
    is_a_file = not location.startswith(SERVER_SCHEMES)
    with Claims(location).as_it_is() as db:
        if is_a_file:
            tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            if any(not name.startswith("twice_") for (name,) in tables):
                return 0
        if not db.has("twice_ledger"):
            return 0
        keys = [
            key for (key,) in db.execute("SELECT key FROM twice_ledger") if digest(key) in digests
        ]
        for key in keys if is_real else ():
            db.execute("DELETE FROM twice_ledger WHERE key = ?", key)
    if is_real and is_a_file:
        scrub(Path(location))
    return len(keys)


def _ledgers(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_kept = path.is_file() and path.relative_to(folder).parts[0] not in ("index", "seen")
        if is_kept and is_a_ledger(path, "twice_ledger") and not is_a_ledger(path, "checkpoints"):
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
