"""Keeping pruned and forgotten threads out of an audit, whatever the evidence still holds."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set

from msgspec.structs import replace

from twice_audit._effects.recording_coverage import RecordingCoverage
from twice_audit._engine.span_parts import NO_THREAD, ThreadSpans, chunks
from twice_audit._index.rows import Rows, SpanChunk, unpack
from twice_audit._sources.checkpoints import StoredThread
from twice_audit._sources.removals import NAMELESS, Removals, has_news, pruned_in, short_id
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding


def without_forgotten(
    found: list[SpanChunk], removals: Removals, is_back: Callable[[str], bool]
) -> Iterator[SpanChunk]:
    """So that not even the id gets into the index. Damage that fell on it is the case's."""
    for chunk in found:
        thread, _, body = chunk
        if forgotten := removals.forgotten(thread):
            held = unpack(body, ThreadSpans)
            held.spans = [span for span in held.spans if span.start > forgotten.until]
            if held.spans or held.gaps:
                yield from chunks({thread if held.spans or is_back(thread) else NO_THREAD: held})
        elif thread != NAMELESS:
            yield chunk


def take_out_removed(
    thread: str, held: ThreadSpans, stored: Mapping[int, StoredThread], of: Removals, rows: Rows
) -> str | None:
    """Leaves `held` with what came after the thread's removal, and adds the requests it kept.

    Gives the last checkpoint that was removed: empty if none was, None if nothing came after.
    """
    forgotten = of.forgotten(thread)
    if forgotten:
        held.spans = [span for span in held.spans if span.start > forgotten.until]
    # By id, since a file may be there twice.
    notes = {span.id: (span, kept) for span in held.spans if (kept := pruned_in(span))}
    if not (forgotten or notes):
        return ""
    gone = {id for _, kept in notes.values() for id in kept.spans}
    held.spans = [s for s in held.spans if s.id not in notes and short_id(s) not in gone]
    checkpoints = [kept.checkpoint for _, kept in notes.values()]
    checkpoint = max([*checkpoints, forgotten.checkpoint if forgotten else ""])
    rows.add_requests(thread, (r for _, kept in notes.values() for r in kept.requests), None)
    if held.spans or held.gaps or any(has_news(each, checkpoint) for each in stored.values()):
        return checkpoint
    if times := [time for span, _ in notes.values() for time in (span.start, span.end) if time]:
        # A record that nobody asked for in that time is still an orphan.
        rows.add_coverage(RecordingCoverage(thread, (min(times), max(times)), (), None, ()))
    return None


def is_settled(effect: Effect) -> bool:
    """Whether all its requests were pruned, and nothing since shows that it happened again."""
    known = [request.pruned for request in effect.requests if request.pruned is not None]
    return 0 < len(known) == len(effect.requests) and effect.delivered.min <= max(1, *known)


def pruned_threads(effects: Iterable[Effect]) -> set[str | None]:
    requests = [r for effect in effects for r in (*effect.requests, *effect.earlier_key_users)]
    pruned = {request.thread for request in requests if request.pruned is not None}
    return pruned and pruned - {request.thread for request in requests if request.pruned is None}


def off_threads(findings: Iterable[Finding], gone: Set[str | None]) -> Iterable[Finding]:
    """A pruned thread cannot be opened, so nothing is listed under it."""
    if not gone:
        return findings
    return (replace(f, threads=tuple(t for t in f.threads if t not in gone)) for f in findings)
