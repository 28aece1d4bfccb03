"""A workload's checkpoints in PostgreSQL: `python -m benchmarks.postgres DIR URL [THREADS]`."""

import sys
from pathlib import Path

import msgspec
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg import Cursor
from psycopg.rows import tuple_row

from benchmarks.seed import THREADS, Template, rows_of
from benchmarks.workload import Workload, renamings

_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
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


if __name__ == "__main__":
    workload = Workload.open(Path(sys.argv[1]))
    load(workload.seed, sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else workload.threads)
