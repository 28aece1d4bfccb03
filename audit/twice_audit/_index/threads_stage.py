"""The stage that audits each stale thread by itself."""

import sqlite3
from collections.abc import Sequence
from functools import partial

from twice_audit._case import Case
from twice_audit._index import staleness
from twice_audit._index.crew import Crew, in_batches
from twice_audit._index.rows import count
from twice_audit._index.staging import Staging
from twice_audit._index.thread_shards import Shard, audit_apart, audit_shard
from twice_audit._sources.checkpoints import Store
from twice_audit.model.progress import Progress, reported

# Fewer are done before another process has started.
MANY_THREADS = 1000


def audit_threads(
    db: sqlite3.Connection,
    case: Case,
    staging: Staging,
    stores: dict[str, Store],
    crew: Crew,
    progress: Progress,
) -> None:
    """`stores` are by the locations that open them, which may hold passwords."""
    total, profiles = count(db, "stale_threads"), case.profiles()
    staleness.forget_threads(db)

    def shard(threads: list[tuple[str, list[bytes]]]) -> Shard:
        return Shard(
            threads=threads,
            homes=[(location, _held(db, n, threads)) for n, location in enumerate(stores)],
            settings=case.settings,
            profiles=profiles,
            has_logs=bool(case.provider_logs),
            keep_open=crew.is_local,
        )

    is_shared = crew.enlist(if_large=total > MANY_THREADS)
    audit = audit_apart if is_shared else partial(audit_shard, stores=list(stores.values()))
    stale = reported(staging.stale(), progress, "Auditing threads", total)
    for rows in crew.map(audit, map(shard, in_batches(stale))):
        rows.store(db)


def _held(db: sqlite3.Connection, store: int, threads: Sequence[tuple[str, object]]) -> list[str]:
    found = db.execute(
        "SELECT thread FROM stale_threads CROSS JOIN homes ON thread = id AND store = ? "
        "WHERE id BETWEEN ? AND ? ORDER BY id",
        (store, threads[0][0], threads[-1][0]),
    )
    return [thread for (thread,) in found]
