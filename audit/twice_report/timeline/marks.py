"""All that happened in a thread, as one list in order of time."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from twice_audit.model.base import Pointer
from twice_audit.model.effects import Effect, Match, Request
from twice_audit.model.history import Checkpoint, History, TrailEntry
from twice_audit.model.phrases import request_name
from twice_audit.model.report import ThreadReport
from twice_audit.model.run import Call, Execution, Invocation, Run, Work
from twice_audit.model.wording import duration
from twice_report.effects import outcome_of
from twice_report.formats import cause_label

Kind = Literal["checkpoint", "trail entry", "invocation", "execution", "call", "request", "record"]
Flag = Literal["re-run", "duplicate", "possible duplicate"]
_SECOND = 10**9
_STARTED_BY = {"input": "new input", "resume": "resume", "command": "command"}
_ENDED = {"interrupted": "paused", "open": "no end on record", "closed": "dropped"}
START = "__start__"


class Mark(Struct, frozen=True, kw_only=True):
    """One bar or point. Its texts may be users' own."""

    id: str
    kind: Kind
    # A node's label, an effect's kind or a call's type. Empty where its kind has one lane.
    lane: str = ""
    title: str
    outcome: str = ""
    start: int
    # For one with no end on record, the last that was heard of anything inside it.
    end: int
    # The mark that it happened inside.
    parent: str | None = None
    # Shared by the executions of one piece of work.
    work: str | None = None
    flag: Flag | None = None
    # Why a re-run ran.
    cause: str | None = None
    is_open: bool = False
    # False if it happened at some unknown time between `start` and `end`.
    is_timed: bool = True
    pointer: Pointer
    source: Invocation | Execution | Call | Request | Match | Checkpoint | TrailEntry

    @property
    def length(self) -> str:
        """Empty for a point in time, and for what has no start or no end on record."""
        is_known = self.is_timed and not self.is_open and self.end > self.start
        return duration(self.end - self.start) if is_known else ""

    @property
    def course(self) -> str:
        parts = (self.outcome, self.length, "" if self.is_timed else "no span")
        return ", ".join(filter(None, parts))

    @property
    def alert(self) -> str:
        """Its flag, with any cause in words that need no knowledge of LangGraph."""
        return f"{self.flag}: {cause_label(self.cause)}" if self.cause else self.flag or ""


def timeline(report: ThreadReport) -> list[Mark]:
    """Of marks at one instant, a cause comes before what it caused."""
    run = report.run
    marks = [
        *_history(run.history),
        *_invocations(run),
        *_executions(run),
        *_calls(run),
        *(mark for effect in report.effects for mark in _requests(effect, run.thread)),
        *(mark for effect in report.effects for mark in _records(effect)),
    ]
    return _with_open_ends(sorted(marks, key=lambda mark: mark.start))


def marks_at(marks: Sequence[Mark], pointers: Sequence[Pointer]) -> list[Mark]:
    """The marks that a finding's evidence names, in order of time."""
    named = {(pointer.type, pointer.id) for pointer in pointers}
    return [
        mark
        for mark in marks
        if (mark.pointer.type, mark.pointer.id) in named
        # These borrow the pointer of their checkpoint.
        if mark.is_timed and mark.kind != "trail entry"
    ]


def _history(history: History) -> Iterator[Mark]:
    for checkpoint in history.checkpoints:
        yield Mark(
            id=checkpoint.id,
            kind="checkpoint",
            title=f"step {checkpoint.step}" + " of a subgraph" * bool(checkpoint.namespace),
            outcome="" if checkpoint.source == "loop" else checkpoint.source,
            start=checkpoint.time,
            end=checkpoint.time,
            pointer=Pointer("checkpoint", checkpoint.id, checkpoint.namespace),
            source=checkpoint,
        )
    for number, entry in enumerate(history.trail):
        yield Mark(
            id=f"entry-{number}",
            kind="trail entry",
            title=entry.text,
            outcome="on a side branch" if entry.is_left_behind else "",
            start=entry.time,
            end=entry.time,
            pointer=Pointer("checkpoint", entry.checkpoint),
            source=entry,
        )


def _invocations(run: Run) -> Iterator[Mark]:
    for found in run.invocations:
        yield _span(found.id, "invocation", _STARTED_BY.get(found.input_kind, "continue"), found)


def _executions(run: Run) -> Iterator[Mark]:
    # Newest first, so that a checkpoint's earliest child is the one that stays.
    saved = {c.parent: c.time for c in reversed(run.history.checkpoints) if c.source == "loop"}
    for work in run.works:
        for number, found in enumerate(work.executions, 1):
            cause = found.cause if work.node != START else None
            mark = replace(
                _span(found.id, "execution", work.label, found),
                lane=work.label,
                work=work.id,
                parent=found.parent or found.invocation,
                flag="re-run" if cause else None,
                cause=cause,
            )
            if not found.recorded:
                # All that is known is its order, and that it was over when its output was saved.
                start = found.start + number
                by = saved.get(found.checkpoint, 0) if found.outcome == "finished" else 0
                mark = replace(mark, start=start, end=max(start, by - 1), is_timed=False)
            yield mark


def _calls(run: Run) -> Iterator[Mark]:
    # A tool call that is judged to be a read is listed as both, and is drawn as the tool.
    tools_last = sorted(run.calls, key=lambda call: call.type == "tool")
    for id_, call in {call.pointer.id: call for call in tools_last}.items():
        yield replace(_span(id_, "call", call.name, call), lane=call.type, parent=call.execution)


def _requests(effect: Effect, thread: str) -> Iterator[Mark]:
    landed = _landed(effect)
    repeats = {request.id for request in landed[1:]}
    for request in effect.requests:
        if request.thread == thread:
            name = request_name(request.kind, request.subject, request.route)
            yield replace(
                _span(request.id, "request", name.removeprefix("the "), request),
                lane=effect.kind,
                parent=request.execution,
                flag=_repeat(effect, len(landed)) if request.id in repeats else None,
            )


def _records(effect: Effect) -> Iterator[Mark]:
    matches = sorted(effect.matches, key=lambda match: match.record.time)
    sent: dict[str | None, int] = {request.id: request.start for request in effect.requests}
    for number, match in enumerate(matches):
        record = match.record
        time = record.time
        # A log in whole seconds would put a record ahead of the request that made it.
        if not time % _SECOND and 0 < sent.get(match.request, 0) - time < _SECOND:
            time = sent[match.request]
        yield Mark(
            id=f"record-{record.kind}-{record.id}",
            kind="record",
            title=f"{record.kind} {record.id}",
            start=time,
            end=time,
            flag=_repeat(effect, len(matches)) if number else None,
            pointer=record.pointer,
            source=match,
        )


def _landed(effect: Effect) -> list[Request]:
    """The requests that changed something, or may have."""
    return [request for request in effect.requests if request.outcome in ("applied", "unknown")]


def _repeat(effect: Effect, among: int) -> Flag | None:
    """A later try is surely a duplicate only if every one of them took effect."""
    if effect.delivered.max < 2:
        return None
    is_sure = effect.delivered.min >= among and not effect.may_change_nothing
    return "duplicate" if is_sure else "possible duplicate"


def _span(id_: str, kind: Kind, title: str, found: Invocation | Execution | Call | Request) -> Mark:
    outcome = outcome_of(found) if isinstance(found, Request) else found.outcome
    return Mark(
        id=id_,
        kind=kind,
        title=title,
        outcome=_ENDED.get(outcome, outcome),
        start=found.start,
        end=max(found.end or 0, found.start),
        is_open=found.end is None,
        pointer=found.pointer,
        source=found,
    )


def _with_open_ends(marks: list[Mark]) -> list[Mark]:
    last_heard: dict[str | None, int] = {}
    ended = []
    for mark in reversed(marks):
        if mark.is_open:
            mark = replace(mark, end=max(mark.end, last_heard.get(mark.id, 0)) + 1)
        last_heard[mark.parent] = max(last_heard.get(mark.parent, 0), mark.end)
        ended.append(mark)
    return ended[::-1]


def nodes_work(run: Run) -> list[Work]:
    """`__start__` is LangGraph's own, and has spans only for what its router sends."""
    return [work for work in run.works if work.node != START]
