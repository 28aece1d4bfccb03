"""Which spans and which rows of a provider's log are some threads' own."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import takewhile

from twice_audit._runs.traces import unnamed_thread
from twice_audit._scope import Scope
from twice_audit.model.provider import Record, RejectedRow, SkippedRow
from twice_audit.model.spans import ForeignSpan, Span

# A trace, and a span's id in it.
_Key = tuple[str, str]
_WITHHELD = "it is left out of this pack, since it may be another thread's"


class Belonging:
    def __init__(self, scope: Scope, all_spans: Callable[[], Iterable[object]]) -> None:
        self._all_spans = all_spans
        effects = list(scope.effects())
        records = [record for effect in effects for record in scope.index.records_of(effect.id)]
        # A gap of the whole case goes with the pack, and the rows that it cites may be anyone's.
        self._unowned = {p for f in scope.findings() if not f.threads for p in f.evidence}
        self._pointers = {
            *(p for finding in scope.findings() if finding.threads for p in finding.evidence),
            *(request.pointer for effect in effects for request in effect.requests),
        }
        self._threads = set(scope.chosen)
        self._span_ids = {p.id for p in self._pointers | self._unowned if p.type == "span"}
        self._entries = {record.entry for record in records if record.entry}
        self._records = {(record.kind, record.id) for record in records}
        self._undone = [record for record in records if record.status != "done"]
        # The spans from outside any node that have been kept, so that those beneath them are too.
        self._outsiders: set[str | None] = set()

    def has_span(self, span: Span | ForeignSpan) -> bool:
        """Ask in the journal's order."""
        if isinstance(span, ForeignSpan):
            owners = self._owners[span.trace, span.id] or {unnamed_thread(span)}
            return owners <= self._threads
        if span.thread:
            return span.thread in self._threads
        is_ours = (
            (bool(span.nearby_threads) and self._threads.issuperset(span.nearby_threads))
            or (not span.nearby_threads and span.span_id in self._span_ids)
            or not self._outsiders.isdisjoint((span.id, span.parent))
        )
        if is_ours:
            self._outsiders.add(span.id)
        return is_ours

    def part_of(self, row: Record | SkippedRow | RejectedRow) -> Record | RejectedRow | None:
        if isinstance(row, SkippedRow):
            return None
        if self._has_row(row):
            return row
        return RejectedRow(row.pointer, _WITHHELD) if row.pointer in self._unowned else None

    def _has_row(self, row: Record | RejectedRow) -> bool:
        if row.pointer in self._pointers:
            return True
        if isinstance(row, RejectedRow):
            return False
        if row.status == "reversal" and any(_may_undo(row, record) for record in self._undone):
            return True
        return (row.kind, row.id) in self._records or row.entry in self._entries

    @cached_property
    def _owners(self) -> dict[_Key, set[str]]:
        """Another tracer's span is of the nearest thread above it, or else of those beneath it."""
        spans = (span for span in self._all_spans() if isinstance(span, ForeignSpan))
        links = {(span.trace, span.id): (span.parent, span.thread) for span in spans}
        owners: dict[_Key, set[str]] = defaultdict(set)
        for key, (_, own) in links.items():
            line = list(_upwards(key, links))
            named = [thread for at in line if (thread := links[at][1])]
            owners[key].update(named[:1])
            for at in takewhile(lambda at: not links[at][1], reversed(line)) if own else ():
                owners[at].update(named[:1])
        return owners


def _upwards(key: _Key, links: dict[_Key, tuple[str | None, str | None]]) -> Iterable[_Key]:
    line: dict[_Key, None] = {}
    while key in links and key not in line:
        line[key] = None
        key = (key[0], links[key][0] or "")
    return line


def _may_undo(reversal: Record, record: Record) -> bool:
    is_alike = (reversal.kind, reversal.money) == (record.kind, record.money)
    return is_alike and reversal.subject in (None, record.subject)
