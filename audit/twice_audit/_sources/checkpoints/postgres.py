"""The tables of `PostgresSaver` and `ShallowPostgresSaver`, read in read-only transactions."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from twice_audit._sources.checkpoints import HOW_TO_TRUST, Trusted
from twice_audit._sources.checkpoints.rows import (
    BATCH_ROWS,
    INLINE_BYTES,
    KEPT,
    Blob,
    CheckpointRow,
    Store,
    StoredThread,
    WriteRow,
    deferred,
)
from twice_audit.model.base import Gap
from twice_audit.model.errors import AuditError

_COLUMNS = {
    "checkpoints": {"checkpoint_id", "parent_checkpoint_id", "checkpoint", "metadata"},
    "checkpoint_writes": {"checkpoint_id", "task_id", "idx", "channel", "type", "blob"},
    "checkpoint_blobs": {"channel", "version", "type", "blob"},
}
_NOT_SHALLOW = {
    "checkpoints": {"checkpoint_id", "parent_checkpoint_id"},
    "checkpoint_blobs": {"version"},
}
# A shallow saver's tables, in the shape of the others. It keeps the writes on a checkpoint's parent
# too. Where there are none the parent has no name, but must not be taken for the thread's start.
_SHALLOW = f"""
    WITH checkpoint_blobs AS NOT MATERIALIZED (
        SELECT b.*, c.checkpoint -> 'channel_versions' ->> b.channel AS version
        FROM checkpoint_blobs b JOIN checkpoints c USING (thread_id, checkpoint_ns)
    ), checkpoints AS NOT MATERIALIZED (
        SELECT thread_id, checkpoint_ns, checkpoint, checkpoint ->> 'id' AS checkpoint_id,
            metadata || '{{"{KEPT}": "latest"}}' AS metadata,
            coalesce((
                SELECT max(checkpoint_id) FROM checkpoint_writes w
                WHERE (w.thread_id, w.checkpoint_ns) = (c.thread_id, c.checkpoint_ns)
                    AND w.checkpoint_id COLLATE "C" < c.checkpoint ->> 'id'
            ), CASE WHEN metadata ->> 'step' <> '-1' THEN '0' END) AS parent_checkpoint_id
        FROM checkpoints c
    )"""
_COLUMN_NAMES = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(%s)"
# Without DISTINCT, PostgreSQL sorts every row of both tables on disk before any work can begin.
_THREADS = """
    SELECT DISTINCT thread_id::text FROM checkpoints
    UNION SELECT DISTINCT thread_id::text FROM checkpoint_writes ORDER BY 1"""
# Any write of a row gives it another `xmin` or another place, so no value needs to be read.
_ROWS = " UNION ALL ".join(
    f"SELECT thread_id, '{table}' || xmin::text || ctid::text AS version FROM {table}"
    for table in _COLUMNS
)
_VERSIONS = f"""
    SELECT thread_id::text, sha256(convert_to(string_agg(version, '' ORDER BY version), 'UTF8'))
    FROM ({_ROWS}) AS all_tables WHERE thread_id = ANY(%s) GROUP BY thread_id"""
_LENGTHS = "SELECT thread_id::text, count(*) FROM checkpoints WHERE thread_id = ANY(%s) GROUP BY 1"
_SMALL = f"CASE WHEN octet_length(blob) <= {INLINE_BYTES} THEN blob END"
_VALUE = f"coalesce(type, ''), coalesce(octet_length(blob), 0), {_SMALL}"
# JSONB is stored compressed, so its size there is only a hint of its size as text.
_CHECKPOINTS = f"""
    SELECT thread_id::text, checkpoint_ns, checkpoint_id::text, parent_checkpoint_id::text,
        pg_column_size(checkpoint),
        CASE WHEN pg_column_size(checkpoint) <= {INLINE_BYTES}
            THEN convert_to(checkpoint::text, 'UTF8') END,
        convert_to((metadata - 'writes')::text, 'UTF8')
    FROM checkpoints WHERE thread_id = ANY(%s) ORDER BY checkpoint_id::text COLLATE "C" """
# Writes have no time. The transaction's age, then the place on disk, gives their order. A restored
# dump is one transaction, whose small rows fill earlier pages. A `Command`'s rows go last there: an
# answer that came before its question would pass for one that was used again.
_WRITES = f"""
    SELECT thread_id::text, checkpoint_ns, checkpoint_id::text, task_id::text, {{path}}, idx,
        channel, {_VALUE}
    FROM checkpoint_writes WHERE thread_id = ANY(%s)
    ORDER BY age(xmin) DESC, task_id::text = '00000000-0000-0000-0000-000000000000', ctid"""
_BLOBS = f"""
    SELECT thread_id::text, checkpoint_ns, channel, version, {_VALUE}
    FROM checkpoint_blobs WHERE thread_id = ANY(%s) AND type <> 'empty'"""
_KEY = "WHERE thread_id = %s AND checkpoint_ns = %s AND"
_ONE_CHECKPOINT = (
    f"SELECT convert_to(checkpoint::text, 'UTF8') FROM checkpoints {_KEY} checkpoint_id = %s"
)
_ONE_WRITE = (
    f"SELECT blob FROM checkpoint_writes {_KEY} checkpoint_id = %s AND task_id = %s AND idx = %s"
)
_ONE_BLOB = f"SELECT blob FROM checkpoint_blobs {_KEY} channel = %s AND version = %s"

_NOT_IN_THE_CLEAR = "!password"
_DAMAGE = (psycopg.errors.DataCorrupted, psycopg.errors.IndexCorrupted)


class PostgresStore(Store):
    def __init__(self, location: str) -> None:
        self._settings = _parse(location)
        if not isinstance(location, Trusted) and _borrows_password(self._settings):
            # Any server may ask for a password in the clear, and libpq would hand it over.
            self._settings["require_auth"] = _NOT_IN_THE_CLEAR
        host, port, user, database = (
            self._settings.get(key, "") for key in ("host", "port", "user", "dbname")
        )
        self.location = f"postgresql://{user}{user and '@'}{host}{port and ':'}{port}/{database}"
        self._connection = self._connect()
        try:
            columns = self._columns()
        except AuditError:
            self.close()
            raise
        self._shape = "" if "checkpoint_id" in columns["checkpoints"] else _SHALLOW
        # Older savers kept no path.
        has_path = "task_path" in columns["checkpoint_writes"]
        self._writes = _WRITES.format(path="task_path" if has_path else "''::text")

    def close(self) -> None:
        self._connection.close()

    def threads(self) -> Iterator[str]:
        # Held on the server past its transaction, so that threads can be read meanwhile.
        with self._explained(), self._connection.cursor("threads", withhold=True) as cursor:
            cursor.itersize = 2000
            with self._connection.transaction():
                cursor.execute(_THREADS)
            yield from (thread for (thread,) in cursor)

    def versions(self, threads: Sequence[str]) -> list[bytes]:
        if not (fetched := self._fetch(threads, _VERSIONS)):
            return super().versions(threads)
        found = dict(fetched[0])
        return [found.get(thread, b"") for thread in threads]

    def read_many(self, threads: Sequence[str]) -> Iterator[StoredThread]:
        counted = self._fetch(threads, _LENGTHS)
        lengths = dict(counted[0]) if counted else {}
        batch, count = [], 0
        for thread in threads:
            batch.append(thread)
            if (count := count + lengths.get(thread, 1)) >= BATCH_ROWS:
                yield from self._read(batch)
                batch, count = [], 0
        yield from self._read(batch) if batch else ()

    def _read(self, threads: list[str]) -> list[StoredThread]:
        tables = self._fetch(
            threads, self._shape + _CHECKPOINTS, self._writes, self._shape + _BLOBS
        )
        if tables is None:
            if len(threads) > 1:
                return [self._read([thread])[0] for thread in threads]
            what = "PostgreSQL reports that this thread's rows are damaged."
            gap = Gap("damaged-database", what, "Audit a backup of the database.")
            return [StoredThread(threads[0], [], [], gaps=(gap,))]
        by_thread: defaultdict[str, list[list[Any]]] = defaultdict(lambda: [[], [], []])
        for number, rows in enumerate(tables):
            for row in rows:
                by_thread[row[0]][number].append(row[1:])
        return [self._stored(thread, *by_thread[thread]) for thread in threads]

    def _fetch(self, threads: Sequence[str], *queries: str) -> list[list[Any]] | None:
        """Each query's rows for these threads, as of one moment; None if any are damaged."""
        ids = [thread for thread in threads if "\0" not in thread]
        with self._explained():
            try:
                with self._connection.transaction():
                    return [
                        self._connection.execute(query, (ids,), binary=True).fetchall()
                        for query in queries
                    ]
            except _DAMAGE:
                return None

    def _stored(
        self, thread: str, checkpoints: list[Any], writes: list[Any], blobs: list[Any]
    ) -> StoredThread:
        def blob(type_: str, size: int, content: bytes | None, query: str, *key: object) -> Blob:
            if size > INLINE_BYTES:
                return Blob(type_, deferred(size, partial(self._value, query, thread, *key)))
            return Blob(type_, content or b"")

        return StoredThread(
            thread,
            [
                CheckpointRow(
                    namespace,
                    id_,
                    parent,
                    blob("json", size, body, _ONE_CHECKPOINT, namespace, id_),
                    Blob("json", metadata or b""),
                )
                for namespace, id_, parent, size, body, metadata in checkpoints
            ],
            [
                WriteRow(
                    namespace,
                    id_,
                    task,
                    path,
                    index,
                    channel,
                    blob(type_, size, content, _ONE_WRITE, namespace, id_, task, index),
                )
                for namespace, id_, task, path, index, channel, type_, size, content in writes
            ],
            {row[:3]: blob(row[3], row[4], row[5], _ONE_BLOB, *row[:3]) for row in blobs},
        )

    def _value(self, query: str, *key: object) -> bytes | None:
        with self._explained():
            try:
                with self._connection.transaction():
                    row = self._connection.execute(self._shape + query, key, binary=True).fetchone()
            except _DAMAGE:
                return None
        return row[0] if row else None

    def _connect(self) -> psycopg.Connection[Any]:
        settings: dict[str, Any] = {"connect_timeout": 10, "application_name": "twice"}
        settings.update(self._settings)
        with self._explained():
            # Prepared statements would fail behind a transaction pooler.
            connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
        connection.read_only = True
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        return connection

    def _columns(self) -> dict[str, set[str]]:
        """Of each table, once they are known to be LangGraph's."""
        found = {}
        for table, needed in _COLUMNS.items():
            with self._explained(), self._connection.transaction():
                found[table] = {row[0] for row in self._connection.execute(_COLUMN_NAMES, (table,))}
            if "checkpoint_id" not in found["checkpoints"]:
                needed = needed - _NOT_SHALLOW.get(table, set())
            if not found[table] >= needed | {"thread_id", "checkpoint_ns"}:
                raise AuditError(
                    f"{self.location} has no `{table}` table as LangGraph writes it. If it is in"
                    " another schema, add ?options=-csearch_path%3DSCHEMA to the URL."
                )
        return found

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, UnicodeError) as error:
            reason = str(error).strip().partition("\n")[0]
            if password := self._settings.get("password"):
                reason = reason.replace(password, "***")
            fix = "Check the address, and that the role may SELECT from LangGraph's tables"
            if f'"{_NOT_IN_THE_CLEAR}"' in reason:
                fix = f"If it may have your password, {HOW_TO_TRUST}"
            # The cause is dropped, since it holds the connection and with it the password.
            raise AuditError(f"{self.location} cannot be read: {reason}. {fix}.") from None


def _borrows_password(settings: dict[str, str]) -> bool:
    """Whether libpq could send it one that the user keeps for another host."""
    redirects = settings.keys() & {"hostaddr", "service", "passfile"}
    is_offered = os.environ.keys() & {"PGPASSWORD", "PGSERVICE"}
    return not settings.get("password") and bool(redirects or is_offered)


def _parse(location: str) -> dict[str, str]:
    # SQLAlchemy's spelling names a driver, which libpq does not know.
    address = re.sub(r"(?i)^postgres(ql)?(\+\w+)?://", "postgresql://", location.strip())
    try:
        settings = {key: str(value) for key, value in conninfo_to_dict(address).items()}
    except (psycopg.Error, UnicodeError):
        settings = None
    # An unescaped @ or / in a password moves the rest of it into parts that are shown.
    if (
        settings is None
        or "@" in settings.get("host", "") + settings.get("dbname", "")
        or not re.fullmatch(r"[\d,]*", settings.get("port", ""))
    ):
        raise AuditError(
            "The PostgreSQL address cannot be parsed. Write it as"
            " postgresql://USER@HOST:PORT/DATABASE, and put the password in PGPASSWORD."
        )
    return settings
