"""A large file of spans as parts that any process can read, without the parts before them."""

import re
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from twice.formats.journal import HASH_LENGTH, HEAD
from twice.formats.profiles import Profiles
from twice_audit._index.shelf import Parcel, Sorter, parcels
from twice_audit._sources.journal import Item, ReaderState
from twice_audit._sources.journal_skimmer import JournalSkimmer
from twice_audit._sources.spans.documents import MAX_DOCUMENT_BYTES, Stretch, opened
from twice_audit._sources.spans.folder import Damage
from twice_audit.model.spans import ForeignSpan, Span

_LINK = re.compile(re.escape(HEAD) + b"([0-9a-f]{%d})" % HASH_LENGTH)


class Range(Struct, frozen=True):
    path: Path
    start: int
    stop: int
    # The file's when the audit began. What is appended later waits for the next.
    size: int


class Survey(Struct, frozen=True):
    """Of the lines that begin in a range."""

    start: int
    stop: int
    lines: int
    digest: str
    # The last line's, if it is a journal's.
    hash: bytes


def survey(range: Range) -> Survey:
    with opened(range.path) as (file, _):
        if range.start:
            file.seek(range.start - 1)
            file.readline(range.stop - range.start + 1)
        start = file.tell()
        if start < range.stop:
            file.seek(range.stop - 1)
            file.readline(min(MAX_DOCUMENT_BYTES + 1, range.size - range.stop) + 1)
        stop = file.tell()
        file.seek(start)
        content = file.read(stop - start)
    link = _LINK.match(content, content.rfind(b"\n", 0, -1) + 1)
    digest = xxh3_128_hexdigest(content)
    # Four times as quick as `count`.
    lines = sum(1 for _ in BytesIO(content))
    return Survey(start, stop, lines, digest, link[1] if link else b"")


class Batch(Struct):
    threads: list[Parcel]
    traces: list[Parcel]
    # Spans from outside any thread. Where they go depends on earlier parts.
    outsiders: list[Span]
    # Each SQLite file that a span names, and the way to it from the journal.
    databases: list[tuple[str, str | None]]


def batch_of(items: Iterable[Item]) -> Batch:
    sorter = Sorter()
    outsiders = []
    databases: dict[tuple[str, str | None], None] = {}
    for item in items:
        if isinstance(item, Span):
            if item.thread:
                sorter.threads[item.thread].spans.append(item)
            else:
                outsiders.append(item)
            if item.database:
                databases[item.database, item.database_relative] = None
        elif isinstance(item, ForeignSpan):
            sorter.traces[item.trace].append(item)
        else:
            sorter.add_damage(item)
    return Batch(parcels(sorter.threads), parcels(sorter.traces), outsiders, list(databases))


class PartJob(Struct, frozen=True):
    """A part, to be read as if nothing were wrong with it, or with the line before it."""

    path: Path
    stretch: Stretch | None
    # That line's, if it looks like a journal's.
    hash: bytes
    profiles: Profiles


class PartResult(Struct):
    batch: Batch
    bookmark: ReaderState
    # Spans that may have started in an earlier part.
    ended: set[str]

    def after(self, before: ReaderState) -> ReaderState:
        own = self.bookmark
        still_open = {id: thread for id, thread in before.open.items() if id not in self.ended}
        return replace(
            before,
            hash=own.hash,
            chained=own.chained,
            open=still_open | own.open,
            read=before.read + own.read,
            first=min(filter(None, (before.first, own.first)), default=None),
            last=max(filter(None, (before.last, own.last)), default=None),
        )


def skim(guess: PartJob | None) -> PartResult | None:
    """None if anything is wrong: whom that concerns depends on all the lines before."""
    if not guess:
        return None
    reader = JournalSkimmer(guess.path, [], named=False, profiles=guess.profiles)
    reader.resume(ReaderState(hash=guess.hash, chained=bool(guess.hash)))
    reader.stretch = guess.stretch
    spans = []
    for item in reader.items():
        if isinstance(item, Damage):
            return None
        spans.append(item)
    bookmark = reader.bookmark()
    ended = {span.id for span in spans if span.end}
    return None if bookmark.notes else PartResult(batch_of(spans), bookmark, ended)
