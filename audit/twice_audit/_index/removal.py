"""What pruning and forgetting ask of an index."""

import sqlite3
from contextlib import closing
from pathlib import Path

from twice_audit._index.reading import Index
from twice_audit._index.rows import unpack_all
from twice_audit.model.effects import Request

_PATIENCE_SECONDS = 60


def span_chunks(index: Index, id: str) -> list[tuple[str, int, bytes]]:
    query = "SELECT origin, rowid, body FROM spans_by_thread WHERE key = ?"
    return index.db.execute(query, (id,)).fetchall()


def requests_of(index: Index, thread: str) -> list[Request]:
    query = "SELECT body FROM requests WHERE thread = ? ORDER BY start, id"
    return unpack_all(index.db.execute(query, (thread,)), Request)


def senders(index: Index, field: str, value: str) -> set[str]:
    """The threads with a request that has this `provider_id`, `key` or `subject`."""
    query = f"SELECT DISTINCT thread FROM requests WHERE {field} = ?"
    return {thread for (thread,) in index.db.execute(query, (value,))}


def ledger_users(index: Index, key: str) -> set[str]:
    query = "SELECT body FROM requests WHERE instr(body, ?)"
    found = unpack_all(index.db.execute(query, (key.encode(),)), Request)
    return {request.thread or "" for request in found if request.ledger_key == key}


def scrub(path: Path) -> None:
    """Leaves no deleted row in a free page or in the log."""
    with closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)) as db:
        db.execute("VACUUM")
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("a reader keeps it busy")
