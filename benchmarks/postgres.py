"""A workload's checkpoints in PostgreSQL."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg import Cursor
from psycopg.rows import tuple_row

from benchmarks.seed import THREADS, Template, rows_of
from benchmarks.workload import renamings

_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
_TURN = "row_number() OVER (PARTITION BY thread_id ORDER BY task_id LIKE '00000000-%', ctid)"
_NULL = b"\\N"
_WRITE = "thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type"


def load(seed: Path, url: str, threads: int) -> None:
    """Fill an empty database with the threads that a workload of this size has."""
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        with saver.conn.transaction(), saver.conn.cursor(row_factory=tuple_row) as cursor:
            if cursor.execute("SELECT FROM checkpoints LIMIT 1").rowcount:
                raise SystemExit("That database holds checkpoints already. Name an empty one.")
            # LangGraph's own saver lays out the seed, and its rows are then multiplied.
            with saver.conn.transaction(force_rollback=True):
                _save_seed(seed, saver)
                tables = {table: _template(cursor, table) for table in _TABLES}
            for renaming in renamings(seed, 0, threads // THREADS):
                for table, (binary, template) in tables.items():
                    with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                        for row in template.rows(renaming):
                            copy.write_row(
                                [
                                    None if cell == _NULL else cell if raw else cell.decode()
                                    for cell, raw in zip(row, binary, strict=True)
                                ]
                            )
        saver.conn.execute("VACUUM ANALYZE")


def multiply(url: str, loaded: int, threads: int) -> Iterator[int]:
    """Copies the first `loaded` threads under other ids, a transaction at a time.

    Gives how many there are after each. It goes on from an earlier call's last.
    """
    number = "substr(thread_id, 8)::int"
    with psycopg.connect(url, autocommit=True) as db:
        ends = "SELECT min(thread_id) AS thread_id FROM checkpoints UNION SELECT max(thread_id)"
        (first,), (last,) = db.execute(
            f"SELECT {number} FROM ({ends} FROM checkpoints) e ORDER BY 1"
        )
        done, copies = last - first + 1, []
        for table in _TABLES if done < threads else ():
            db.execute(f"ALTER TABLE {table} SET UNLOGGED")
            names = [c.name for c in db.execute(f"SELECT * FROM {table} LIMIT 0").description or ()]
            cells = ", ".join(names).replace("thread_id", f"'refund-' || {number} + %s")
            # Only transactions keep a thread's writes in order: a small row fills an earlier page.
            turn = _TURN if table == "checkpoint_writes" else "1"
            db.execute(
                f"CREATE TEMP TABLE first_{table} AS SELECT *, {turn} AS turn FROM {table} "
                f"WHERE thread_id < 'refund-{first + loaded}'"
            )
            copy = f"INSERT INTO {table} SELECT {cells} FROM first_{table} WHERE turn ="
            turns = db.execute(f"SELECT DISTINCT turn FROM first_{table} ORDER BY 1")
            copies += (f"{copy} {each}" for (each,) in turns)
        while done < threads:
            with db.transaction():
                for copy in copies:
                    with db.transaction():
                        db.execute(copy, (done,))
            done += loaded
            # While its pages are in memory. The audit would else be the first to mark them.
            db.execute("VACUUM (INDEX_CLEANUP OFF)")
            if done >= threads:
                db.execute("ANALYZE")
            yield done


def _save_seed(seed: Path, saver: PostgresSaver) -> None:
    query = "SELECT thread_id, parent_checkpoint_id, type, checkpoint, metadata FROM checkpoints"
    for thread, parent, type_, content, metadata in rows_of(seed, query):
        checkpoint = saver.serde.loads_typed((type_, content))
        place = {"thread_id": thread, "checkpoint_ns": "", "checkpoint_id": parent}
        versions = checkpoint["channel_versions"]
        saver.put({"configurable": place}, checkpoint, msgspec.json.decode(metadata), versions)
    with saver.conn.cursor().copy(f"COPY checkpoint_writes ({_WRITE}, blob) FROM STDIN") as copy:
        for row in rows_of(seed, f"SELECT {_WRITE}, value FROM writes ORDER BY rowid"):
            copy.write_row(row)


def _template(cursor: Cursor, table: str) -> tuple[list[bool], Template]:
    rows = cursor.execute(f"SELECT * FROM {table}").fetchall()
    binary = [column.name == "blob" for column in cursor.description or ()]
    return binary, Template(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return msgspec.json.encode(value)
    return _NULL if value is None else value
