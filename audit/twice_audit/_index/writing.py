"""An index that is being brought up to date."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

import msgspec

from twice_audit._index import schema, summary
from twice_audit._index.accounts import AccountTables
from twice_audit._index.cache import EFFECTS, Cache, Input
from twice_audit._index.logs import LogTables
from twice_audit._index.lookup import Lookup
from twice_audit._index.reading import Revision, is_whole
from twice_audit._index.records import RecordTable
from twice_audit._index.rows import Rows, SpanChunk, count, digest_of, get_fact, pack
from twice_audit.model.base import Source
from twice_audit.model.findings import SEVERITIES, Finding

T = TypeVar("T")

# How long to wait for another process that is refreshing the same index.
_PATIENCE_SECONDS = 3600
# Sorting for an index takes as much again. More is no quicker, as the system caches the file.
_CACHE_KIB = 24 * 1024
_ROWS_AT_ONCE = 25
# The most work that a kill undoes, in an audit from nothing.
KEEP_SECONDS = 20
_DRAFT = ".next"
_OF_A_VERDICT = [Input(each, "thread") for each in ("threads", "finding_threads", "effect_threads")]


@contextmanager
def writing(path: Path, basis: int) -> Iterator["IndexWriter"]:
    """Readers see the old audit until the new one is whole, also after a kill.

    `basis` is a digest of all that bears on every result. On another, none stands, and the new
    audit is made in a file beside the old.
    """
    draft = Path(f"{path}{_DRAFT}")
    with _locked(path) as db:
        if is_whole(db) and _basis(db) != basis:
            with _locked(draft) as beside:
                yield IndexWriter(beside, basis)
                beside.execute("COMMIT")
            schema.copy_from(db, draft)
        else:
            yield IndexWriter(db, basis)
        # While no other audit can have begun one. Windows keeps an open file until the next audit.
        with suppress(PermissionError):
            discard(draft)
        db.execute("COMMIT")
    # Only now: nobody reads an index before its first audit, which a log would write twice.
    # If another audit holds the lock, that one will.
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path, timeout=1)) as db:
        db.execute("PRAGMA journal_mode = WAL")


def discard(path: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal", _DRAFT, f"{_DRAFT}-journal"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[sqlite3.Connection]:
    # SQLite gives its side files the same mode. Closing the file would drop this process's locks.
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    with closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)) as db:
        for setting in ("page_size = 16384", "synchronous = NORMAL", f"cache_size = -{_CACHE_KIB}"):
            db.execute(f"PRAGMA {setting}")
        # So that a row which REPLACE deletes is noted as written.
        db.execute("PRAGMA recursive_triggers = ON")
        db.create_function("digest_of", -1, digest_of, deterministic=True)
        db.execute("BEGIN IMMEDIATE")
        yield db


def _basis(db: sqlite3.Connection) -> int | None:
    with suppress(sqlite3.OperationalError, msgspec.MsgspecError):
        return get_fact(db, "basis", int, -1)
    return None


class IndexWriter:
    def __init__(self, db: sqlite3.Connection, basis: int) -> None:
        self._db = db
        if _basis(db) != basis:
            schema.start_afresh(db)
            self.put_fact("basis", basis)
        # Whether it holds no audit yet, though it may hold the work of one that was killed.
        self.is_new = not is_whole(db)
        self._kept = time.monotonic()
        db.execute("CREATE TEMP TABLE listed (thread TEXT PRIMARY KEY, digest) WITHOUT ROWID")
        self.cache = Cache(db)
        self.logs = LogTables(db)
        self.records = RecordTable(db)
        self.accounts = AccountTables(db)

    def fact(self, name: str, type: type[T], default: T) -> T:
        return get_fact(self._db, name, type, default)

    def put_fact(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO facts VALUES (?, ?)", (name, pack(value)))

    def keep(self) -> None:
        """Call it where the next audit could go on from. Now and then, a new index is committed."""
        if self.is_new and time.monotonic() - self._kept >= KEEP_SECONDS:
            # The lock then outlasts a transaction.
            for statement in ("PRAGMA locking_mode = EXCLUSIVE", "COMMIT", "BEGIN IMMEDIATE"):
                self._db.execute(statement)
            self._kept = time.monotonic()

    def store(self, rows: Rows) -> None:
        for table, added in rows.tables.items():
            self._insert(table, added)

    def _insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        """Many to a statement, which saves a third of the cost of a narrow row."""
        if rows:
            row = f"({', '.join('?' * len(rows[0]))})"
            insert = f"INSERT OR IGNORE INTO {table} VALUES {row}"
            rest = len(rows) - len(rows) % _ROWS_AT_ONCE
            if rest:
                cells = chain.from_iterable(rows[:rest])
                many = zip(*[cells] * (len(rows[0]) * _ROWS_AT_ONCE), strict=True)
                self._db.executemany(insert + f", {row}" * (_ROWS_AT_ONCE - 1), many)
            self._db.executemany(insert, rows[rest:])

    def parts(self, origin: str) -> dict[int, int]:
        """The digest of each part of a file that has been read."""
        return dict(
            self._db.execute("SELECT part, digest FROM span_parts WHERE origin = ?", (origin,))
        )

    def put_part(self, origin: str, part: int, digest: int, state: object) -> None:
        row = (origin, part, digest, pack(state))
        self._db.execute("INSERT INTO span_parts VALUES (?, ?, ?, ?)", row)

    def last_state(self, origin: str) -> bytes | None:
        query = "SELECT body FROM span_parts WHERE origin = ? ORDER BY part DESC LIMIT 1"
        return next((body for (body,) in self._db.execute(query, (origin,))), None)

    def put_chunks(
        self, origin: str, part: int, threads: list[SpanChunk], traces: Iterable[SpanChunk] = ()
    ) -> None:
        rows = Rows()
        rows.add_chunks(origin, part, threads, traces)
        self.store(rows)

    def drop_parts(self, origin: str, first: int = 0) -> None:
        for table in ("span_parts", "spans_by_thread", "spans_by_trace"):
            self._db.execute(f"DELETE FROM {table} WHERE origin = ? AND part >= ?", (origin, first))

    def records_by_thread(self, origin: str) -> dict[str, int]:
        query = (
            "SELECT key, sum(records) FROM spans_by_thread WHERE origin = ? AND records GROUP BY 1"
        )
        return dict(self._db.execute(query, (origin,)))

    def put_stored(self, store: int, pages: Iterable[list[tuple[str, int]]]) -> None:
        """A store's threads, each with a digest of what listing it showed."""
        db, listed = self._db, "SELECT digest FROM listed WHERE thread = stored_threads.thread"
        for page in pages:
            self._insert("listed", page)
        db.execute(f"DELETE FROM stored_threads WHERE store = {store} AND digest IS NOT ({listed})")
        db.execute(
            f"INSERT OR IGNORE INTO stored_threads SELECT thread, {store}, digest FROM listed"
        )
        db.execute("DELETE FROM listed")

    def versions(self, store: int) -> tuple[int, Iterator[tuple[str, bytes]]]:
        """How many of its threads have been read, and the version that each had then."""
        read = f"thread_versions WHERE store = {store}"
        return count(self._db, read), self._db.execute(f"SELECT thread, version FROM {read}")

    def store_source(self, store: int, location: str) -> Source:
        query = (
            "SELECT ifnull(sum(read), 0), ifnull(sum(rejected), 0), min(first), max(last) "
            "FROM checkpoint_counts WHERE store = ?"
        )
        return Source("checkpoints", location, *self._db.execute(query, (store,)).fetchone())

    def has_threads(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM threads").fetchone())

    def has_thread(self, thread: str) -> bool:
        return bool(
            self._db.execute("SELECT 1 FROM threads WHERE thread = ?", (thread,)).fetchone()
        )

    def has_spans(self, thread: str) -> bool:
        query = "SELECT 1 FROM spans_by_thread WHERE key = ? AND records"
        return bool(self._db.execute(query, (thread,)).fetchone())

    def has_unstored_threads(self) -> bool:
        """Whether some have spans, and no checkpoints."""
        unstored = "spans_by_thread WHERE key NOT IN (SELECT thread FROM stored_threads)"
        return bool(count(self._db, f"{unstored} AND key != ''"))

    def lapsed_keys(self, now: int) -> int:
        return count(self._db, f"effects WHERE lapse < {now}")

    def void_effects(self, times: Sequence[int], logs_moved_from: int | None) -> None:
        """Those with a key that lapses between the two times, or that await a log's moved end."""
        query = (
            "SELECT id FROM effects WHERE lapse >= ? AND lapse < ? "
            "UNION ALL SELECT id FROM effects WHERE awaits_log AND awaits_log >= ?"
        )
        self.cache.void(EFFECTS, self._db.execute(query, (*sorted(times), logs_moved_from)))

    def lookup(self) -> Lookup:
        """Ask only once every thread is in the index."""
        schema.add_indexes(self._db, schema.REQUEST_INDEXES)
        return Lookup(self._db)

    def put_case_findings(self, findings: Iterable[Finding]) -> None:
        """In place of the last audit's: those that no unit of any stage makes."""
        theirs = "FROM findings WHERE level = 'case'"
        if not self.is_new:
            for table in ("finding_threads", "amounts"):
                self._db.execute(f"DELETE FROM {table} WHERE finding IN (SELECT id {theirs})")
            self._db.execute(f"DELETE {theirs}")
        rows = Rows()
        rows.add_findings("case", "", findings)
        self.store(rows)

    def findings_by_rule(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT rule, count(*) FROM findings GROUP BY rule"))

    def index_groups(self) -> None:
        schema.add_indexes(self._db, schema.GROUP_INDEXES)

    def shared_alarms(self) -> dict[str, list[str]]:
        """The threads' ids of each finding above `info` that has several."""
        found = self._db.execute(
            "SELECT finding, ifnull(id, thread) FROM finding_threads "
            "LEFT JOIN namesakes USING (thread) WHERE severity < ? ORDER BY 1, 2",
            (SEVERITIES.index("info"),),
        )
        each = ((id, [row[1] for row in rows]) for id, rows in groupby(found, itemgetter(0)))
        return {id: threads for id, threads in each if len(threads) > 1}

    def sum_up(self, sources: list[Source], noted_databases: tuple[str, ...]) -> None:
        with self.cache.watching("verdicts", _OF_A_VERDICT) as threads:
            summary.give_verdicts(self._db, threads)
        schema.add_indexes(self._db, schema.PAGE_INDEXES)
        self.put_fact("totals", summary.totals(self._db))
        self.put_fact("summary", summary.summarise(self._db))
        self.put_fact("sources", sources)
        self.put_fact("revision", Revision(os.urandom(8), noted_databases))
