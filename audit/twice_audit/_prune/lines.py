"""Finding the lines of one file that hold removed threads, and what is to stand in their place."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from twice.formats import attributes as names
from twice.formats.journal import HEAD, chain
from twice.formats.profiles import Profiles
from twice_audit._prune.job import Job
from twice_audit._sources.abridged_journal import only_spans
from twice_audit._sources.journal import read_span
from twice_audit._sources.removals import NAMELESS, short_id
from twice_audit._sources.spans.compacted import DAMAGED, HASH, erased, is_erased, is_sealed
from twice_audit._sources.spans.documents import decode, lines_of
from twice_audit.model.spans import ForeignSpan, Span

_THREAD = re.compile(
    rb'"%s","value":\{"stringValue":"([^"\\]+)"\}' % re.escape(names.THREAD.encode())
)
_MENTIONS = (names.NEARBY_THREADS, names.OTHER_THREADS)


class Traces:
    """Whose another tracer's spans are. Only a whole trace shows that, and it may span files."""

    def __init__(self, files: list[Path], profiles: Profiles) -> None:
        self._files, self._profiles = files, profiles

    def owners(self, span: ForeignSpan) -> set[str]:
        """The nearest thread above it, or else all those of its trace."""
        links = self._links.get(span.trace, {})
        at: str | None = span.id
        for _ in links:
            at, thread = links.get(at or "", (None, None))
            if thread:
                return {thread}
            if not at:
                break
        return {thread for _, thread in links.values() if thread}

    @cached_property
    def _links(self) -> dict[str, dict[str, tuple[str | None, str | None]]]:
        links: dict[str, dict[str, tuple[str | None, str | None]]] = {}
        lines = (_text(line) for file in self._files for _, line in lines_of(file))
        for text in lines:
            for span in () if text.startswith(HEAD) else _spans_in(text, self._profiles) or ():
                if isinstance(span, ForeignSpan):
                    links.setdefault(span.trace, {})[span.id] = span.parent, span.thread
        return links


class Erasure:
    """Of one file, which is read once to make it."""

    def __init__(self, job: Job, path: Path, profiles: Profiles, traces: Traces) -> None:
        self._job, self._profiles, self._traces = job, profiles, traces
        self._quoted = msgspec.json.encode(job.thread.encode(errors="backslashreplace").decode())
        # Whose each span from outside any node is.
        self._outsiders: dict[str | None, str | None] = {}
        # By its number, what is left of each line that changes: spans, or a line of no chain.
        self.changes: dict[int, bytes] = {}
        # How many records of each pruned thread go.
        self.records: Counter[str] = Counter()
        self.is_emptied = bool(job.pruned or job.thread or job.removals.all_forgotten)
        for number, line in lines_of(path) if self.is_emptied else ():
            text = _text(line)
            if (rest := self._rest_of(text)) is not None:
                self.changes[number] = rest
            if rest or (rest is None and text and not _is_stand_in(text)):
                self.is_emptied = False

    def applied(self, lines: Iterable[bytes], *, in_place: bool = False) -> Iterator[bytes]:
        """As many lines. One stands in for a run of erased ones, or `in_place` one for each."""
        record, previous = self._job.record, b""
        # The hash before a run, and the last in it.
        run: tuple[bytes, bytes] | None = None
        for number, line in enumerate(lines, 1):
            text, rest = _text(line), self.changes.get(number)
            is_chained, is_whole = text.startswith(HEAD), line.endswith(b"\n")
            goes = is_chained and is_whole and (rest == b"" or _is_stand_in(text))
            before = _before(text, previous) if goes or rest is not None else None
            joins = goes and before == previous and number > 1 and not in_place
            if run and (joins or not text):
                yield b"\n"
            elif run:
                yield erased(*run, record)
                run = None
            if joins:
                run = run[0] if run else previous, text[HASH]
            elif run:
                pass
            elif rest is None:
                yield line
            elif not is_whole:
                # Still a line that was cut short.
                yield text[: HASH.stop].ljust(len(line)) if is_chained else b"{".ljust(len(line))
            elif is_chained and rest == DAMAGED:
                yield text[: HASH.stop] + b"\n"
            elif is_chained:
                yield erased(before, text[HASH], record, rest)
            else:
                yield rest or b"\n"
            previous = text[HASH] if is_chained else previous
        if run:
            yield erased(*run, record)

    def _rest_of(self, text: bytes) -> bytes | None:
        """None for a line that stays as it is."""
        job, is_chained = self._job, text.startswith(HEAD)
        is_named = bool(job.thread) and self._quoted in text
        if not text or (is_chained and not is_named and self._is_anothers(text)):
            return None
        if (spans := _spans_in(text, self._profiles)) is None:
            return DAMAGED if is_named else None
        kept = [span for span in spans if not self._goes(span)]
        if spans and not kept:
            return b""
        is_mentioned = is_named and any(
            job.thread in (*span.nearby_threads, *span.other_threads)
            for span in kept
            if isinstance(span, Span)
        )
        if not is_mentioned:
            return only_spans(text, kept, None) if len(kept) < len(spans) else None
        text = only_spans(text, kept, _Unnaming(job.thread))
        if is_chained:
            (span,) = msgspec.json.decode(text)["resourceSpans"][0]["scopeSpans"][0]["spans"]
            return msgspec.json.encode(span)
        return text

    def _is_anothers(self, text: bytes) -> bool:
        """Most lines need no parsing."""
        if not (found := _THREAD.search(text)):
            return False
        thread = found[1].decode(errors="replace")
        return thread not in self._job.pruned and not self._job.forgotten_until(thread)

    def _goes(self, span: Span | ForeignSpan) -> bool:
        job = self._job
        if isinstance(span, ForeignSpan):
            owners = self._traces.owners(span)
            limits = (max(job.forgotten_until(each), job.gone.get(each, 0)) for each in owners)
            return span.start <= min(limits, default=0)
        if not (thread := span.thread or self._owner(span)):
            return False
        if span.start <= job.forgotten_until(thread):
            return True
        goes = short_id(span) in job.pruned.get(thread, ())
        self.records[thread] += goes and span.chained
        return goes

    def _owner(self, span: Span) -> str | None:
        """As in the audit, what is outside any node is of the one thread that was at work."""
        alone = span.nearby_threads[0] if len(span.nearby_threads) == 1 else None
        owner = self._outsiders.get(span.id, self._outsiders.get(span.parent, alone))
        self._outsiders[span.id] = owner
        return owner


class _Unnaming:
    """Takes a thread's id out of the lists in other threads' spans."""

    def __init__(self, thread: str) -> None:
        self._item = {"stringValue": thread}

    def value(self, value: object, name: str = "") -> object:
        return value

    def attribute(self, name: str, value: dict[str, dict[str, list[object]]]) -> object:
        if name not in _MENTIONS:
            return value
        items = value["arrayValue"]["values"]
        nameless = [{"stringValue": NAMELESS} if item == self._item else item for item in items]
        return {"arrayValue": {"values": nameless}}


def _text(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


def _is_stand_in(text: bytes) -> bool:
    return is_erased(text) and b'"spans"' not in text


def _before(text: bytes, previous: bytes) -> bytes | None:
    """The hash that a line follows from; None if it breaks the chain, which must go on showing."""
    for hash in (previous, b""):
        if is_sealed(text, hash) or chain(hash, text[HASH.stop :]) == text[HASH]:
            return hash
    return None


def _spans_in(text: bytes, profiles: Profiles) -> list[Span | ForeignSpan] | None:
    try:
        return [
            read_span(raw, "", names.JOURNAL_HASH in resource, profiles)
            for resource, raws in decode(text)
            for raw in raws
        ]
    except (ValueError, RecursionError):
        return None
