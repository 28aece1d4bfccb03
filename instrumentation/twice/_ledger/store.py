"""The table of `Ledger.once`, in SQLite or PostgreSQL. Each statement is a transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple

from twice.formats.claims import this_worker
from twice.formats.databases import opened

FORMAT = 1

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
        with opened(self._location, "twice_ledger", _CREATE) as database:
            yield database.execute(statement, *values)


def _new_row(key: str, result: str | None) -> tuple[object, ...]:
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    return key, FORMAT, now, this_worker(), result
