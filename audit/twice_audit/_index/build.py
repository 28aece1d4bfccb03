"""Bringing an index up to date with its case's evidence.

Never call this in a process that writes the case's SQLite checkpoints: `twice_audit._worker` runs
it in another.
"""

import os
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec

from twice_audit._case import Case
from twice_audit._index import homes, rows, schema, staleness
from twice_audit._index.crew import Crew, local_crew
from twice_audit._index.effects_stage import EffectsStage, note_lapses
from twice_audit._index.freshness import Revision, basis_of, digest_of
from twice_audit._index.logs_stage import read_logs
from twice_audit._index.records_stage import RecordsStage
from twice_audit._index.settings_gaps import idle_settings
from twice_audit._index.staging import Staging
from twice_audit._index.summary import summarise
from twice_audit._index.threads_stage import audit_threads
from twice_audit._index.totals import give_verdicts, totals
from twice_audit._rules.evidence_gap import about_departures, about_gap
from twice_audit._sources.checkpoints import Store, open_store
from twice_audit.model.base import Gap
from twice_audit.model.errors import AuditError
from twice_audit.model.progress import Progress, silent
from twice_audit.model.wording import as_time

# How long to wait for another process that is refreshing the same index.
_PATIENCE_SECONDS = 3600
_CACHE_KIB = 96 * 1024
_LARGE_BYTES = 32 * 2**20


def refresh(
    case: Case, path: Path, progress: Progress = silent, cluster: str | None = None
) -> None:
    """One transaction: readers see the old audit until the new one is whole, also after a kill."""
    with ExitStack() as opened:
        db = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)
        opened.enter_context(closing(db))
        for setting in ("page_size = 16384", "synchronous = NORMAL", f"cache_size = -{_CACHE_KIB}"):
            db.execute(f"PRAGMA {setting}")
        if cluster is None:
            crew = opened.enter_context(local_crew())
        else:
            from twice_audit._index.cluster import cluster_crew

            crew = opened.enter_context(cluster_crew(cluster))
        db.execute("BEGIN IMMEDIATE")
        if _prepare(db, case):
            sizes = map(os.path.getsize, filter(os.path.isfile, case.checkpoints))
            crew.enlist(if_large=sum(sizes) > _LARGE_BYTES)
        _update(db, case, crew, opened, progress)
        db.execute("COMMIT")
        # Only now: nobody reads an index before its first audit, which a log would write twice.
        # If another audit holds the lock, that one will.
        with suppress(sqlite3.OperationalError):
            db.execute("PRAGMA journal_mode = WAL")


def _prepare(db: sqlite3.Connection, case: Case) -> bool:
    """Returns whether the index starts from nothing."""
    basis, known = basis_of(case), None
    with suppress(sqlite3.OperationalError, msgspec.MsgspecError):
        known = rows.get_fact(db, "basis", str, "")
    if known != basis:
        schema.start_afresh(db)
        rows.put_fact(db, "basis", basis)
    staleness.begin(db, is_new=known != basis)
    return known != basis


def _update(
    db: sqlite3.Connection, case: Case, crew: Crew, opened: ExitStack, progress: Progress
) -> None:
    profiles = case.profiles()
    now = as_time(case.pack.made) if case.pack else time.time_ns()
    # Databases and logs come first, so that one which cannot be used is refused at once.
    stores = {place: opened.enter_context(open_store(place)) for place in case.checkpoints}
    logs = read_logs(db, case.provider_logs, profiles, progress)
    staging = Staging(db, profiles, crew)
    staging.read(case, progress)
    noted = () if case.checkpoints else tuple(staging.databases)
    gaps = _open_noted(noted, stores, opened)
    homes.find_changes(db, list(stores.values()))
    note_lapses(db, now)

    locations = [store.location for store in stores.values()]
    inputs = digest_of(logs.stamps, staging.sources, gaps, locations)
    is_stale = rows.count(db, "stale_threads") or rows.count(db, "stale_effects")
    if not is_stale and inputs == rows.get_fact(db, "inputs", str, ""):
        return

    audit_threads(db, case, staging, stores, crew, progress)
    if not rows.count(db, "threads"):
        raise AuditError(
            "The evidence holds no thread. Run a graph with Twice instrumenting it, "
            "or name a database that has checkpoints with --checkpoints."
        )
    schema.add_indexes(db, schema.REQUEST_INDEXES)
    staleness.spread(db)
    staleness.forget_case_findings(db)
    gaps += idle_settings(db, case.settings)
    rows.put_case_findings(db, [about_gap(gap, ()) for gap in gaps])
    rows.put_case_findings(db, about_departures(case.pack.departures if case.pack else ()))
    records = RecordsStage(db, case.provider_logs, logs.intakes)
    records.match(progress)
    EffectsStage(db, records.coverage, now).run(crew, progress)

    progress("Summing up", 0, None)
    give_verdicts(db)
    schema.add_indexes(db, schema.PAGE_INDEXES)
    saved = homes.sources(db, list(stores.values()))
    rows.put_fact(db, "totals", totals(db))
    rows.put_fact(db, "summary", summarise(db))
    rows.put_fact(db, "sources", [*staging.sources, *saved, *records.sources])
    rows.put_fact(db, "inputs", inputs)
    rows.put_fact(db, "revision", Revision(os.urandom(8), noted))


def _open_noted(paths: tuple[str, ...], stores: dict[str, Store], opened: ExitStack) -> list[Gap]:
    """The user did not name these, so one that cannot be read is a gap and no reason to stop."""
    gaps = []
    for path in paths:
        try:
            stores[path] = opened.enter_context(open_store(path))
        except AuditError as error:
            gaps.append(Gap(f"database:{path}", str(error), ""))
    return gaps
