"""A large file of spans as parts that any process can read, and their spans sorted by thread."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from twice.formats.profiles import Profiles
from twice_audit._index.cache import Unit
from twice_audit._index.rows import Rows, SpanChunk, pack, unpack
from twice_audit._runs.traces import translate
from twice_audit._sources.journal import Item, ReaderState
from twice_audit._sources.journal_skimmer import JournalSkimmer
from twice_audit._sources.spans.compacted import LINK
from twice_audit._sources.spans.documents import MAX_DOCUMENT_BYTES, Stretch, opened
from twice_audit._sources.spans.folder import Damage
from twice_audit.model.base import Gap
from twice_audit.model.spans import ForeignSpan, Span

# Where spans and gaps go that belong to no one thread. LangGraph allows no empty thread id.
NO_THREAD = ""


class ThreadSpans(Struct, array_like=True, gc=False):
    spans: list[Span] = []
    gaps: list[Gap] = []
    # What must be added to `spans` to make the number of distinct spans that were read.
    unjoined: int = 0


class Sorter:
    """Spans by thread. Other tracers' wait by trace: only a whole trace shows whose they are."""

    def __init__(self) -> None:
        self.threads: dict[str, ThreadSpans] = defaultdict(ThreadSpans)
        self.traces: dict[str, list[ForeignSpan]] = defaultdict(list)

    def add_damage(self, damage: Damage) -> None:
        for thread in damage.threads or (NO_THREAD,):
            self.threads[thread].gaps.append(damage.gap)


def chunks(threads: Mapping[str, ThreadSpans]) -> list[SpanChunk]:
    return [
        (thread, sum([span.chained + span.whole for span in held.spans]), pack(held))
        for thread, held in threads.items()
    ]


def joined(found: Iterable[tuple[str, int, bytes]]) -> ThreadSpans:
    """From chunks, each with its origin and its place there."""
    whole = ThreadSpans()
    for *_, body in sorted(found):
        chunk = unpack(body, ThreadSpans)
        whole.spans += chunk.spans
        whole.gaps += chunk.gaps
        whole.unjoined += chunk.unjoined
    return whole


def translate_traces(units: list[Unit]) -> Rows:
    rows = Rows()
    for trace, found in units:
        bodies = (body for *_, body in sorted(found, reverse=True))
        spans = {span.id: span for body in bodies for span in unpack(body, list[ForeignSpan])}
        records, sorter = translate(spans.values()), Sorter()
        for record in records:
            sorter.threads[record.thread or NO_THREAD].spans.append(record)
        sorter.threads[next(iter(sorter.threads), NO_THREAD)].unjoined = len(spans) - len(records)
        rows.add_chunks(f"trace {trace}", 0, chunks(sorter.threads))
    return rows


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
    link = LINK.match(content, content.rfind(b"\n", 0, -1) + 1)
    digest = xxh3_128_hexdigest(content)
    # Four times as quick as `count`.
    lines = sum(1 for _ in BytesIO(content))
    return Survey(start, stop, lines, digest, link[1] if link else b"")


class Batch(Struct):
    threads: list[SpanChunk]
    traces: list[SpanChunk]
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
    traces = [(trace, 0, pack(spans)) for trace, spans in sorter.traces.items()]
    return Batch(chunks(sorter.threads), traces, outsiders, list(databases))


class PartJob(Struct, frozen=True):
    """A part, to be read as if nothing were wrong with it, or with the line before it."""

    path: Path
    stretch: Stretch | None
    # That line's, if it looks like a journal's.
    hash: bytes
    profiles: Profiles


class PartResult(Struct):
    batch: Batch
    state: ReaderState
    # Spans that may have started in an earlier part.
    ended: set[str]

    def after(self, before: ReaderState) -> ReaderState:
        own = self.state
        still_open = {id: thread for id, thread in before.open.items() if id not in self.ended}
        return replace(
            before,
            hash=own.hash,
            chained=own.chained,
            open=still_open | own.open,
            read=before.read + own.read,
            links=before.links + own.links,
            first=min(filter(None, (before.first, own.first)), default=None),
            last=max(filter(None, (before.last, own.last)), default=None),
        )


def skim(job: PartJob | None) -> PartResult | None:
    """None if anything is wrong: whom that concerns depends on all the lines before."""
    if not job:
        return None
    reader = JournalSkimmer(job.path, [], named=False, profiles=job.profiles)
    reader.resume(ReaderState(hash=job.hash, chained=bool(job.hash)))
    reader.stretch = job.stretch
    spans = []
    for item in reader.items():
        if isinstance(item, Damage):
            return None
        spans.append(item)
    bookmark = reader.bookmark()
    ended = {span.id for span in spans if span.end}
    return None if bookmark.notes else PartResult(batch_of(spans), bookmark, ended)
