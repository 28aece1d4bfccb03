"""The ledger's one table, in SQLite or PostgreSQL. Each statement is a transaction of its own."""

import os
import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from twice.formats import private_files

FORMAT = 1
SERVER_SCHEMES = ("postgresql://", "postgres://")

_CREATE = """CREATE TABLE IF NOT EXISTS twice_ledger (
    key TEXT PRIMARY KEY,
    format INTEGER NOT NULL,
    claimed_at TEXT NOT NULL,
    claimed_by TEXT NOT NULL,
    result TEXT,
    error TEXT,
    effects TEXT
)"""
_INSERT = (
    "INSERT INTO twice_ledger (key, format, claimed_at, claimed_by, result) VALUES (?,?,?,?,?)"
)
_SELECT = "SELECT key, format, claimed_at, claimed_by, result, error, effects FROM twice_ledger"
_IF_OPEN = f"WHERE key = ? AND result IS NULL AND format = {FORMAT}"
_BUSY_SECONDS = 60

# A child that is forked while SQLite holds a lock would wait for that lock for ever.
_in_sqlite = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_sqlite.acquire,
        after_in_parent=_in_sqlite.release,
        after_in_child=_in_sqlite.release,
    )


class Row(NamedTuple):
    key: str
    format: int
    claimed_at: str
    claimed_by: str
    # JSON, or None while the claim is open.
    result: str | None
    error: str | None
    # JSON: what the action was seen to send, if Twice was instrumenting.
    effects: str | None


class Store:
    """Keeps no connection, so threads and forks can share it, and no action outlasts one."""

    def __init__(self, location: str) -> None:
        self._location = location

    def claim(self, key: str) -> Row | None:
        """None if the key is now the caller's; else the row of whoever has it."""
        insert = f"{_INSERT} ON CONFLICT (key) DO NOTHING"
        while not self._change(insert, *_new_row(key, None)):
            # The claim may have been released since the insert met it.
            if row := self.find(key):
                return row
        return None

    def find(self, key: str) -> Row | None:
        return next(iter(self._rows(f"{_SELECT} WHERE key = ?", key)), None)

    def open_rows(self) -> list[Row]:
        return self._rows(f"{_SELECT} WHERE result IS NULL ORDER BY claimed_at, key")

    def finish(self, key: str, result: str) -> None:
        """Even if the claim was released meanwhile: the action has run, and must not again."""
        keep_first = "result = coalesce(twice_ledger.result, excluded.result)"
        upsert = f"{_INSERT} ON CONFLICT (key) DO UPDATE SET {keep_first}"
        self._change(upsert, *_new_row(key, result))

    def settle(self, key: str, result: str) -> bool:
        return self._change(f"UPDATE twice_ledger SET result = ? {_IF_OPEN}", result, key)

    def release(self, key: str) -> bool:
        return self._change(f"DELETE FROM twice_ledger {_IF_OPEN}", key)

    def note_error(self, key: str, error: str) -> None:
        self._change(f"UPDATE twice_ledger SET error = ? {_IF_OPEN}", error, key)

    def note_effects(self, key: str, effects: str) -> None:
        self._change(f"UPDATE twice_ledger SET effects = ? {_IF_OPEN}", effects, key)

    def _change(self, statement: str, *values: object) -> bool:
        with self._executed(statement, values) as cursor:
            return bool(cursor.rowcount)

    def _rows(self, query: str, *values: object) -> list[Row]:
        with self._executed(query, values) as cursor:
            rows = [Row(*row) for row in cursor]
        if newer := next((row for row in rows if row.format > FORMAT), None):
            raise RuntimeError(
                f"The ledger keeps {newer.key!r} in format {newer.format}. Upgrade Twice to use it."
            )
        return rows

    @contextmanager
    def _executed(self, statement: str, values: tuple[object, ...]) -> Iterator[Any]:
        if self._location.startswith(SERVER_SCHEMES):
            with _postgres(self._location) as server:
                yield server.execute(statement.replace("?", "%s"), values)
        else:
            with _sqlite(Path(self._location)) as file:
                yield file.execute(statement, values)


def _new_row(key: str, result: str | None) -> tuple[object, ...]:
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    return key, FORMAT, now, f"{socket.gethostname()}:{os.getpid()}", result


@contextmanager
def _sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    with _in_sqlite:
        # Only if it is new: to close a file drops the locks that this process has on it.
        if not path.exists():
            private_files.touch(path)
    with _in_sqlite, closing(sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None)) as file:
        # With anything less, a power cut just after a commit can undo the claim.
        file.execute("PRAGMA synchronous = EXTRA")
        file.execute(_CREATE)
        yield file


@contextmanager
def _postgres(url: str) -> Iterator[Any]:
    # Importing it takes longer than importing all of `twice`.
    try:
        import psycopg
    except ModuleNotFoundError as error:
        error.add_note("A ledger in PostgreSQL needs it: pip install 'psycopg[binary]'")
        raise

    with psycopg.connect(url, autocommit=True) as server:
        # Asking first lets a role that may not create tables use one that is there.
        if server.execute("SELECT to_regclass('twice_ledger')").fetchone() == (None,):
            with server.transaction():
                # IF NOT EXISTS alone fails when two hosts run it at once.
                server.execute("SELECT pg_advisory_xact_lock(hashtext('twice_ledger'))")
                server.execute(_CREATE)
        yield server
