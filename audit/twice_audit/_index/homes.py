"""Which database holds each thread, and which threads have changed there."""

import sqlite3
from collections.abc import Sequence

from msgspec import Struct

from twice_audit._index.freshness import stamp_of
from twice_audit._index.rows import get_fact, put_fact
from twice_audit._sources.checkpoints import Store, is_server
from twice_audit.model.base import Source


class _Known(Struct, frozen=True):
    location: str
    # A SQLite file's. None for a server, and for a file that was being written.
    stamp: str | None


def find_changes(db: sqlite3.Connection, stores: Sequence[Store]) -> None:
    """Adds to `stale_threads`. Stores are numbered in the case's order."""
    known = get_fact(db, "stores", list[_Known], [])
    if [store.location for store in stores] != [each.location for each in known]:
        db.execute("INSERT OR IGNORE INTO stale_threads SELECT thread FROM homes")
        db.execute("DELETE FROM homes")
        known = [_Known(store.location, None) for store in stores]
    now = [_compare(db, number, store, known[number]) for number, store in enumerate(stores)]
    put_fact(db, "stores", now)


def sources(db: sqlite3.Connection, stores: Sequence[Store]) -> list[Source]:
    query = (
        "SELECT ifnull(sum(read), 0), ifnull(sum(rejected), 0), min(first), max(last) "
        "FROM homes WHERE store = ?"
    )
    return [
        Source("checkpoints", store.location, *db.execute(query, (number,)).fetchone())
        for number, store in enumerate(stores)
    ]


def _compare(db: sqlite3.Connection, number: int, store: Store, known: _Known) -> _Known:
    before = _stamp(store)
    db.execute("CREATE TEMP TABLE found (thread TEXT PRIMARY KEY, fingerprint TEXT) WITHOUT ROWID")
    db.executemany("INSERT OR IGNORE INTO found VALUES (?, ?)", store.fingerprints())
    stamp = before if before == _stamp(store) else None
    ours = f"FROM homes WHERE store = {number}"
    gone = db.execute(
        f"DELETE {ours} AND fingerprint IS NOT "
        "(SELECT fingerprint FROM found WHERE found.thread = homes.thread) RETURNING thread"
    ).fetchall()
    db.executemany("INSERT OR IGNORE INTO stale_threads VALUES (?)", gone)
    added = db.execute(
        f"INSERT OR IGNORE INTO homes (thread, store, fingerprint) "
        f"SELECT thread, {number}, fingerprint FROM found"
    ).rowcount
    db.execute("DROP TABLE found")
    # Fingerprints miss a row that is changed in place, which a saver never does and a person may.
    was_edited = not gone and not added and stamp and known.stamp and stamp != known.stamp
    unread = "" if was_edited else "AND read IS NULL"
    db.execute(f"INSERT OR IGNORE INTO stale_threads SELECT thread {ours} {unread}")
    return _Known(store.location, stamp)


def _stamp(store: Store) -> str | None:
    location = store.location
    return None if is_server(location) else stamp_of((location, f"{location}-wal"))
