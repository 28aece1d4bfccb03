"""Reading a case's files of spans into the index, in parts that are cached by their content."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec import Struct

from twice_audit._case import Case
from twice_audit._engine.removed import without_forgotten
from twice_audit._engine.span_parts import (
    NO_THREAD,
    Batch,
    PartJob,
    PartResult,
    Range,
    Sorter,
    batch_of,
    chunks,
    skim,
    survey,
)
from twice_audit._engine.stores import stamp_of
from twice_audit._engine.workers import Workers
from twice_audit._index.rows import digest_of, unpack
from twice_audit._index.writing import IndexWriter
from twice_audit._runs.gaps import outside_any_node
from twice_audit._runs.requests import is_write
from twice_audit._sources.abridged_journal import AbridgedJournal
from twice_audit._sources.journal import JournalFile, ReaderState
from twice_audit._sources.removals import Removals
from twice_audit._sources.spans.documents import Stretch, can_be_split
from twice_audit._sources.spans.folder import Damage, is_mark, is_received, journal_files
from twice_audit._sources.spans.links import LinkedFile, missing_files
from twice_audit._sources.spans.seen import Seen, chain_of
from twice_audit._sources.spans.silent_workers import damage_of_marks
from twice_audit.model.base import Source
from twice_audit.model.errors import AuditError
from twice_audit.model.progress import Progress
from twice_audit.model.spans import Span

PART_BYTES = 4 * 2**20
_BATCH = 20_000
# The origin of gaps that no line shows. A thread's spans are put in the order of their origins.
_CASE = "case"


class _Reading(Struct):
    """A file's, after one of its parts."""

    state: ReaderState = ReaderState()
    # Which thread each unfinished span from outside any node was put with.
    outsiders: dict[str, str] = {}
    databases: list[tuple[str, str | None]] = []
    chain: str | None = None


@dataclass
class _Part:
    number: int
    # None for all of a file that is small, or cannot be split.
    stretch: Stretch | None
    digest: int
    hash_before: bytes = b""


@dataclass
class _File:
    path: Path
    origin: str
    reader: JournalFile
    reading: _Reading = field(default_factory=_Reading)

    def __post_init__(self) -> None:
        # They say where it has lost records.
        self.marks = self.reader.marks()
        # Taken before reading, so that a line which arrives meanwhile shows as a change next time.
        self.stamp = stamp_of([self.path, *self.marks])
        self.size = os.path.getsize(self.path) if os.path.exists(self.path) else 0


def _linked(file: _File) -> LinkedFile:
    state, is_growing = file.reading.state, file.stamp != stamp_of([file.path, *file.marks])
    return LinkedFile(file.path, state.links, state.read, is_growing)


class SpanFiles:
    def __init__(
        self,
        case: Case,
        index: IndexWriter,
        workers: Workers,
        removals: Removals,
        progress: Progress,
    ) -> None:
        self._case, self._index, self._workers = case, index, workers
        self._profiles = case.profiles()
        self._removals = removals
        self._sift = partial(without_forgotten, removals=removals, is_back=index.has_spans)
        self._damage = Sorter()
        self._files = list(self._find())
        self.seen = Seen(Path(case.folder), may_write=not case.ad_hoc) if case.folder else None
        self.sources: list[Source] = []
        # The SQLite files that the case's own journal says its checkpoints are in.
        self.databases: dict[str, None] = {}

        self._read(progress)
        for file in self._files:
            self._finish(file)
        self._find_losses()
        for damage in missing_files(list(map(_linked, self._files)), in_a_pack=bool(case.pack)):
            self._damage.add_damage(damage)
        index.drop_parts(_CASE)
        index.put_chunks(_CASE, 0, list(self._sift(chunks(self._damage.threads))))

    def _find(self) -> Iterator[_File]:
        case, done = self._case, set()
        reader = AbridgedJournal if case.pack else JournalFile
        places = map(Path, dict.fromkeys(filter(None, (case.journal, *case.spans))))
        for number, place in enumerate(places):
            found = journal_files(place)
            if not found and str(place) != case.journal:
                raise AuditError(f"{place} holds no files of spans (.jsonl, .json, .gz).")
            marks = list(filter(is_mark, found))
            for damage in damage_of_marks(found):
                self._damage.add_damage(damage)
            for path in found:
                if path not in done and not is_mark(path):
                    done.add(path)
                    origin = f"file {number:04} {str(path.relative_to(place))!a}"
                    named = path == place
                    yield _File(
                        path, origin, reader(path, marks, named=named, profiles=self._profiles)
                    )

    def _read(self, progress: Progress) -> None:
        index, stamps = self._index, {file.origin: file.stamp for file in self._files}
        known = index.fact("span files", dict[str, int], {})
        # A file that a kill leaves half read must count as changed, and be dropped if it goes.
        index.put_fact("span files", dict.fromkeys(stamps, -1))
        for origin in known.keys() - stamps.keys():
            index.drop_parts(origin)
        changed = [file for file in self._files if known.get(file.origin) != file.stamp]
        self._workers.start_if_large(sum(file.size for file in changed) > 6 * PART_BYTES)
        parts = [(file, part) for file in changed for part in self._unread(file)]
        for file in self._files:
            if state := index.last_state(file.origin):
                file.reading = unpack(state, _Reading)
        results = self._workers.map(skim, (self._job(*each) for each in parts))
        for done, ((file, part), result) in enumerate(zip(parts, results, strict=True)):
            progress("Reading spans", done, len(parts))
            self._take(file, part, result)
            index.keep()
        index.put_fact("span files", stamps)

    def _unread(self, file: _File) -> list[_Part]:
        """A part's reading depends on those before it, so all after the first that differs."""
        if not self._case.pack and file.size > PART_BYTES and can_be_split(file.path):
            parts = list(self._split(file))
        else:
            parts = [_Part(0, None, file.stamp)]
        known = self._index.parts(file.origin)
        kept = next((p.number for p in parts if known.get(p.number) != p.digest), len(parts))
        self._index.drop_parts(file.origin, kept)
        return parts[kept:]

    def _split(self, file: _File) -> Iterator[_Part]:
        """At the same offsets however long the file grows, so that early parts stay as they are."""
        starts = range(0, file.size, PART_BYTES)
        ranges = (Range(file.path, at, min(at + PART_BYTES, file.size), file.size) for at in starts)
        lines, hash = 0, b""
        surveys = (found for found in self._workers.map(survey, ranges) if found.stop > found.start)
        for number, found in enumerate(surveys):
            digest = digest_of(found.digest, ascii(file.marks))
            yield _Part(number, Stretch(found.start, found.stop, lines), digest, hash)
            lines, hash = lines + found.lines, found.hash

    def _job(self, file: _File, part: _Part) -> PartJob | None:
        """A pack's file, or a large one that cannot be split, is read here, a batch at a time."""
        if self._case.pack or file.marks or not (part.stretch or file.size <= PART_BYTES):
            return None
        return PartJob(file.path, part.stretch, part.hash_before, self._profiles)

    def _take(self, file: _File, part: _Part, result: PartResult | None) -> None:
        reading, before = file.reading, file.reading.state
        if not part.number:
            reading.chain = chain_of(file.path)
        is_as_assumed = (before.hash, before.chained) == (part.hash_before, bool(part.hash_before))
        if before.is_hopeless:
            pass
        elif result and is_as_assumed:
            self._put(file, part, result.batch)
            reading.state = result.after(before)
        else:
            file.reader.resume(before)
            file.reader.stretch = part.stretch
            items = file.reader.items()
            while some := list(islice(items, _BATCH)):
                self._put(file, part, batch_of(some))
            reading.state = file.reader.bookmark()
        self._index.put_part(file.origin, part.number, part.digest, reading)

    def _put(self, file: _File, part: _Part, batch: Batch) -> None:
        reading, outside = file.reading, Sorter()
        for span in batch.outsiders:
            self._place_outsider(span, reading.outsiders, outside)
        threads = list(self._sift(batch.threads + chunks(outside.threads)))
        self._index.put_chunks(file.origin, part.number, threads, batch.traces)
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

    def _finish(self, file: _File) -> None:
        file.reader.resume(file.reading.state)
        for damage in file.reader.ending():
            self._damage.add_damage(damage)
        self.sources.append(file.reader.source())
        journal = self._case.journal
        if journal and file.path.is_relative_to(journal) and not is_received(file.path):
            # A record of a removal keeps those that only the erased lines named.
            erased = self._removals.databases.get(file.path, ())
            for database, relative in (*file.reading.databases, *erased):
                # A copy of a case reads its own copy of the database, if it has one.
                beside = [file.path.parent / relative] if relative else []
                if path := next(filter(os.path.isfile, (*beside, Path(database))), None):
                    self.databases[str(path.resolve())] = None

    def _find_losses(self) -> None:
        origins, journals = {file.path: file.origin for file in self._files}, defaultdict(list)
        for file in self._files:
            if file.reading.chain:
                journals[file.reading.chain].append(file.path)
        count = self._index.records_by_thread
        for loss in self.seen.losses(journals, lambda at: count(origins[at])) if self.seen else ():
            self._damage.add_damage(loss)
