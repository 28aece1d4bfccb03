"""Bringing an index up to date with its case's evidence.

Never call this in a process that writes the case's SQLite checkpoints: `twice_audit._worker` runs
it in another.
"""

import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path

from twice_audit._case import Case
from twice_audit._errors import AuditError
from twice_audit._index import rows, schema
from twice_audit._index.effects_stage import EffectsStage
from twice_audit._index.freshness import Freshness, is_fresh, snapshot_files, snapshot_stores
from twice_audit._index.progress import Progress, silent
from twice_audit._index.records_stage import RecordsStage
from twice_audit._index.settings_gaps import idle_settings
from twice_audit._index.staging import Staging
from twice_audit._index.summary import summarise
from twice_audit._index.threads_stage import ThreadsStage
from twice_audit._records.base import Gap
from twice_audit._records.findings import SEVERITIES, VERDICTS
from twice_audit._records.report import Totals
from twice_audit._rules.evidence_gap import about_departures, about_gap
from twice_audit._sources.checkpoints import Store, open_store
from twice_audit._wording import as_time

# How long to wait for another process that is refreshing the same index.
_PATIENCE_SECONDS = 3600


def refresh(case: Case, path: Path, progress: Progress = silent) -> None:
    """One transaction: readers see the old audit until the new one is whole, also after a kill."""
    with closing(_connect(path)) as db:
        db.execute("BEGIN IMMEDIATE")
        if not is_fresh(db, case):
            schema.start_afresh(db)
            _build(db, case, progress)
        db.execute("COMMIT")


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)
    try:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
    except sqlite3.DatabaseError:
        db.close()
        raise
    return db


def _build(db: sqlite3.Connection, case: Case, progress: Progress) -> None:
    # Taken before reading, so that evidence which arrives meanwhile shows as a change next time.
    files = snapshot_files(case)
    profiles = case.profiles()
    with ExitStack() as opened:
        stores = [opened.enter_context(open_store(location)) for location in case.checkpoints]
        records = RecordsStage(db, profiles)
        records.read(case.provider_logs, progress)
        staging = Staging(db, profiles)
        staging.read(case, progress)
        noted = () if case.checkpoints else tuple(staging.databases)
        stores += _open_noted(db, noted, opened)
        stored = snapshot_stores((*case.checkpoints, *noted))
        threads = ThreadsStage(db, staging, stores, case.settings, profiles)
        if not threads.run(progress):
            raise AuditError(
                "The evidence holds no thread. Run a graph with Twice instrumenting it, "
                "or name a database that has checkpoints with --checkpoints."
            )
    schema.add_indexes(db, schema.REQUEST_INDEXES)
    rows.put_findings(db, [about_gap(gap, ()) for gap in idle_settings(db, case.settings)])
    records.match(progress)
    now = as_time(case.pack.made) if case.pack else time.time_ns()
    effects = EffectsStage(db, records, profiles, now)
    effects.run(progress)
    rows.put_findings(db, about_departures(case.pack.departures if case.pack else ()))
    _give_verdicts(db)
    schema.add_indexes(db, schema.PAGE_INDEXES)
    rows.put_fact(db, "totals", _totals(db, threads, effects))
    rows.put_fact(db, "summary", summarise(db))
    rows.put_fact(db, "sources", [*staging.sources, *threads.sources, *records.sources])
    # A pack's clock stands still.
    valid_until = None if case.pack else effects.valid_until
    rows.put_fact(db, "freshness", Freshness(files, stored, noted, staging.missing, valid_until))


def _open_noted(db: sqlite3.Connection, paths: tuple[str, ...], opened: ExitStack) -> list[Store]:
    """The user did not name these, so one that cannot be read is a gap and no reason to stop."""
    stores = []
    for path in paths:
        try:
            stores.append(opened.enter_context(open_store(path)))
        except AuditError as error:
            gap = Gap(f"database:{path}", str(error), "")
            rows.put_findings(db, [about_gap(gap, ())])
    return stores


def _give_verdicts(db: sqlite3.Connection) -> None:
    """A verdict's number is that of the worst severity, except that `info` needs a gap."""
    db.execute(
        """UPDATE threads SET
            effects = (SELECT count(*) FROM effect_threads e WHERE e.thread = threads.thread),
            verdict = coalesce(
                (SELECT min(severity) FROM finding_threads t JOIN findings f ON f.id = t.finding
                 WHERE t.thread = threads.thread AND severity < :info),
                iif(gaps > 0, :inconclusive, :clean))""",
        {
            "info": SEVERITIES.index("info"),
            "inconclusive": VERDICTS.index("inconclusive"),
            "clean": VERDICTS.index("clean"),
        },
    )


def _totals(db: sqlite3.Connection, threads: ThreadsStage, effects: EffectsStage) -> Totals:
    def number(query: str) -> int:
        return int(db.execute(query).fetchone()[0])

    verdicts = dict(db.execute("SELECT verdict, count(*) FROM threads GROUP BY verdict"))
    severities = dict(db.execute("SELECT severity, count(*) FROM findings GROUP BY severity"))
    return Totals(
        threads=sum(verdicts.values()),
        checkpoints=number("SELECT sum(checkpoints) FROM threads"),
        spans=threads.spans,
        provider_records=number("SELECT count(*) FROM records WHERE status = 'done'"),
        effects=number("SELECT count(*) FROM effects"),
        excess=tuple(effects.excess[currency] for currency in sorted(effects.excess)),
        verdicts={name: verdicts.get(rank, 0) for rank, name in enumerate(VERDICTS)},
        severities={name: severities.get(rank, 0) for rank, name in enumerate(SEVERITIES)},
        case_gaps=number("SELECT count(*) FROM findings WHERE rule = 'evidence-gap'")
        - number("SELECT sum(gaps) FROM threads"),
    )
