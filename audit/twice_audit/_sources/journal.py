"""The journal: spans from OTLP JSON Lines, with each line's place in its hash chain checked."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
import orjson

from twice import _attributes as names
from twice._journal import HASH_LENGTH, HEAD, LOST_SUFFIX, SUFFIX, chain
from twice_audit._errors import AuditError
from twice_audit._records.base import Gap, Pointer, Source
from twice_audit._records.spans import Span

MAX_LINE_BYTES = 4 * 1024 * 1024
# orjson's own limit, at which it stops parsing.
MAX_NESTING = 1024
# A file that opens with this many lines of something else is not read to its end.
_PATIENCE = 200
_LATEST_TIME = 2**63 - 1
_THREAD_IN_DAMAGE = re.compile(
    rb'"%s","value":\{"stringValue":"([^"\\]+)"\}' % re.escape(names.THREAD.encode())
)
_UNREADABLE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


@dataclass(frozen=True)
class Damage:
    """A gap in a file, and the threads that were at work when it was made."""

    gap: Gap
    threads: tuple[str, ...]


@dataclass(frozen=True)
class ForeignSpan:
    """Another tracer's span. It is counted, not joined."""

    id: str


def journal_files(path: Path) -> list[Path]:
    """The files of a journal folder, loss marks included; or the one file that is named."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if file.suffix in (SUFFIX, LOST_SUFFIX))


def loss_mark(path: Path) -> Damage:
    """What an empty NAME.LINE.lost file stands for. Whole invocations may be among the losses."""
    what = f"The app could not write some of its journal, so records are missing ({path.name})."
    fix = "Free space where the journal is kept, and check that period against the provider's log."
    return Damage(Gap(f"lost:{path.name}", what, fix, evidence=(Pointer("file", path.name),)), ())


class JournalFile:
    """Reads one file, once. `named` says that the user pointed at it rather than at its folder."""

    def __init__(self, path: Path, marks: list[Path], *, named: bool) -> None:
        self._path = path
        self._named = named
        self._marks = {
            int(line): mark
            for mark in marks
            for stem, _, line in [mark.stem.rpartition(".")]
            if stem == path.stem and line.isdecimal()
        }
        self._hash: bytes | None = b""
        self._chained = False
        self._open: dict[str, str] = {}
        self._read = self._rejected = 0
        self._times: tuple[int, int] | None = None
        self._notes: list[str] = []

    def source(self) -> Source:
        first, last = self._times or (None, None)
        notes = tuple(self._notes)
        return Source("journal", str(self._path), self._read, self._rejected, first, last, notes)

    def __iter__(self) -> Iterator[Span | ForeignSpan | Damage]:
        for number, line in self._lines():
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                yield from self._parse(number, text, whole=line.endswith(b"\n"))
            if mark := self._marks.pop(number, None):
                yield Damage(loss_mark(mark).gap, self._at_work())
            if self._rejected > _PATIENCE and not self._read:
                break
        if self._named and not self._read:
            problem = "is not a journal (OTLP JSON Lines)" if self._rejected else "holds no span"
            raise AuditError(f"{self._path} {problem}. Point --spans at the app's journal folder.")

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        try:
            with self._path.open("rb") as file:
                for number, line in enumerate(
                    iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1
                ):
                    if len(line) > MAX_LINE_BYTES:
                        raise self._refusal(number, f"is longer than {MAX_LINE_BYTES >> 20} MiB")
                    yield number, line
        except OSError as error:
            raise AuditError(f"{self._path} cannot be read: {error.strerror}.") from error

    def _parse(
        self, number: int, text: bytes, *, whole: bool
    ) -> Iterator[Span | ForeignSpan | Damage]:
        at = f"{self._path.name}:{number}"
        try:
            resource, spans = _decode(orjson.loads(text), at)
        except (*_UNREADABLE, msgspec.ValidationError, RecursionError) as error:
            if "depth limit" in str(error) or "recursion" in str(error):
                raise self._refusal(number, f"is nested over {MAX_NESTING} deep") from error
            yield from self._unreadable(at, text, whole)
            return
        if (
            isinstance(version := resource.get(names.JOURNAL_FORMAT), int)
            and version > names.FORMAT
        ):
            raise AuditError(
                f"{self._path} is in journal format {version}. Upgrade Twice to read it."
            )
        self._read += 1
        ours = [span for span in spans if isinstance(span, Span)]
        if not self._follows(text, resource):
            self._notes.append(f"The hash chain breaks at line {number}.")
            what = f"The journal's hash chain breaks at {at}: a line was changed, added or removed."
            yield self._damage(at, what, *(span.thread for span in ours))
        for span in ours:
            self._track(span)
        yield from spans

    def _follows(self, text: bytes, resource: dict[str, Any]) -> bool:
        """Whether the line is the next link. After a break the chain is taken up from that line."""
        if names.JOURNAL_HASH not in resource:
            return not self._chained
        self._chained = True
        # Line 1 starts a chain wherever it stands, so files that were joined still verify.
        previous = b"" if resource.get(names.JOURNAL_LINE) == 1 else self._hash
        self._hash = str(resource[names.JOURNAL_HASH]).encode()
        tail = text[len(HEAD) + HASH_LENGTH :]
        # With no previous hash the line before was unreadable, which is reported already.
        return previous is None or (text.startswith(HEAD) and chain(previous, tail) == self._hash)

    def _unreadable(self, at: str, text: bytes, whole: bool) -> Iterator[Damage]:
        self._hash = None
        named = _THREAD_IN_DAMAGE.search(text)
        thread = named[1].decode(errors="replace") if named else None
        if not whole and HEAD.startswith(text[: len(HEAD)]):
            # What a kill or a full disk leaves. It matters only to work that was under way.
            self._notes.append("The last line is cut short.")
            if self._open:
                yield self._damage(at, f"The journal ends in the middle of a record ({at}).")
            return
        self._rejected += 1
        yield self._damage(at, f"A line of the journal cannot be read ({at}).", thread)

    def _track(self, span: Span) -> None:
        first, last = self._times or (span.start, span.start)
        self._times = (min(first, span.start), max(last, span.end or span.start))
        if span.end is not None:
            self._open.pop(span.id, None)
        elif span.thread:
            self._open[span.id] = span.thread

    def _at_work(self, *more: str | None) -> tuple[str, ...]:
        return tuple(sorted({*self._open.values(), *filter(None, more)}))

    def _damage(self, at: str, what: str, *threads: str | None) -> Damage:
        fix = "Restore the file from a backup, or check that period against the provider's log."
        pointer = Pointer("file", self._path.name, at)
        gap = Gap(f"journal:{self._path.name}", what, fix, evidence=(pointer,))
        return Damage(gap, self._at_work(*threads))

    def _refusal(self, number: int, problem: str) -> AuditError:
        return AuditError(f"{self._path}, line {number} {problem}, the limit for a journal's line.")


def _decode(line: Any, at: str) -> tuple[dict[str, Any], list[Span | ForeignSpan]]:
    resource: dict[str, Any] = {}
    spans: list[Span | ForeignSpan] = []
    for group in line["resourceSpans"]:
        resource = _attributes(group.get("resource", {}))
        chained = names.JOURNAL_HASH in resource
        for scope in group.get("scopeSpans", ()):
            spans += (_span(span, at, chained) for span in scope.get("spans", ()))
    return resource, spans


def _span(raw: Any, at: str, chained: bool) -> Span | ForeignSpan:
    fields = _attributes(raw)
    if names.ID not in fields:
        return ForeignSpan(f"{raw['traceId']}/{raw['spanId']}")
    start, end = int(raw["startTimeUnixNano"]), int(raw.get("endTimeUnixNano", 0))
    if not (0 < start <= _LATEST_TIME and 0 <= end <= _LATEST_TIME):
        raise ValueError("a time is out of range")
    fields.update(span_id=raw["spanId"], start=start, end=end or None, at=at, chained=chained)
    span = msgspec.convert(fields, Span)
    if span.amount is not None and not Decimal(span.amount).is_finite():
        raise ValueError("the amount is not a number")
    return span


def _attributes(holder: Any) -> dict[str, Any]:
    return {item["key"]: _value(item.get("value", {})) for item in holder.get("attributes", ())}


def _value(value: Any) -> Any:
    if "stringValue" in value:
        return value["stringValue"]
    if "intValue" in value:
        return int(value["intValue"])
    if "arrayValue" in value:
        return [_value(item) for item in value["arrayValue"].get("values", ())]
    return value.get("boolValue")
