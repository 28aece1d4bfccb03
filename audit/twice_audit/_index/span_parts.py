"""A large file of spans as parts that any process can read, without the parts before them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import force_setattr, replace
from xxhash import xxh3_128_hexdigest

from twice import _attributes as names
from twice._journal import HASH_LENGTH, HEAD, chain
from twice._profiles import Profiles
from twice_audit._index.shelf import Parcel, Sorter, parcels
from twice_audit._records.spans import ForeignSpan, Span
from twice_audit._sources.journal import Bookmark, Item, JournalFile
from twice_audit._sources.spans.documents import MAX_DOCUMENT_BYTES, Stretch, opened
from twice_audit._sources.spans.folder import Damage

_TAIL = len(HEAD) + HASH_LENGTH
_ID = b'{"key":"%s","value":{"stringValue":"' % names.ID.encode()
_THREAD = b'{"key":"%s",' % names.THREAD.encode()
_END = b'"endTimeUnixNano":'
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
        content = file.read(max(range.stop - start, 0))
        if content and not content.endswith(b"\n"):
            content += file.readline(min(MAX_DOCUMENT_BYTES + 1, range.size - range.stop))
    link = _LINK.match(content, content.rfind(b"\n", 0, -1) + 1)
    digest = xxh3_128_hexdigest(content)
    return Survey(
        start, start + len(content), content.count(b"\n"), digest, link[1] if link else b""
    )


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


class Guess(Struct, frozen=True):
    """A part, to be read as if nothing were wrong with it, or with the line before it."""

    path: Path
    stretch: Stretch | None
    # That line's, if it looks like a journal's.
    hash: bytes
    profiles: Profiles


class Skimmed(Struct):
    batch: Batch
    bookmark: Bookmark
    # Spans that may have started in an earlier part.
    ended: set[str]

    def after(self, before: Bookmark) -> Bookmark:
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


def skim(guess: Guess | None) -> Skimmed | None:
    """None if anything is wrong: whom that concerns depends on all the lines before."""
    if not guess:
        return None
    reader = _Skimmer(guess.path, [], named=False, profiles=guess.profiles)
    reader.resume(Bookmark(hash=guess.hash, chained=bool(guess.hash)))
    reader.stretch = guess.stretch
    spans = []
    for item in reader.items():
        if isinstance(item, Damage):
            return None
        spans.append(item)
    bookmark = reader.bookmark()
    ended = {span.id for span in spans if span.end}
    return None if bookmark.notes else Skimmed(batch_of(spans), bookmark, ended)


class _Skimmer(JournalFile):
    """An end record repeats its start record, so a start whose end is at hand is only verified."""

    def items(self) -> Iterator[Item]:
        lines = [(number, line, *_sighting(line)) for number, line in self._lines()]
        ends = {id: number for number, _, id, is_end in lines if is_end}
        skipped = set()
        for number, line, id, is_end in lines:
            if not is_end and ends.get(id, 0) > number and self._is_next(line):
                self._hash, self._chained = line[len(HEAD) : _TAIL], True
                self._read += 1
                skipped.add(id)
            elif text := self._text(line):
                for item in self._parse(number, text, whole=line.endswith(b"\n")):
                    if is_end and id in skipped and isinstance(item, Span):
                        force_setattr(item, "whole", True)
                    yield item

    def _is_next(self, line: bytes) -> bool:
        previous = self._hash
        return previous is not None and chain(previous, line[_TAIL:-1]) == line[len(HEAD) : _TAIL]


def _sighting(line: bytes) -> tuple[bytes, bool]:
    """The id of the one span of a thread on a journal's line, if it is that, and whether it ends.

    Quotes in a value are escaped, so no value can pass for one of these marks.
    """
    at = line.find(_ID, _TAIL)
    if at < 0 or not line.startswith(HEAD) or line.rfind(_THREAD, 0, at) < 0:
        return b"", False
    at += len(_ID)
    id = line[at : line.find(b'"', at)]
    return (id, line.rfind(_END, at) > 0) if line.find(_ID, at) < 0 else (b"", False)
