"""The tables of `SqliteSaver`, in each shape that they have had."""

import heapq
import sqlite3
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from twice_audit._errors import AuditError
from twice_audit._records.base import Gap, Pointer
from twice_audit._sources.checkpoints.rows import (
    INLINE_BYTES,
    Blob,
    CheckpointRow,
    StoredThread,
    WriteRow,
    deferred,
)
from twice_audit._sources.checkpoints.sqlite_file import Damaged, SqliteFile
from twice_audit._sources.checkpoints.sqlite_table import Table

_WAY_OUT = "Give the file that the graph's SqliteSaver writes, or a PostgreSQL URL."


class SqliteStore:
    def __init__(self, location: str) -> None:
        if "://" in location:
            # The rest of a URL may hold a password.
            scheme = location.partition("://")[0]
            raise AuditError(f"Checkpoints cannot be read from a {scheme}:// URL. {_WAY_OUT}")
        self.location = location
        path = Path(location)
        try:
            if not path.is_file():
                raise self._refusal("is not a file" if path.exists() else "does not exist")
        except (OSError, ValueError) as error:
            raise self._refusal(f"cannot be opened ({error})") from error
        self._file = SqliteFile(path)
        try:
            self._tables = self._find_tables(path)
        except Damaged as error:
            self.close()
            raise self._refusal(f"is not a readable SQLite database ({error})") from error
        except AuditError:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def fingerprints(self) -> Iterator[tuple[str, str]]:
        merged = heapq.merge(*(table.fingerprints() for table in self._tables), key=itemgetter(0))
        for thread, parts in groupby(merged, itemgetter(0)):
            yield thread, "/".join(part for _, part in parts)

    def read(self, thread: str) -> StoredThread:
        for table in self._tables:
            table.prepare()
        try:
            rows = self._file.read(lambda db: [table.rows(db, thread) for table in self._tables])
            lost = any(table.is_incomplete for table in self._tables)
        except Damaged:
            salvaged = [table.salvage(thread) for table in self._tables]
            rows = [found for found, _ in salvaged]
            lost = any(missing for _, missing in salvaged)
        return StoredThread(
            thread,
            sorted(self._checkpoints(rows[0]), key=attrgetter("id")),
            self._writes(rows[1]) if len(rows) > 1 else [],
            gaps=(self._damage(),) if lost else (),
        )

    def _checkpoints(self, rows: list[Any]) -> Iterator[CheckpointRow]:
        value = self._tables[0].value
        for rowid, namespace, id_, parent, type_, size, body, metadata in rows:
            if size > INLINE_BYTES:
                body = deferred(size, partial(value, "checkpoint", rowid, id_))
                metadata = deferred(0, partial(value, self._metadata, rowid, id_))
            yield CheckpointRow(
                namespace, id_, parent or None, Blob(type_, body), Blob("json", metadata)
            )

    def _writes(self, rows: list[Any]) -> list[WriteRow]:
        value = self._tables[1].value
        writes = []
        for rowid, namespace, id_, task, path, index, channel, type_, size, content in sorted(rows):
            if size > INLINE_BYTES:
                content = deferred(size, partial(value, "value", rowid, id_))
            writes.append(
                WriteRow(namespace, id_, task, path, index, channel, Blob(type_, content))
            )
        return writes

    def _find_tables(self, path: Path) -> list[Table]:
        names = self._file.read(partial(_column_names, "checkpoints"))
        if not names:
            empty = path.stat().st_size == 0
            raise self._refusal("is empty" if empty else "has no `checkpoints` table")
        old = "thread_ts" in names
        id_, parent = (
            ("thread_ts", "parent_ts") if old else ("checkpoint_id", "parent_checkpoint_id")
        )
        if not names >= {"thread_id", id_, parent, "checkpoint"}:
            raise self._refusal("has a `checkpoints` table that is not LangGraph's")
        self._metadata = "metadata" if "metadata" in names else "'{}'"
        columns = [
            *(_text(name, names) for name in ("checkpoint_ns", id_, parent)),
            _text("type", names, default="json"),
            _inline("checkpoint", "checkpoint", self._metadata),
        ]
        tables = [Table(self._file, "checkpoints", id_, ", ".join(columns))]

        names = self._file.read(partial(_column_names, "writes"))
        if names >= {"thread_id", id_, "task_id", "idx", "channel", "value"}:
            columns = [
                *(_text(name, names) for name in ("checkpoint_ns", id_, "task_id", "task_path")),
                "ifnull(CAST(idx AS INTEGER), 0)",
                _text("channel", names),
                _text("type", names, default="json"),
                _inline("value", "value"),
            ]
            tables.append(Table(self._file, "writes", id_, ", ".join(columns)))
        elif not old:
            raise self._refusal("has a `checkpoints` table but not LangGraph's `writes` table")
        return tables

    def _refusal(self, problem: str) -> AuditError:
        return AuditError(f"{self.location} {problem}. {_WAY_OUT}")

    def _damage(self) -> Gap:
        return Gap(
            "damaged-database",
            "The checkpoint database is damaged, and rows of this thread may be lost.",
            "Audit a backup of it, or a copy made with `sqlite3 FILE .recover`.",
            evidence=(Pointer("file", Path(self.location).name),),
        )


def _column_names(table: str, connection: sqlite3.Connection) -> set[str]:
    return {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}


def _text(column: str, names: set[str], default: str = "") -> str:
    """SQLite lets any column hold any type, and older schemas lack some columns."""
    return f"ifnull(CAST({column} AS TEXT), '{default}')" if column in names else f"'{default}'"


def _inline(measured: str, *columns: str) -> str:
    """A column's size, then `columns` if it is small. Reaching past a large value reads it."""
    size = f"ifnull(length({measured}), 0)"
    small = (
        f"CASE WHEN {size} <= {INLINE_BYTES} THEN ifnull(CAST({column} AS BLOB), x'') END"
        for column in columns
    )
    return ", ".join((size, *small))
