"""A thread's spans, each once, with the way up from any of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import get_args

from twice_audit.model.run import Ending
from twice_audit.model.spans import Span

_ENDINGS: dict[str, Ending] = {name: name for name in get_args(Ending)}
# Of a span that was killed, or whose stream was dropped.
_CUT_SHORT = ("open", "closed")


class SpanTree:
    def __init__(self, records: Iterable[Span], removed_until: str = "") -> None:
        # The last checkpoint whose spans were pruned or forgotten.
        self.removed_until = removed_until
        by_id: dict[str, Span] = {}
        started: set[str] = set()
        for record in records:
            if record.whole or record.end is None or not record.chained:
                started.add(record.id)
            # An end record repeats all that its start record says.
            known = by_id.get(record.id)
            # An exporter's copy may have been cut down, so the journal's outranks it.
            if known is None or known.end is None or (record.end and not known.chained):
                by_id[record.id] = record
        self.by_id = by_id
        self.spans = sorted(by_id.values(), key=attrgetter("start", "id"))
        # Proof that the journal has lost something.
        self.strays = [
            span
            for span in self.spans
            if span.id not in started
            or (span.parent and span.parent not in by_id and span.type != "invocation")
        ]
        self._by_type: dict[str, list[Span]] = defaultdict(list)
        for span in self.spans:
            self._by_type[span.type].append(span)
        self._roots = [s for s in self.of_type("invocation") if not self.enclosing(s, "execution")]

    def with_spans(self, spans: Iterable[Span]) -> "SpanTree":
        """These spans in place of its own, with what is known to be lost of the journal."""
        tree = SpanTree(spans, self.removed_until)
        tree.strays = self.strays
        return tree

    def of_type(self, type: str) -> list[Span]:
        """Oldest first."""
        return self._by_type[type]

    def above(self, span: Span) -> Iterator[Span]:
        seen = {span.id}
        while (parent := self.by_id.get(span.parent or "")) and parent.id not in seen:
            seen.add(parent.id)
            yield parent
            span = parent

    def enclosing(self, span: Span, *types: str) -> Span | None:
        """The first of `above` that has one of these types. Written out, since it is hot."""
        found: Span | None = span
        # No longer a way than this, unless damage has made it a circle.
        for _ in self.spans:
            found = self.by_id.get(found.parent) if found and found.parent else None
            if found is None or found.id == span.id:
                break
            if found.type in types:
                return found
        return None

    def inside_execution(self, span: Span, type: str) -> Span | None:
        """The innermost span of this type between `span` and its execution."""
        found = self.enclosing(span, type, "execution")
        return found if found and found.type == type else None

    def root_invocations(self) -> list[Span]:
        return self._roots

    def busy_until(self, span: Span) -> int:
        """Its end; or if it never ran to one, the last thing that it is known to have done."""
        return self._last_signs[span.id] if span.outcome in _CUT_SHORT else span.end or span.start

    @cached_property
    def _last_signs(self) -> dict[str, int]:
        signs: dict[str, int] = defaultdict(int)
        for span in self.spans:
            moment = span.start if span.outcome == "closed" else span.end or span.start
            for holder in (span, *self.above(span)):
                if holder.outcome in _CUT_SHORT:
                    signs[holder.id] = max(signs[holder.id], moment)
        return signs


def clock_of(root: Span) -> str:
    """A journal is one worker's. An exporter's file may hold the spans of any number."""
    return root.at.rpartition(":")[0] if root.chained else root.id


def ending(span: Span) -> Ending:
    return _ENDINGS.get(span.outcome, "open")
