"""One table of a SQLite checkpointer: finding a thread's rows, even without a sound index."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from xxhash import xxh3_64_digest

from twice_audit._sources.checkpoints.rows import INLINE_BYTES
from twice_audit._sources.checkpoints.sqlite_file import Damaged, SqliteFile

_PAGE = 2000
# A larger row is digested by itself. An older SQLite cuts `group_concat` at the first zero byte.
_JOINED_BYTES = 8192 if sqlite3.sqlite_version_info >= (3, 40) else -1
# It cannot overlap itself, and is long, so that a search for it takes long strides.
_BETWEEN = b"\xc1" + b"\xff" * 31

# A thread's rows as one: how many they are, their rowids, their names in JSON, and each column of
# values. Python's `sqlite3` takes longer over a cell than SQLite to join it.
Joined = tuple[Any, ...]


class Table:
    def __init__(
        self,
        file: SqliteFile,
        name: str,
        checkpoint: str,
        names: list[tuple[str, str]],
        values: list[str],
        *,
        is_ordered: bool = False,
    ) -> None:
        """`names` has each column's SQL, as it is and as its type. The first value may be large.

        `is_ordered` says that the order in which rows were saved tells something.
        """
        self._file = file
        self._name = name
        self._checkpoint = checkpoint
        size = f"ifnull(length({values[0]}), 0)"
        # Reaching past a large value reads it.
        small = (
            f"CASE WHEN {size} <= {INLINE_BYTES} THEN ifnull(CAST({value} AS BLOB), x'') END"
            for value in values
        )
        columns = ", ".join((*(typed for _, typed in names), size, *small))
        self._select = f"SELECT rowid, {columns} FROM {name} WHERE"
        # Joining makes text of a value, and any other encoding would then change its bytes.
        most = _JOINED_BYTES if self._fetch("PRAGMA encoding") == [("UTF-8",)] else -1
        # A digest brings a separator too many, which tells `split` that it is no value.
        between = f"x'{_BETWEEN.hex()}'"
        parts = ["rowid" if is_ordered else "NULL"]
        parts += [f"json_array({', '.join(column for column, _ in names)})"] + [
            f"iif(length({value}) > {most}, digest(CAST({value} AS BLOB)) || {between},"
            f" ifnull({value}, '')), {between}"
            for value in values
        ]
        joined = (f"ifnull(CAST(group_concat({part}) AS BLOB), x'')" for part in parts)
        self._joined = f"count(*), {', '.join(joined)}"
        self._one_joined = f"SELECT {self._joined} FROM {name} WHERE thread_id = ?"
        self.is_indexed = bool(
            self._fetch(
                "SELECT 1 FROM pragma_index_list(?) AS list, pragma_index_info(list.name) AS info"
                " WHERE info.seqno = 0 AND info.name = 'thread_id' AND NOT list.partial",
                name,
            )
        )
        # Each thread's rowids, from one pass over the table, in place of an index.
        self._scanned: dict[str, list[int]] | None = None
        # Whether that pass lost rows, which may have been any thread's.
        self._lost_rows = False

    def threads(self) -> Iterator[str]:
        """In order, a page for each transaction: a long one bloats a writer's log."""
        self._scanned = None
        last: str | None = None
        with suppress(Damaged):
            while self.is_indexed:
                page = self._fetch(
                    f"SELECT DISTINCT thread_id FROM {self._name}"
                    f" WHERE thread_id {'>=' if last is None else '>'} ? AND thread_id < x''"
                    f" ORDER BY thread_id LIMIT {_PAGE}",
                    last or "",
                )
                yield from (thread for (thread,) in page)
                if len(page) < _PAGE:
                    return
                last = page[-1][0]
        yield from (thread for thread in sorted(self._scan()) if last is None or thread > last)

    def digests(self, threads: Sequence[str]) -> dict[str, bytes]:
        """Of every byte of their rows."""
        query = (
            f"SELECT {self._joined}, thread_id FROM {self._name}"
            f" WHERE thread_id IN ({', '.join('?' * len(threads))}) GROUP BY thread_id"
        )
        return self._file.read(
            lambda db: {row[-1]: digest_of(row[:-1]) for row in db.execute(query, threads)}
        )

    def joined(self, connection: sqlite3.Connection, thread: str) -> Joined:
        found: Joined = connection.execute(self._one_joined, (thread,)).fetchone()
        return found

    def prepare(self) -> None:
        """Does, outside any transaction, the slow work that `rows` needs."""
        if not self.is_indexed:
            self._scan()

    def rows(self, connection: sqlite3.Connection, thread: str) -> list[Any]:
        if self.is_indexed:
            return connection.execute(f"{self._select} thread_id = ?", (thread,)).fetchall()
        rowids = ",".join(map(str, self._scan().get(thread, ())))
        query = f"{self._select} rowid IN ({rowids}) AND +thread_id = ?"
        return connection.execute(query, (thread,)).fetchall()

    def salvage(self, thread: str) -> tuple[list[Any], bool]:
        """The rows that can be read one by one, and whether any may have been lost."""
        rowids = None
        if self.is_indexed:
            with suppress(Damaged):
                query = f"SELECT rowid FROM {self._name} WHERE thread_id = ?"
                rowids = [rowid for (rowid,) in self._fetch(query, thread)]
        lost = False
        if rowids is None:
            rowids, lost = self._scan().get(thread, []), self._lost_rows
        rows = []
        for rowid in rowids:
            with suppress(Damaged):
                rows += self._fetch(f"{self._select} rowid = ?", rowid)
        return rows, lost or len(rows) < len(rowids)

    @property
    def is_incomplete(self) -> bool:
        """Whether `rows` may leave some out without failing."""
        return self._lost_rows and not self.is_indexed

    def value(self, column: str, rowid: int, checkpoint: str) -> bytes | None:
        # A rowid is used again after a delete, so the checkpoint is checked too.
        query = (
            f"SELECT CAST({column} AS BLOB) FROM {self._name}"
            f" WHERE rowid = ? AND {self._checkpoint} = ?"
        )
        with suppress(Damaged):
            for (value,) in self._fetch(query, rowid, checkpoint):
                return bytes(value)
        return None

    def _scan(self) -> dict[str, list[int]]:
        if self._scanned is not None:
            return self._scanned
        threads: dict[str, list[int]] = {}
        query = (
            f"SELECT rowid, CAST(thread_id AS TEXT) FROM {self._name} NOT INDEXED"
            " WHERE rowid > ? AND thread_id NOT NULL ORDER BY rowid LIMIT ?"
        )
        after, limit, stride = 0, _PAGE, 1
        while after < 2**62:
            try:
                page = self._fetch(query, after, limit)
            except Damaged:
                # Close in on the damage, then leap ever further to get past it.
                if limit == 1:
                    self._lost_rows = True
                    after, stride = after + stride, stride + 1 + stride // 8
                limit = max(limit // 8, 1)
                continue
            if not page:
                break
            for rowid, thread in page:
                # A damaged page can give a null whatever the query says.
                if thread is None:
                    self._lost_rows = True
                else:
                    threads.setdefault(thread, []).append(rowid)
            after, limit, stride = max(page[-1][0], after + 1), min(limit * 2, _PAGE), 1
        self._scanned = threads
        return threads

    def _fetch(self, query: str, *parameters: object) -> list[Any]:
        return self._file.read(lambda connection: connection.execute(query, parameters).fetchall())


def split(joined: Joined) -> list[list[bytes]]:
    """Each row's names without their brackets, and each column of values.

    Raises ValueError if `rows` has to be asked.
    """
    columns = [joined[2][1:-1].split(b"],[")]
    for values in joined[3:]:
        columns.append(values.split(_BETWEEN))
    for column in columns:
        if len(column) != joined[0]:
            raise ValueError
    return columns


def digest_of(joined: Joined) -> bytes:
    return b"".join(map(xxh3_64_digest, joined[1:])) if joined[0] else b""
