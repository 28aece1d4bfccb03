"""Which threads go, and what is remembered of each."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from twice.formats.journal import FORWARDED
from twice_audit._effects.matching import CLOCK_SLACK, normal
from twice_audit._engine.span_parts import joined
from twice_audit._index.reading import Index
from twice_audit._index.removal import ledger_users, requests_of, senders, span_chunks
from twice_audit._prune.job import Job
from twice_audit._reviews.overlay import Reviews, read_reviews
from twice_audit._sources.journal import JournalFile
from twice_audit._sources.removals import Forgotten, Pruned, digest, pruned_in, row_digest, short_id
from twice_audit.model.base import Pointer
from twice_audit.model.effects import Request
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Finding
from twice_audit.model.report import ThreadReport
from twice_audit.model.spans import Span
from twice_audit.model.wording import listed

_WAITS = "still wait for an answer or a resume"
_OPEN = "have an open finding"
_SHARES = "share an effect, a finding or an id with a thread that stays"
_NOWHERE = Pointer("span", "")


def add_pruned_before(job: Job, index: Index) -> None:
    """Their lines may have been in a file that was still open."""
    present = {index.stored_id(summary.thread) for summary in index.threads()}
    for file in job.removals.files:
        for span in JournalFile(file, [], named=False):
            if isinstance(span, Span) and span.thread and (kept := pruned_in(span)):
                job.pruned.setdefault(span.thread, set()).update(kept.spans)
                if span.thread not in present:
                    job.gone[span.thread] = span.end or span.start


def old_threads(job: Job, index: Index, before: int) -> list[tuple[str, int, int, Pruned]]:
    """Each one's id, its first and last time, and what is kept of it."""
    reviews = read_reviews(job.case, index)
    named: dict[str, list[str]] = defaultdict(list)
    for summary in index.threads():
        named[index.stored_id(summary.thread)].append(summary.thread)
    going: set[str] = set()
    linked: dict[str, set[str]] = defaultdict(set)
    for summary in index.threads():
        if summary.last is not None and summary.last < before:
            report = index.thread(summary.thread)
            if reason := _reason_to_keep(report, reviews):
                job.report.kept[reason] += 1
                continue
            going.add(summary.thread)
            for other in {*_sharing(report), *named[index.stored_id(summary.thread)]}:
                if other != summary.thread:
                    linked[other].add(summary.thread)
    staying = [thread for thread in linked if thread not in going]
    for thread in staying:
        for other in linked.get(thread, set()) & going:
            going.remove(other)
            staying.append(other)
            job.report.kept[_SHARES] += 1
    job.report.threads = sorted(going)
    found = [
        _kept_of(index, id, names, reviews)
        for id, names in sorted(named.items())
        if names[0] in going
    ]
    for id, _, last, kept in found:
        job.pruned.setdefault(id, set()).update(kept.spans)
        job.gone[id] = last
    return found


def to_forget(job: Job, index: Index) -> Forgotten | None:
    """None if it is forgotten already, and has done nothing since."""
    id = job.thread.encode(errors="backslashreplace").decode()
    names = [s.thread for s in index.threads() if index.stored_id(s.thread) == id]
    spans, earlier = _spans(index, id), job.removals.forgotten(id)
    if not names and earlier and all(span.start <= earlier.until for span in spans):
        return None
    if not (names or spans):
        index.thread(id)
        raise AuditError(
            f"Several apps have a thread {index.stored_id(id)!r}, and they can only be forgotten "
            "together. Give that id."
        )
    reports, own = list(map(index.thread, names)), {id, *names}
    job.report.consequences += _consequences(reports, own)
    requests = [request for name in own for request in requests_of(index, name)]
    ids, record_names = _record_digests(index, requests, own)
    keys = {span.ledger_key for span in spans} | {request.ledger_key for request in requests}
    first, last = _period(spans, reports)
    pruned = list(filter(None, map(pruned_in, spans)))
    findings = [finding.id for report in reports for finding in report.findings]
    return Forgotten(
        thread=digest(id),
        first=first - CLOCK_SLACK,
        until=max(last, time.time_ns()),
        checkpoint=max([_last_checkpoint(reports), *(kept.checkpoint for kept in pruned)]),
        record_ids=frozenset(ids),
        record_names=frozenset(record_names),
        ledger_keys=frozenset(digest(k) for k in keys if k and ledger_users(index, k) <= own),
        findings=frozenset(findings).union(*(kept.reviewed for kept in pruned)),
    )


def beyond_reach(job: Job, index: Index) -> Iterator[str]:
    case, sources = job.case, index.sources()
    stores = listed(source.location for source in sources if source.type == "checkpoints")
    yield (
        f"The app's checkpoints{f' ({stores})' * bool(stores)}. "
        "Its checkpointer's `delete_thread` erases those."
    )
    if logs := listed(log.path for log in case.provider_logs):
        yield f"The provider's logs ({logs}). The audit skips this thread's rows."
    if files := listed(case.spans):
        yield f"The spans that twice.toml names ({files}), and the index's copy of other tracers'."
    if Path(job.journal, FORWARDED).exists():
        yield "The collector's copy of this journal. Forget the thread in that case too."
    if Path(job.journal, "received").exists():
        yield "The workers' own journals. Forget the thread on each worker too."
    yield "Packs, reports, exports and backups that were already made."


def _reason_to_keep(report: ThreadReport, reviews: Reviews) -> str | None:
    run = report.run
    if any(_is_open(finding, reviews) for finding in report.findings):
        return _OPEN
    is_waiting = any(work.status == "pending" for work in run.works)
    return _WAITS if is_waiting or run.state != "finished" else None


def _is_open(finding: Finding, reviews: Reviews) -> bool:
    is_gap = finding.nature == "gap"
    if finding.severity == "info" and not is_gap:
        return False
    # What is wrong with a file or a database would outlast the thread, and bring it back.
    if is_gap and any(pointer.type != "span" for pointer in finding.evidence):
        return True
    standing = reviews.of(finding)
    return not (
        standing and (standing.is_excused or standing.status in ("recovered", "written-off"))
    )


def _sharing(report: ThreadReport) -> Iterator[str]:
    for effect in report.effects:
        yield from effect.threads
    for finding in report.findings:
        yield from finding.threads


def _kept_of(
    index: Index, id: str, names: list[str], reviews: Reviews
) -> tuple[str, int, int, Pruned]:
    reports, spans = list(map(index.thread, names)), _spans(index, id)
    delivered = {e.id: e.delivered.min for report in reports for e in report.effects}
    requests = (
        replace(request, pointer=_NOWHERE, code=None, pruned=delivered.get(request.effect, 0))
        for name in names
        for request in requests_of(index, name)
        if request.pruned is None
    )
    kept = Pruned(
        checkpoint=_last_checkpoint(reports),
        spans=tuple(sorted({short_id(span) for span in spans if not pruned_in(span)})),
        requests=tuple(requests),
        reviewed=tuple(f.id for report in reports for f in report.findings if reviews.of(f)),
    )
    return id, *_period(spans, reports), kept


def _spans(index: Index, id: str) -> list[Span]:
    return joined(span_chunks(index, id)).spans


def _period(spans: list[Span], reports: list[ThreadReport]) -> tuple[int, int]:
    times = [time for span in spans for time in (span.start, span.end) if time]
    times += [time for report in reports for time in (report.run.first, report.run.last) if time]
    return min(times, default=1), max(times, default=1)


def _last_checkpoint(reports: Iterable[ThreadReport]) -> str:
    return max((c.id for report in reports for c in report.run.history.checkpoints), default="")


def _record_digests(
    index: Index, requests: list[Request], own: set[str]
) -> tuple[set[str], set[str]]:
    """Ids, and names for the records that have none. What another thread also sent is left out."""

    def theirs_alone(field: str, value: str | None) -> set[str]:
        return {digest(value)} if value and senders(index, field, value) <= own else set()

    ids: set[str] = set()
    names: set[str] = set()
    for request in requests:
        effect = index.effect(request.effect)
        if effect and not own.issuperset(effect.threads):
            records = [match.record for match in effect.matches if match.request == request.id]
        else:
            records = index.records_of(request.effect)
        shared = [r for r in records if not senders(index, "provider_id", r.id) <= own]
        ids.update(row_digest(record) for record in records if record not in shared)
        if not request.id_guessed:
            ids |= theirs_alone("provider_id", request.provider_id)
        names |= theirs_alone("key", normal(request.key))
        names |= theirs_alone("subject", normal(request.subject))
    return ids, names


def _consequences(reports: list[ThreadReport], own: set[str]) -> Iterator[str]:
    if len(reports) > 1:
        yield f"Several apps' threads have this id: {listed(r.run.thread for r in reports)}."
    findings = [f for report in reports for f in report.findings if f.severity != "info"]
    if findings:
        yield f"Its findings go with it: {listed(f'`{finding.rule}`' for finding in findings)}."
    if others := {thread for finding in findings for thread in finding.threads} - own:
        yield f"It shares findings with {listed(sorted(others))}, which may then look clean."
    if any(report.run.state != "finished" for report in reports):
        yield "It has not finished. Whatever it does from here on is recorded again."
    yield "A later duplicate of what it sent cannot be recognised."
