"""The stage that sorts a case's spans by thread."""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from twice.formats.profiles import Profiles
from twice_audit._case import Case
from twice_audit._index.crew import Crew, in_batches
from twice_audit._index.rows import unpack
from twice_audit._index.shelf import NO_THREAD, Parcel, Shelf, Sorter, parcels
from twice_audit._index.span_files import SpanFile, SpanFiles
from twice_audit._runs.traces import translate
from twice_audit._sources.abridged_journal import AbridgedJournal
from twice_audit._sources.journal import JournalFile
from twice_audit._sources.spans.folder import is_mark, is_received, journal_files
from twice_audit._sources.spans.silent_workers import damage_of_marks
from twice_audit.model.base import Source
from twice_audit.model.errors import AuditError
from twice_audit.model.progress import Progress
from twice_audit.model.spans import ForeignSpan

# The origin of gaps that no line shows: marks in a folder, and the way a file ends.
_CASE = "case"


class Staging:
    def __init__(self, db: sqlite3.Connection, profiles: Profiles, crew: Crew) -> None:
        self._db = db
        self._profiles = profiles
        self._crew = crew
        self._threads = Shelf(db, "staged")
        self._traces = Shelf(db, "traces")
        self._damage = Sorter()
        self._ranks = {_CASE: -1}
        self.sources: list[Source] = []
        # The SQLite files that the case's own journal says its checkpoints are in.
        self.databases: dict[str, None] = {}

    def read(self, case: Case, progress: Progress) -> None:
        """Adds the threads whose spans have changed to `stale_threads`."""
        files = list(self._files(case))
        reading = SpanFiles(self._db, self._threads, self._traces, self._profiles, self._crew)
        reading.read(files, progress)
        for rank, file in enumerate(files):
            self._ranks[file.origin] = rank
            file.reader.resume(file.reading.bookmark)
            for damage in file.reader.ending():
                self._damage.add_damage(damage)
            self.sources.append(file.reader.source())
            if case.journal and file.path.is_relative_to(case.journal):
                self._note_databases(file)
        self._threads.drop(_CASE)
        self._threads.put(_CASE, 0, parcels(self._damage.threads))
        self._translate_traces(progress)
        self._db.execute(f"INSERT OR IGNORE INTO stale_threads {self._threads.changed}")

    def stale(self) -> Iterator[tuple[str, list[bytes]]]:
        """Each of `stale_threads`, with what is staged for it."""
        return self._threads.under("stale_threads", self._ranks)

    def _files(self, case: Case) -> Iterator[SpanFile]:
        done: set[Path] = set()
        reader = AbridgedJournal if case.pack else JournalFile
        for place in map(Path, dict.fromkeys(filter(None, (case.journal, *case.spans)))):
            found = journal_files(place)
            if not found and str(place) != case.journal:
                raise AuditError(f"{place} holds no files of spans (.jsonl, .json, .gz).")
            marks = list(filter(is_mark, found))
            for damage in damage_of_marks(found):
                self._damage.add_damage(damage)
            for path in found:
                if path not in done and not is_mark(path):
                    done.add(path)
                    file = reader(path, marks, named=path == place, profiles=self._profiles)
                    yield SpanFile(path, file, file.marks(), is_plain=not case.pack)

    def _note_databases(self, file: SpanFile) -> None:
        """A copy of a case reads its own copy of the database, if it has one."""
        for database, relative in () if is_received(file.path) else file.reading.databases:
            beside = [file.path.parent / relative] if relative else []
            if path := next(filter(os.path.isfile, (*beside, Path(database))), None):
                self.databases[str(path.resolve())] = None

    def _translate_traces(self, progress: Progress) -> None:
        db = self._db
        db.execute("CREATE TEMP TABLE stale_traces (id TEXT PRIMARY KEY) WITHOUT ROWID")
        total = db.execute(f"INSERT INTO stale_traces {self._traces.changed}").rowcount
        traces = in_batches(self._traces.under("stale_traces", self._ranks))
        done = 0
        for batch in self._crew.map(_translated, traces):
            progress("Reading other tracers' spans", done, total)
            done += len(batch)
            for trace, staged in batch:
                self._threads.drop(f"trace {trace}")
                self._threads.put(f"trace {trace}", 0, staged)


def _translated(traces: list[tuple[str, list[bytes]]]) -> list[tuple[str, list[Parcel]]]:
    return [(trace, _by_thread(bodies) if bodies else []) for trace, bodies in traces]


def _by_thread(bodies: list[bytes]) -> list[Parcel]:
    spans = {s.id: s for body in reversed(bodies) for s in unpack(body, list[ForeignSpan])}
    records, sorter = translate(spans.values()), Sorter()
    for record in records:
        sorter.threads[record.thread or NO_THREAD].spans.append(record)
    sorter.threads[next(iter(sorter.threads), NO_THREAD)].unjoined = len(spans) - len(records)
    return parcels(sorter.threads)
