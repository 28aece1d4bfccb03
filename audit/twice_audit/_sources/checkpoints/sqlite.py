"""The tables of `SqliteSaver`, in each shape that they have had."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from heapq import merge
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from twice_audit._sources.checkpoints.rows import (
    BATCH_ROWS,
    INLINE_BYTES,
    Blob,
    CheckpointRow,
    Store,
    StoredThread,
    WriteRow,
    deferred,
)
from twice_audit._sources.checkpoints.sqlite_columns import by_column
from twice_audit._sources.checkpoints.sqlite_file import Damaged, SqliteFile
from twice_audit._sources.checkpoints.sqlite_table import Joined, Table, digest_of
from twice_audit.model.base import Gap, Pointer
from twice_audit.model.errors import AuditError

_WAY_OUT = (
    "Give the file that the graph's SqliteSaver writes, or the URL of PostgreSQL, MongoDB or an"
    " Agent Server."
)
_by_id, _first = attrgetter("id"), itemgetter(0)


class SqliteStore(Store):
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
        self.files = self._file.files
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

    def threads(self) -> Iterator[str]:
        return (thread for thread, _ in groupby(merge(*(t.threads() for t in self._tables))))

    def versions(self, threads: Sequence[str]) -> list[bytes]:
        if self._is_indexed:
            with suppress(Damaged):
                found = [table.digests(threads) for table in self._tables]
                return [b"/".join([of.get(thread, b"") for of in found]) for thread in threads]
        return super().versions(threads)

    def read_many(self, threads: Sequence[str]) -> Iterator[StoredThread]:
        for table in self._tables:
            table.prepare()
        done = 0
        while done < len(threads):
            try:
                batch = self._file.read(partial(self._batch, threads[done : done + BATCH_ROWS]))
            except Damaged:
                yield from map(self._read_around_damage, threads[done:])
                return
            lost = any(table.is_incomplete for table in self._tables)
            for rows in batch:
                yield self._stored(threads[done], rows, lost)
                done += 1

    def read_versioned(self, threads: Sequence[str]) -> Iterator[tuple[bytes, StoredThread]]:
        """One query gives both, but for a thread with a large value."""
        done = 0
        while done < len(threads) and len(self._tables) == 2 and self._is_indexed:
            try:
                batch = self._file.read(partial(self._joined, threads[done : done + BATCH_ROWS]))
            except Damaged:
                break
            found = [
                (thread, b"/".join(map(digest_of, joined)), by_column(thread, *joined))
                for thread, joined in zip(threads[done:], batch, strict=False)
            ]
            for thread, version, stored in found:
                yield version, stored or self.read(thread)
            done += len(batch)
        yield from super().read_versioned(threads[done:])

    @property
    def _is_indexed(self) -> bool:
        return all(table.is_indexed for table in self._tables)

    def _joined(
        self, threads: Sequence[str], db: sqlite3.Connection
    ) -> list[tuple[Joined, Joined]]:
        batch, count = [], 0
        for thread in threads:
            batch.append(
                rows := (self._tables[0].joined(db, thread), self._tables[1].joined(db, thread))
            )
            if (count := count + rows[0][0] + rows[1][0]) >= BATCH_ROWS:
                break
        return batch

    def _batch(self, threads: Sequence[str], db: sqlite3.Connection) -> list[list[list[Any]]]:
        """Each table's rows, for as many of the threads as make a short transaction."""
        batch, count = [], 0
        for thread in threads:
            batch.append(rows := [table.rows(db, thread) for table in self._tables])
            if (count := count + len(rows[0]) + len(rows[-1])) >= BATCH_ROWS:
                break
        return batch

    def _read_around_damage(self, thread: str) -> StoredThread:
        try:
            (rows,) = self._file.read(partial(self._batch, [thread]))
            lost = any(table.is_incomplete for table in self._tables)
        except Damaged:
            salvaged = [table.salvage(thread) for table in self._tables]
            rows = [found for found, _ in salvaged]
            lost = any(missing for _, missing in salvaged)
        return self._stored(thread, rows, lost)

    def _stored(self, thread: str, rows: list[list[Any]], lost: bool) -> StoredThread:
        checkpoints = []
        for rowid, id_, namespace, parent, type_, size, body, metadata in rows[0]:
            if size > INLINE_BYTES:
                body = self._later(0, "checkpoint", size, rowid, id_)
                metadata = self._later(0, self._metadata, 0, rowid, id_)
            body, metadata = Blob(type_, body), Blob("json", metadata)
            checkpoints.append(CheckpointRow(namespace, id_, parent or None, body, metadata))
        checkpoints.sort(key=_by_id)
        writes = []
        for row in sorted(rows[1], key=_first) if len(rows) > 1 else ():
            rowid, path, id_, namespace, task, index, channel, type_, size, content = row
            if size > INLINE_BYTES:
                content = self._later(1, "value", size, rowid, id_)
            value = Blob(type_, content)
            writes.append(WriteRow(namespace, id_, task, path, index, channel, value))
        return StoredThread(thread, checkpoints, writes, gaps=(self._damage(),) if lost else ())

    def _later(
        self, table: int, column: str, size: int, rowid: int, checkpoint: str
    ) -> Callable[[], bytes]:
        return deferred(size, partial(self._tables[table].value, column, rowid, checkpoint))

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
            *(_text(name, names) for name in (id_, "checkpoint_ns", parent)),
            _text("type", names, default="json"),
        ]
        tables = [Table(self._file, "checkpoints", id_, columns, ["checkpoint", self._metadata])]

        names = self._file.read(partial(_column_names, "writes"))
        if names >= {"thread_id", id_, "task_id", "idx", "channel", "value"}:
            columns = [
                *(_text(name, names) for name in ("task_path", id_, "checkpoint_ns", "task_id")),
                ("idx", "ifnull(CAST(idx AS INTEGER), 0)"),
                _text("channel", names),
                _text("type", names, default="json"),
            ]
            tables.append(Table(self._file, "writes", id_, columns, ["value"], is_ordered=True))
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


def _text(column: str, names: set[str], default: str = "") -> tuple[str, str]:
    """SQLite lets any column hold any type, and older schemas lack some columns."""
    if column not in names:
        return f"'{default}'", f"'{default}'"
    return column, f"ifnull(CAST({column} AS TEXT), '{default}')"
