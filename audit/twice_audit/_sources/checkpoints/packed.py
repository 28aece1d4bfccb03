"""Some threads' rows from any database, in a SQLite file with the tables of `SqliteSaver`.

Two more tables hold what those have no place for: PostgreSQL's values that are kept outside their
checkpoint, and the damage that the original had.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from twice_audit._sources.checkpoints.rows import Blob, Store, StoredThread, Unreadable
from twice_audit._sources.checkpoints.sqlite import SqliteStore
from twice_audit._sources.checkpoints.sqlite_file import Damaged
from twice_audit.model.base import Gap
from twice_audit.model.errors import AuditError

SUFFIX = ".packed.sqlite"
_TABLES = {
    "checkpoints": "checkpoint_ns TEXT, checkpoint_id TEXT, parent_checkpoint_id TEXT, type TEXT, "
    "checkpoint BLOB, metadata BLOB",
    "writes": "checkpoint_ns TEXT, checkpoint_id TEXT, task_id TEXT, task_path TEXT, idx INTEGER, "
    "channel TEXT, type TEXT, value BLOB",
    "blobs": "checkpoint_ns TEXT, channel TEXT, version TEXT, type TEXT, value BLOB",
    "gaps": "gap TEXT",
}
_BLOBS = (
    "SELECT checkpoint_ns, channel, version, type, ifnull(CAST(value AS BLOB), x'') "
    "FROM blobs WHERE thread_id = ?"
)
_GAPS = "SELECT CAST(gap AS BLOB) FROM gaps WHERE thread_id = ? AND gap NOT NULL"


class PackedStore(SqliteStore):
    def versions(self, threads: Sequence[str]) -> list[bytes]:
        return Store.versions(self, threads)

    def read_versioned(self, threads: Sequence[str]) -> Iterator[tuple[bytes, StoredThread]]:
        return Store.read_versioned(self, threads)

    def _stored(self, thread: str, rows: list[list[Any]], lost: bool) -> StoredThread:
        stored = super()._stored(thread, rows, lost)
        try:
            blobs, gaps = self._file.read(
                lambda db: [db.execute(query, (thread,)).fetchall() for query in (_BLOBS, _GAPS)]
            )
            carried = tuple(msgspec.json.decode(gap, type=Gap) for (gap,) in gaps)
        except (Damaged, msgspec.MsgspecError) as error:
            raise AuditError(
                f"{self.location} is damaged ({error}). Ask for a new pack."
            ) from error
        values = {row[:3]: Blob(*row[3:]) for row in blobs}
        return replace(stored, blobs=values, gaps=stored.gaps + carried)


def write_packed(path: Path, threads: Iterable[StoredThread]) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        for table, columns in _TABLES.items():
            db.execute(f"CREATE TABLE {table} (thread_id TEXT, {columns})")
            db.execute(f"CREATE INDEX {table}_by_thread ON {table} (thread_id)")
        for stored in threads:
            for table, rows in _rows(stored).items():
                places = ", ?" * len(_TABLES[table].split(","))
                values = ((stored.thread, *row) for row in rows)
                db.executemany(f"INSERT INTO {table} VALUES (?{places})", values)


def _rows(stored: StoredThread) -> dict[str, Iterable[tuple[object, ...]]]:
    return {
        "checkpoints": (
            (c.namespace, c.id, c.parent, c.body.type, _bytes(c.body), _bytes(c.metadata))
            for c in stored.checkpoints
        ),
        "writes": (
            (w.namespace, w.checkpoint, w.task, w.path, w.index, w.channel, *_typed(w.value))
            for w in stored.writes
        ),
        "blobs": ((*key, *_typed(blob)) for key, blob in stored.blobs.items()),
        "gaps": ((msgspec.json.encode(gap).decode(),) for gap in stored.gaps),
    }


def _typed(blob: Blob) -> tuple[str, bytes]:
    return blob.type, _bytes(blob)


def _bytes(blob: Blob) -> bytes:
    """What cannot be loaded is left empty, and so cannot be read in the pack either."""
    try:
        return bytes(blob.load())
    except Unreadable:
        return b""
