"""Reading files of spans onto the shelves, from the first part of each that has changed."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from msgspec import Struct

from twice.formats.profiles import Profiles
from twice_audit._index.crew import Crew
from twice_audit._index.freshness import digest_of, stamp_of
from twice_audit._index.rows import pack, unpack
from twice_audit._index.shelf import NO_THREAD, Shelf, Sorter, parcels
from twice_audit._index.span_parts import Batch, PartJob, PartResult, Range, batch_of, skim, survey
from twice_audit._runs.gaps import outside_any_node
from twice_audit._runs.requests import is_write
from twice_audit._sources.journal import JournalFile, ReaderState
from twice_audit._sources.spans.documents import Stretch, can_be_split
from twice_audit._sources.spans.folder import Damage
from twice_audit.model.progress import Progress
from twice_audit.model.spans import Span

PART_BYTES = 4 * 2**20
_BATCH = 20_000


class Reading(Struct):
    """A file's, after one of its parts."""

    bookmark: ReaderState = ReaderState()
    # Which thread each unfinished span from outside any node was put with.
    outsiders: dict[str, str] = {}
    databases: list[tuple[str, str | None]] = []


@dataclass
class _Part:
    number: int
    # None for all of a file that is small, or cannot be split.
    stretch: Stretch | None
    digest: str
    hash_before: bytes = b""


@dataclass
class SpanFile:
    path: Path
    reader: JournalFile
    # The marks that say where it has lost records.
    marks: list[Path]
    # Only a plain reader's work can be shared.
    is_plain: bool
    reading: Reading = field(default_factory=Reading)
    unread: list[_Part] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.origin = digest_of(str(self.path))[:16]
        # Taken before reading, so that a line which arrives meanwhile shows as a change next time.
        self.stamp = stamp_of([self.path, *self.marks])
        self.size = os.path.getsize(self.path) if os.path.exists(self.path) else 0


class SpanFiles:
    def __init__(
        self, db: sqlite3.Connection, threads: Shelf, traces: Shelf, profiles: Profiles, crew: Crew
    ) -> None:
        self._db = db
        self._threads = threads
        self._traces = traces
        self._profiles = profiles
        self._crew = crew

    def read(self, files: Sequence[SpanFile], progress: Progress) -> None:
        """Afterwards each file's `reading` is that at its end."""
        stamps = dict(self._db.execute("SELECT origin, stamp FROM span_files"))
        for origin in stamps.keys() - {file.origin for file in files}:
            self._forget(origin, 0)
            self._db.execute("DELETE FROM span_files WHERE origin = ?", (origin,))
        changed = [file for file in files if stamps.get(file.origin) != file.stamp]
        self._crew.enlist(if_large=sum(file.size for file in changed) > 6 * PART_BYTES)
        for file in changed:
            self._plan(file)
        for file in files:
            self._recall(file)
        parts = [(file, part) for file in changed for part in file.unread]
        skimmed = self._crew.map(skim, (self._guess(*each) for each in parts))
        for done, ((file, part), result) in enumerate(zip(parts, skimmed, strict=True)):
            progress("Reading spans", done, len(parts))
            self._take(file, part, result)

    def _plan(self, file: SpanFile) -> None:
        if file.is_plain and file.size > PART_BYTES and can_be_split(file.path):
            parts = list(self._split(file))
        else:
            parts = [_Part(0, None, file.stamp)]
        query = "SELECT part, digest FROM span_parts WHERE origin = ?"
        known = dict(self._db.execute(query, (file.origin,)))
        kept = next((p.number for p in parts if known.get(p.number) != p.digest), len(parts))
        self._forget(file.origin, kept)
        self._db.execute("REPLACE INTO span_files VALUES (?, ?)", (file.origin, file.stamp))
        file.unread = parts[kept:]

    def _split(self, file: SpanFile) -> Iterator[_Part]:
        """At the same offsets however long the file grows, so that early parts stay as they are."""
        starts = range(0, file.size, PART_BYTES)
        ranges = (Range(file.path, at, min(at + PART_BYTES, file.size), file.size) for at in starts)
        lines, hash = 0, b""
        surveys = (found for found in self._crew.map(survey, ranges) if found.stop > found.start)
        for number, found in enumerate(surveys):
            digest = digest_of(found.digest, file.marks)
            yield _Part(number, Stretch(found.start, found.stop, lines), digest, hash)
            lines, hash = lines + found.lines, found.hash

    def _guess(self, file: SpanFile, part: _Part) -> PartJob | None:
        """A large file that cannot be split is read here, a batch at a time."""
        is_bounded = part.stretch or file.size <= PART_BYTES
        if not file.is_plain or file.marks or not is_bounded:
            return None
        return PartJob(file.path, part.stretch, part.hash_before, self._profiles)

    def _take(self, file: SpanFile, part: _Part, skimmed: PartResult | None) -> None:
        reading, before = file.reading, file.reading.bookmark
        is_as_guessed = (before.hash, before.chained) == (part.hash_before, bool(part.hash_before))
        if before.is_hopeless:
            pass
        elif skimmed and is_as_guessed:
            self._shelve(file, part, skimmed.batch)
            reading.bookmark = skimmed.after(before)
        else:
            file.reader.resume(before)
            file.reader.stretch = part.stretch
            items = file.reader.items()
            while some := list(islice(items, _BATCH)):
                self._shelve(file, part, batch_of(some))
            reading.bookmark = file.reader.bookmark()
        row = (file.origin, part.number, part.digest, pack(reading))
        self._db.execute("INSERT INTO span_parts VALUES (?, ?, ?, ?)", row)

    def _shelve(self, file: SpanFile, part: _Part, batch: Batch) -> None:
        reading, outside = file.reading, Sorter()
        for span in batch.outsiders:
            self._place_outsider(span, reading.outsiders, outside)
        self._threads.put(file.origin, part.number, batch.threads + parcels(outside.threads))
        self._traces.put(file.origin, part.number, batch.traces)
        reading.databases = list(dict.fromkeys(reading.databases + batch.databases))

    def _place_outsider(self, span: Span, placed: dict[str, str], sorter: Sorter) -> None:
        """If one thread alone was at work in its process, a write from outside is taken as its."""
        thread = placed.get(span.id, placed.get(span.parent or ""))
        if thread is None:
            thread = span.nearby_threads[0] if len(span.nearby_threads) == 1 else NO_THREAD
            if span.type == "effect" or (span.type == "request" and is_write(span, self._profiles)):
                sorter.add_damage(Damage(outside_any_node(span), span.nearby_threads))
        if span.end is None:
            placed[span.id] = thread
        else:
            placed.pop(span.id, None)
        sorter.threads[thread].spans.append(span)

    def _recall(self, file: SpanFile) -> None:
        query = "SELECT body FROM span_parts WHERE origin = ? ORDER BY part DESC LIMIT 1"
        for (body,) in self._db.execute(query, (file.origin,)):
            file.reading = unpack(body, Reading)

    def _forget(self, origin: str, from_part: int) -> None:
        self._threads.drop(origin, from_part)
        self._traces.drop(origin, from_part)
        query = "DELETE FROM span_parts WHERE origin = ? AND part >= ?"
        self._db.execute(query, (origin, from_part))
