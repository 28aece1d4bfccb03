"""Sorting spans by thread, on disk, so that memory does not grow with the case."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from msgspec import Struct

from twice._profiles import Profiles
from twice_audit._case import Case
from twice_audit._errors import AuditError
from twice_audit._index.progress import Progress, reported
from twice_audit._index.rows import pack, unpack
from twice_audit._join.gaps import outside_any_node
from twice_audit._join.requests import is_write
from twice_audit._join.traces import translate
from twice_audit._records.base import Gap, Source
from twice_audit._records.spans import ForeignSpan, Span
from twice_audit._sources.abridged_journal import AbridgedJournal
from twice_audit._sources.journal import JournalFile
from twice_audit._sources.spans.folder import Damage, is_mark, is_received, journal_files, mark_gap

# Where spans and gaps go that belong to no one thread. LangGraph allows no empty thread id.
NO_THREAD = ""
_BATCH = 20_000


class Staged(Struct):
    spans: list[Span] = []
    gaps: list[Gap] = []


class Staging:
    def __init__(self, db: sqlite3.Connection, profiles: Profiles) -> None:
        self._db = db
        self._profiles = profiles
        self._batch: dict[str, Staged] = defaultdict(Staged)
        # Other tracers' spans wait by trace: only a whole trace shows whose each of them is.
        self._traces: dict[str, list[ForeignSpan]] = defaultdict(list)
        self._batched = 0
        self._foreign = 0
        # Which thread each unfinished span from outside any node was put with.
        self._outsiders: dict[str, str] = {}
        self._noted: set[tuple[str, str | None]] = set()
        self.sources: list[Source] = []
        # The SQLite files that the case's own journal says its checkpoints are in.
        self.databases: dict[str, None] = {}
        # Where it would have looked for those that are not there.
        self.missing: list[str] = []
        db.execute("CREATE TEMP TABLE staged (thread TEXT, body BLOB)")
        db.execute("CREATE TEMP TABLE traces (trace TEXT, body BLOB)")

    def read(self, case: Case, progress: Progress) -> None:
        done: set[Path] = set()
        reader = AbridgedJournal if case.pack else JournalFile
        for place in map(Path, dict.fromkeys(filter(None, (case.journal, *case.spans)))):
            own = str(place) == case.journal
            files = journal_files(place)
            if not files and not own:
                raise AuditError(f"{place} holds no files of spans (.jsonl, .json, .gz).")
            marks = list(filter(is_mark, files))
            for mark in marks:
                self._add_damage(Damage(mark_gap(mark), ()))
            for path in files:
                if path not in done and not is_mark(path):
                    done.add(path)
                    file = reader(path, marks, named=path == place, profiles=self._profiles)
                    self._read_file(file, path, own and not is_received(path), progress)
        self._flush()
        self._translate_traces(progress)
        self._db.execute("CREATE INDEX temp.staged_by_thread ON staged (thread)")

    def threads(self) -> Iterator[str]:
        rows = self._db.execute(
            "SELECT DISTINCT thread FROM staged WHERE thread != ?", (NO_THREAD,)
        )
        return (thread for (thread,) in rows)

    def of_thread(self, thread: str) -> Staged:
        whole = Staged()
        for (body,) in self._db.execute("SELECT body FROM staged WHERE thread = ?", (thread,)):
            part = unpack(body, Staged)
            whole.spans += part.spans
            whole.gaps += part.gaps
        return whole

    def foreign_spans(self) -> int:
        """What must be added to the staged spans to make the number of distinct spans read."""
        return self._foreign

    def _read_file(self, file: JournalFile, path: Path, own: bool, progress: Progress) -> None:
        for item in reported(file, progress, f"Reading {path.name}", None):
            if isinstance(item, Span):
                self._batch[item.thread or self._place_outsider(item)].spans.append(item)
                if own and item.database:
                    self._note_database(item, path.parent)
            elif isinstance(item, ForeignSpan):
                self._traces[item.trace].append(item)
            else:
                self._add_damage(item)
            self._count(1)
        self.sources.append(file.source())

    def _translate_traces(self, progress: Progress) -> None:
        rows = self._db.execute("SELECT trace, body FROM traces ORDER BY trace, rowid DESC")
        traces = groupby(rows, key=lambda row: row[0])
        for _, parts in reported(traces, progress, "Reading other tracers' spans", None):
            spans = {s.id: s for _, body in parts for s in unpack(body, list[ForeignSpan])}
            records = translate(spans.values())
            self._foreign += len(spans) - len(records)
            for record in records:
                self._batch[record.thread or NO_THREAD].spans.append(record)
            self._count(len(records))
        self._flush()

    def _place_outsider(self, span: Span) -> str:
        """If one thread alone was at work in its process, a write from outside is taken as its."""
        thread = self._outsiders.get(span.id, self._outsiders.get(span.parent or ""))
        if thread is None:
            thread = span.nearby_threads[0] if len(span.nearby_threads) == 1 else NO_THREAD
            if span.type == "effect" or (span.type == "request" and is_write(span, self._profiles)):
                self._add_damage(Damage(outside_any_node(span), span.nearby_threads))
        if span.end is None:
            self._outsiders[span.id] = thread
        else:
            self._outsiders.pop(span.id, None)
        return thread

    def _note_database(self, span: Span, journal: Path) -> None:
        """A copy of a case reads its own copy of the database, if it has one."""
        if not span.database or (span.database, span.database_relative) in self._noted:
            return
        self._noted.add((span.database, span.database_relative))
        beside = [journal / span.database_relative] if span.database_relative else []
        for path in (*beside, Path(span.database)):
            if os.path.isfile(path):
                self.databases[str(path.resolve())] = None
                return
            self.missing.append(str(path))

    def _add_damage(self, damage: Damage) -> None:
        for thread in damage.threads or (NO_THREAD,):
            self._batch[thread].gaps.append(damage.gap)

    def _count(self, items: int) -> None:
        self._batched += items
        if self._batched >= _BATCH:
            self._flush()

    def _flush(self) -> None:
        rows = ((thread, pack(staged)) for thread, staged in self._batch.items())
        self._db.executemany("INSERT INTO staged VALUES (?, ?)", rows)
        self._batch.clear()
        traces = ((trace, pack(spans)) for trace, spans in self._traces.items())
        self._db.executemany("INSERT INTO traces VALUES (?, ?)", traces)
        self._traces.clear()
        self._batched = 0
