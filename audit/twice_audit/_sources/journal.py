"""One file of spans. If it is a journal, each line's place in its hash chain is checked."""

import codecs
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec import Struct

from twice.formats import attributes as names
from twice.formats.journal import FILE, HASH_LENGTH, HEAD, NEXT, PREVIOUS, REMOVED, chain
from twice.formats.otlp import is_spellable
from twice.formats.profiles import Profiles, load_profiles
from twice_audit._sources.spans import compacted
from twice_audit._sources.spans.documents import Stretch, decode, lines_of
from twice_audit._sources.spans.folder import (
    Damage,
    is_received,
    is_unfinished,
    journal_files,
    mark_gap,
)
from twice_audit._sources.spans.links import Link
from twice_audit._sources.spans.otlp import Fields, RawSpan, hex_id
from twice_audit.model.base import Gap, Pointer, Source
from twice_audit.model.errors import AuditError
from twice_audit.model.spans import ForeignSpan, Span

__all__ = ["Damage", "ForeignSpan", "JournalFile", "is_newer", "journal_files", "read_span"]

# A file that opens with this many lines of something else is not read to its end.
_PATIENCE = 200
_THREAD_IN_DAMAGE = re.compile(
    rb'"%s","value":\{"stringValue":"([^"\\]+)"\}' % re.escape(names.THREAD.encode())
)
_FORMATS = "Twice reads its own journals, OTLP JSON and JSON Lines, and Tempo's and Jaeger's JSON."
_RESTORE = "Restore the file from a backup, or check that period against the provider's log."

Item = Span | ForeignSpan | Damage


class ReaderState(Struct, frozen=True, kw_only=True):
    """Where the reading of a file stands, and what it has come to."""

    # None after a line that could not be read.
    hash: bytes | None = b""
    chained: bool = False
    # The thread of each span that has started and not ended.
    open: dict[str, str] = {}
    read: int = 0
    rejected: int = 0
    withheld: int = 0
    breaks: tuple[int, ...] = ()
    first: int | None = None
    last: int | None = None
    notes: tuple[str, ...] = ()
    problem: str = ""
    links: tuple[Link, ...] = ()

    @property
    def is_hopeless(self) -> bool:
        return self.rejected > _PATIENCE and not self.read


class JournalFile:
    """Reads one file, once. `named` says that the user pointed at it rather than at its folder."""

    def __init__(
        self, path: Path, marks: list[Path], *, named: bool, profiles: Profiles | None = None
    ) -> None:
        self._path = path
        self._name = path.name
        self._profiles = profiles or load_profiles({}, {})
        self._named = named
        # Only these lines are read; all, if it is None.
        self.stretch: Stretch | None = None
        self._marks = {
            int(line): mark
            for mark in marks
            for stem, _, line in [mark.stem.rpartition(".")]
            if stem == self._name.partition(".")[0] and line.isdecimal()
        }
        self.resume(ReaderState())

    def marks(self) -> list[Path]:
        return list(self._marks.values())

    def resume(self, at: ReaderState) -> None:
        self._hash, self._chained, self._open = at.hash, at.chained, dict(at.open)
        self._read, self._rejected, self._withheld = at.read, at.rejected, at.withheld
        self._breaks, self._notes, self._problem = list(at.breaks), list(at.notes), at.problem
        self._first, self._last = at.first, at.last
        self._links = dict.fromkeys(at.links)

    def bookmark(self) -> ReaderState:
        return ReaderState(
            hash=self._hash,
            chained=self._chained,
            open=dict(self._open),
            read=self._read,
            rejected=self._rejected,
            withheld=self._withheld,
            breaks=tuple(self._breaks),
            first=self._first,
            last=self._last,
            notes=tuple(self._notes),
            problem=self._problem,
            links=tuple(self._links),
        )

    def source(self) -> Source:
        read = (self._read, self._rejected, self._first, self._last, tuple(self._notes))
        breaks = tuple(self._breaks)
        return Source("journal", str(self._path), *read, breaks=breaks, withheld=self._withheld)

    def __iter__(self) -> Iterator[Item]:
        yield from self.items()
        yield from self.ending()

    def items(self) -> Iterator[Item]:
        for number, line in self._lines():
            if text := self._text(line):
                yield from self._parse(number, text, whole=line.endswith(b"\n"))
            if mark := self._marks.pop(number, None):
                yield Damage(mark_gap(mark), self._at_work())
            if self._rejected > _PATIENCE and not self._read:
                break

    def ending(self) -> Iterator[Damage]:
        """What is wrong with a file that ends here."""
        if self._named and not self._read:
            problem = f"is not a file of spans: {self._problem}" if self._problem else "is empty"
            raise AuditError(f"{self._path} {problem}. {_FORMATS}")
        if self._open and is_unfinished(self._path):
            yield self._damage(
                self._name,
                f"A forwarded journal ends while this thread was at work ({self._name}). "
                "Its worker is still busy, or died, perhaps with records unsent.",
                fix="If it died, check this thread against the provider's log.",
            )

    def _text(self, line: bytes) -> bytes:
        return line.removeprefix(codecs.BOM_UTF8).strip()

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        return lines_of(self._path, self.stretch)

    def _parse(self, number: int, text: bytes, *, whole: bool) -> Iterator[Item]:
        at = f"{self._name}:{number}"
        try:
            contents = decode(text)
        except ValueError as error:
            yield from self._unreadable(at, text, error, whole)
            return
        except RecursionError as error:
            raise AuditError(f"{self._path}, line {number} is nested too deep to read.") from error
        self._read += 1
        for resource, raws in contents:
            self._check_format(resource)
            follows = self._follows(text, resource)
            for way in (PREVIOUS, NEXT, REMOVED):
                if way in resource:
                    self._links[Link(str(resource.get(FILE, "")), way, str(resource[way]))] = None
            spans = []
            for raw in raws:
                try:
                    spans.append(read_span(raw, at, names.JOURNAL_HASH in resource, self._profiles))
                except ValueError as error:
                    yield from self._unreadable(at, text if len(raws) == 1 else b"", error, True)
            if not follows:
                self._breaks.append(number)
                self._notes.append(f"The hash chain breaks at line {number}.")
                what = "a line was changed, added or removed"
                threads = (span.thread for span in spans)
                yield self._damage(
                    at, f"The journal's hash chain breaks at {at}: {what}.", *threads
                )
            for span in spans:
                self._track(span)
                yield span

    def _check_format(self, resource: Fields) -> None:
        if is_newer(resource):
            version = resource[names.JOURNAL_FORMAT]
            raise AuditError(
                f"{self._path} is in journal format {version}. Upgrade Twice to read it."
            )

    def _follows(self, text: bytes, resource: Fields) -> bool:
        """Whether the line is the next link. After a break the chain is taken up from that line."""
        if names.JOURNAL_HASH not in resource:
            return not self._chained
        self._chained = True
        # Line 1 starts a chain wherever it stands, so files that were joined still verify.
        previous = b"" if resource.get(names.JOURNAL_LINE) == 1 else self._hash
        self._hash = str(resource[names.JOURNAL_HASH]).encode()
        if compacted.is_erased(text):
            return previous is None or any(compacted.is_sealed(text, at) for at in (previous, b""))
        tail = text[len(HEAD) + HASH_LENGTH :]
        # With no previous hash the line before was unreadable, which is reported already.
        return previous is None or (text.startswith(HEAD) and chain(previous, tail) == self._hash)

    def _unreadable(self, at: str, text: bytes, error: ValueError, whole: bool) -> Iterator[Damage]:
        self._hash = None
        self._problem = self._problem or str(error)
        named = _THREAD_IN_DAMAGE.search(text)
        thread = named[1].decode(errors="replace") if named else None
        # What a kill or a full disk leaves. It matters only to work that was under way, and
        # the collector never acknowledged it.
        if not whole and (HEAD.startswith(text[: len(HEAD)]) or is_received(self._path)):
            self._notes.append("The last line is cut short.")
            if self._open:
                yield self._damage(at, f"The journal ends in the middle of a record ({at}).")
            return
        self._rejected += 1
        yield self._damage(at, f"A line of spans cannot be read ({at}).", thread)

    def _track(self, span: Span | ForeignSpan) -> None:
        self._first = min(self._first or span.start, span.start) or self._first
        self._last = max(self._last or 0, span.end or span.start) or None
        if span.end is not None:
            self._open.pop(span.id, None)
        elif span.thread and isinstance(span, Span):
            self._open[span.id] = span.thread

    def _at_work(self, *more: str | None) -> tuple[str, ...]:
        return tuple(sorted({*self._open.values(), *filter(None, more)}))

    def _damage(
        self,
        at: str,
        what: str,
        *threads: str | None,
        fix: str = _RESTORE,
    ) -> Damage:
        gap = Gap(f"journal:{self._name}", what, fix, evidence=(Pointer("file", self._name, at),))
        return Damage(gap, self._at_work(*threads))


def is_newer(resource: Fields) -> bool:
    """Whether a later Twice wrote these spans, in a format that this one would misread."""
    version = resource.get(names.JOURNAL_FORMAT)
    return isinstance(version, int) and version > compacted.FORMAT


def read_span(raw: RawSpan, at: str, chained: bool, profiles: Profiles) -> Span | ForeignSpan:
    """Raises ValueError if it makes no sense."""
    fields = raw.fields()
    if names.ID not in fields:
        # It brings the readers of HTTP bodies, which are slow to load.
        from twice_audit._sources.spans.tracers import foreign_span

        return foreign_span(raw, fields, at, profiles)
    start, end = raw.times()
    if not start:
        raise ValueError("a span has no start time")
    span_id = hex_id(raw.span_id, 16)
    fields.update(span_id=span_id, start=start, end=end, at=at, chained=chained)
    fields.update(tracer=None, whole=False)
    span = msgspec.convert(fields, Span)
    if not has_sound_numbers(span):
        raise ValueError("an amount is not a number, or a number is out of range")
    return span


def has_sound_numbers(span: Span) -> bool:
    """Such as the recorder writes. The index has 64 bits, and an amount is spelled out in full."""
    counts = span.step, span.attempt, span.task_index, span.loaded_writes
    if max(map(abs, (*counts, span.code_line or 0, span.status or 0))) > 2**53:
        return False
    try:
        return span.amount is None or is_spellable(Decimal(span.amount))
    except ArithmeticError:
        return False
