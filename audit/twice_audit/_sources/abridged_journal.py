"""A file of spans as a pack holds it: other threads' lines withheld, other tracers' masked.

A line's hash comes from the hash before it and its own text. So a run of withheld lines is
replaced by a note of where the chain stood at its end, and the lines that stay are not touched.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Protocol

import msgspec
from msgspec import Meta, Struct

from twice.formats.profiles import Profiles
from twice_audit._sources.journal import Item, JournalFile
from twice_audit._sources.spans.folder import Damage
from twice_audit._sources.spans.otlp import hex_id
from twice_audit.model.base import Gap
from twice_audit.model.spans import ForeignSpan, Span

Keeps = Callable[[Span | ForeignSpan], bool]
# By the gap's name and the threads that it falls on.
_Damages = dict[tuple[str, tuple[str, ...]], Gap]
_NOTE = b'{"withheld":'
_HOLDERS = ("spans", "scopeSpans", "instrumentationLibrarySpans")
_OTHER_SIGNALS = ("resourceLogs", "resourceMetrics")


class Masks(Protocol):
    def value(self, value: Any, name: str = "") -> Any: ...

    def attribute(self, name: str, value: Any) -> Any: ...


class _Withheld(Struct, frozen=True, omit_defaults=True):
    withheld: Annotated[int, Meta(ge=0, lt=2**48)]
    # The last withheld line's. None if that line was unreadable, or the next one is rewritten.
    hash: str | None
    chained: bool = True
    # What was wrong with those lines, and which of the remaining threads were at work.
    damage: tuple[tuple[Gap, tuple[str, ...]], ...] = ()


class AbridgedJournal(JournalFile):
    """Only a pack's journals are read so. Anywhere else, a note is a line that cannot be read."""

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        """With the numbers that the lines have in the original."""
        number = 0
        for _, line in super()._lines():
            note = _note_in(line)
            last = number + (note.withheld if note else 1)
            yield from ((at, b"") for at in sorted(self._marks) if number < at < last)
            yield last, line
            number = last

    def _parse(self, number: int, text: bytes, *, whole: bool) -> Iterator[Item]:
        if note := _note_in(text):
            self._hash = None if note.hash is None else note.hash.encode()
            self._chained = note.chained
            self._withheld += note.withheld
            if note.damage:
                self._notes.append(f"A withheld line was damaged, at or before line {number}.")
            yield from (Damage(gap, threads) for gap, threads in note.damage)
        else:
            yield from super()._parse(number, text, whole=whole)


class Abridger(JournalFile):
    def __init__(
        self, path: Path, profiles: Profiles, threads: set[str], keeps: Keeps, masks: Masks | None
    ) -> None:
        super().__init__(path, [], named=False, profiles=profiles)
        self._threads = threads
        self._keeps = keeps
        self._masks = masks
        # Whether anything in the file bears on the threads.
        self.is_relevant = False

    def abridged(self) -> Iterator[bytes]:
        withheld = 0
        damage: _Damages = {}
        for number, line in self._lines():
            hash, chained, text = self._hash, self._chained, self._text(line)
            items = list(self._parse(number, text, whole=line.endswith(b"\n"))) if text else []
            kept = [item for item in items if not isinstance(item, Damage) and self._keeps(item)]
            # One span to a line is how a journal has them. Anything else is written anew.
            is_verbatim = len(kept) == text.count(b'"spanId"') == 1 and b"\n" not in text
            if self._masks and is_verbatim:
                is_verbatim = isinstance(kept[0], Span) and kept[0].chained
            if not is_verbatim:
                damage |= self._bearing(item for item in items if isinstance(item, Damage))
            if not kept:
                withheld += 1
                continue
            self.is_relevant = True
            if withheld or damage or (self._chained and not is_verbatim):
                yield _note(withheld, hash if is_verbatim else None, chained, damage)
                withheld, damage = 0, {}
            yield line if is_verbatim else only_spans(text, kept, self._masks)
        if withheld:
            self.is_relevant |= bool(damage)
            yield _note(withheld, self._hash, self._chained, damage)

    def _bearing(self, found: Iterable[Damage]) -> _Damages:
        ours = ((d, tuple(t for t in d.threads if t in self._threads)) for d in found)
        return {(d.gap.name, threads): d.gap for d, threads in ours if threads or not d.threads}


def _note(count: int, hash: bytes | None, chained: bool, damage: _Damages) -> bytes:
    gaps = tuple((gap, threads) for (_, threads), gap in damage.items())
    note = _Withheld(count, None if hash is None else hash.decode(), chained, gaps)
    return msgspec.json.encode(note) + b"\n"


def _note_in(line: bytes) -> _Withheld | None:
    try:
        return msgspec.json.decode(line, type=_Withheld) if line.startswith(_NOTE) else None
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return None


def only_spans(text: bytes, kept: list[Span | ForeignSpan], masks: Masks | None) -> bytes:
    """An exporter's document holds a batch of spans, which may be several threads'."""
    ids = {span.span_id if isinstance(span, Span) else span.id for span in kept}

    def is_kept(span: dict[str, Any]) -> bool:
        try:
            return hex_id(span.get("spanId") or span.get("spanID"), 16) in ids
        except ValueError:
            return False

    def pruned(value: Any, name: str = "") -> Any:
        if isinstance(value, list):
            parts = (pruned(item, name) for item in value if name != "spans" or is_kept(item))
            return [part for part in parts if not _is_emptied(part)]
        if not isinstance(value, dict):
            return masks.value(value, name) if masks else value
        if "key" in value and "value" in value:
            item = masks.attribute(value["key"], value["value"]) if masks else value["value"]
            return {**value, "value": item}
        return {key: pruned(item, key) for key, item in value.items() if key not in _OTHER_SIGNALS}

    documents = map(pruned, msgspec.json.Decoder().decode_lines(text))
    return b" ".join(map(msgspec.json.encode, documents)) + b"\n"


def _is_emptied(part: Any) -> bool:
    """Whether it only described spans that are gone: their scope, resource or trace."""
    return isinstance(part, dict) and any(part.get(name) == [] for name in _HOLDERS)
