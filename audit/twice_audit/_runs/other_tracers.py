"""Other tracers' spans of one thread: each run counted once, and tied to its checkpoints.

They name a task and a step, and no checkpoint. The history supplies that; where it cannot, an id
is made up that sorts by time as LangGraph's own do.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from twice_audit._runs.span_tree import SpanTree
from twice_audit.model.base import Gap
from twice_audit.model.effects import Request
from twice_audit.model.history import Checkpoint, History
from twice_audit.model.spans import Span
from twice_audit.model.wording import listed

# From 1582, where a UUID's clock starts, to 1970, in its ticks of 100 ns.
_UUID_EPOCH = 0x01B21DD213814000
# Two tracers note the start of one attempt within this many nanoseconds, and no worker is replaced
# as fast.
_SAME_START = 500_000_000


class _Mark(NamedTuple):
    """A checkpoint, saved or not, and the number of the step that starts from it."""

    time: int
    id: str
    next_step: int
    saved: Checkpoint | None = None


def with_other_tracers(tree: SpanTree, history: History) -> SpanTree:
    if not any(span.tracer for span in tree.spans):
        return tree
    kept = _seen_once(tree)
    anchors = _Anchors(history, kept)
    tasks: dict[str, list[Span]] = defaultdict(list)
    for span in kept:
        if span.type == "execution" and (invocation := tree.enclosing(span, "invocation")):
            tasks[invocation.id].append(span)
    anchored = {
        span.id: span
        for invocation in kept
        if invocation.tracer and invocation.type == "invocation"
        for span in anchors.anchor(invocation, tasks[invocation.id])
    }
    return tree.with_spans(anchored.get(span.id, span) for span in kept)


def unproven(tree: SpanTree, requests: list[Request]) -> Iterator[Gap]:
    """What another tracer's word leaves open, so that it never makes a thread clean."""
    if theirs := [span for span in tree.root_invocations() if span.tracer]:
        yield Gap(
            "other-tracer",
            f"Only {listed(span.tracer or '' for span in theirs)} recorded "
            f"{'some' if len(theirs) < len(tree.root_invocations()) else 'the'} runs of this "
            "thread. Such spans show no attempt that was killed, no request's content, and no "
            "request at all unless an HTTP span sits under its node.",
            "Check this thread against the provider's log, and record later runs with `twice run`.",
            evidence=(theirs[0].pointer,),
        )
    if unseen := [request for request in requests if request.key_unseen and not request.guard]:
        yield Gap(
            "key-unseen",
            f"The spans of {listed(request.route or '' for request in unseen)} show no "
            "idempotency key. It may have been in the body, or in a header that was not captured.",
            "Set OTEL_INSTRUMENTATION_HTTP_CAPTURE_HEADERS_CLIENT_REQUEST=idempotency-key.",
            unseen[0].node,
            (unseen[0].pointer,),
        )


def _seen_once(tree: SpanTree) -> list[Span]:
    """Of the accounts of one invocation, Twice's own is kept, or else the fullest."""
    if len({span.tracer for span in tree.spans}) == 1:
        return tree.spans
    accounts: dict[str, list[Span]] = defaultdict(list)
    for span in tree.spans:
        accounts[[span, *tree.above(span)][-1].id if span.tracer else ""].append(span)

    def rank(account: list[Span]) -> tuple[object, ...]:
        requests = sum(span.type == "request" for span in account)
        return account[0].tracer is not None, -requests, -len(account), account[0].tracer

    kept: list[Span] = []
    by_task: dict[str, list[Span]] = defaultdict(list)
    for account in sorted(accounts.values(), key=rank):
        runs = [span for span in account if span.type == "execution"]
        if not any(_is_same(run, other) for run in runs for other in by_task[run.task]):
            kept += account
            for run in runs:
                by_task[run.task].append(run)
    return sorted(kept, key=lambda span: (span.start, span.id))


def _is_same(run: Span, other: Span) -> bool:
    if run.tracer == other.tracer:
        return False
    return run.start <= _reach(other, run) and other.start <= _reach(run, other)


def _reach(run: Span, other: Span) -> int:
    """The latest that another account of this run can start. A kill leaves a run with no end."""
    if run.end is not None:
        return run.end
    # Another tracer's killed attempt seems to start only with the first span beneath it.
    if other.end is None and other.tracer:
        return other.start
    return run.start + _SAME_START


class _Anchors:
    def __init__(self, history: History, spans: list[Span]) -> None:
        # By namespace, oldest first.
        self._marks: dict[str, list[_Mark]] = defaultdict(list)
        self._by_id: dict[str, _Mark] = {}
        self._of_task: dict[str, _Mark] = {}
        self._tasks = {task.id: task for each in history.checkpoints for task in each.tasks}
        self._interrupted: set[str] = set()
        for saved in history.checkpoints:
            mark = self._add(saved.namespace, _Mark(saved.time, saved.id, saved.step + 1, saved))
            self._of_task.update((task.id, mark) for task in saved.tasks)
        for span in spans:
            if span.checkpoint and span.task not in self._of_task:
                known = self._by_id.get(span.checkpoint)
                own = _Mark(span.start, span.checkpoint, span.step)
                self._of_task[span.task] = known or self._add(span.namespace, own)

    def anchor(self, invocation: Span, tasks: list[Span]) -> Iterator[Span]:
        """Call for each invocation, oldest first."""
        head = self._latest(invocation.namespace, invocation.start)
        steps = [list(step) for _, step in groupby(tasks, key=lambda task: task.step)]
        resumes = any(task.task in self._interrupted for task in steps[0])
        marks: list[_Mark] = []
        for step in steps:
            marks.append(self._start_of(step, invocation, None if marks else head))
            yield from (self._execution(task, marks[-1]) for task in step)
        first, loaded = self._opening(invocation, marks[0], head)
        outcome, endings = invocation.outcome, {task.outcome for task in steps[-1]}
        if outcome == "finished" and "interrupted" in endings:
            outcome = "interrupted"
        # Langfuse takes a dropped stream for a failure that has no name.
        if outcome == "failed" and not invocation.error and "failed" not in endings:
            outcome = "closed"
        last = self._after(marks[-1], invocation) if outcome == "finished" else marks[-1]
        if outcome == "finished" and last.saved and last.saved.due:
            outcome = "interrupted"
        is_input = first.saved.source == "input" if first.saved else loaded is None
        given = "input" if is_input and first != loaded else "resume" if resumes else "continue"
        if is_input and not first.saved:
            # The input's own checkpoint comes before that of the first step, and was not saved.
            first, loaded = self._made_up(invocation.namespace, invocation.start, -1), head
        yield replace(
            invocation,
            outcome=outcome,
            input_kind=given,
            checkpointer=None if str(invocation.thread).startswith("unnamed-") else "checkpointer",
            loaded=loaded.id if loaded else None,
            first=first.id,
            last=last.id if invocation.end else None,
        )

    def _execution(self, span: Span, mark: _Mark) -> Span:
        self._of_task.setdefault(span.task, mark)
        if span.outcome == "interrupted":
            self._interrupted.add(span.task)
        span = replace(span, checkpoint=self._of_task[span.task].id)
        if not (task := self._tasks.get(span.task)):
            return span
        if span.end is None and task.kind != "call":
            span = replace(span, task_kind=task.kind, task_index=task.index)
        return replace(span, routes=task.routes) if span.outcome == "finished" else span

    def _start_of(self, step: list[Span], invocation: Span, head: _Mark | None) -> _Mark:
        """The checkpoint that a step's tasks started from."""
        number, start = step[0].step, step[0].start
        known = (self._of_task[task.task] for task in step if task.task in self._of_task)
        if mark := next(known, None):
            return mark
        latest = self._latest(invocation.namespace, start)
        if latest and latest.next_step == number:
            return latest
        if head and head.next_step == number and not invocation.addressed:
            return head
        return self._made_up(invocation.namespace, start, number)

    def _opening(
        self, invocation: Span, mark: _Mark, head: _Mark | None
    ) -> tuple[_Mark, _Mark | None]:
        """The checkpoint that it began with, and the one that it loaded, if that is known."""
        if not mark.saved:
            return mark, mark if mark.time < invocation.start else self._left(
                invocation, mark, head
            )
        # With no span of its own, an invocation seems to start with its first task.
        unseen_start = invocation.end is None and not any(task.stops for task in mark.saved.tasks)
        first = mark
        for _ in self._by_id:
            parent = self._by_id.get(first.saved.parent or "") if first.saved else None
            if unseen_start and first is mark and parent and _is_input(parent):
                first = parent
                return first, self._by_id.get(parent.saved.parent or "") if parent.saved else None
            if first.time < invocation.start:
                return first, first
            if not parent or (first.saved and first.saved.source != "loop"):
                return first, parent
            first = parent
        return first, None

    def _left(self, invocation: Span, mark: _Mark, head: _Mark | None) -> _Mark | None:
        """The checkpoint that an unsaved first step branched from. None if it followed an input."""
        if addressed := invocation.loaded:
            # A made-up id is a little later than the real one that it stands for.
            later = (each for each in self._marks[invocation.namespace] if each.id >= addressed)
            return next((each for each in later if each.time < invocation.start), None)
        # A state edit takes one step, and an input two.
        return (
            head if head and mark.next_step == head.next_step + 1 and not _is_over(head) else None
        )

    def _after(self, mark: _Mark, invocation: Span) -> _Mark:
        """The checkpoint that a finished invocation made of its last step."""
        end = invocation.end or invocation.start
        marks = self._marks[invocation.namespace]
        made = marks[bisect_left(marks, (invocation.start,)) : bisect_left(marks, (end + 1,))]
        after = [each for each in made if each.saved and each.next_step == mark.next_step + 1]
        children = (each for each in after if each.saved and each.saved.parent == mark.id)
        found = next(children, None) or next(iter(after), None)
        return found or self._made_up(invocation.namespace, end, mark.next_step + 1)

    def _latest(self, namespace: str, time: int) -> _Mark | None:
        marks = self._marks[namespace]
        place = bisect_left(marks, (time + 1,))
        return marks[place - 1] if place else None

    def _made_up(self, namespace: str, time: int, next_step: int) -> _Mark:
        ticks = f"{time // 100 + _UUID_EPOCH:015x}"
        serial = f"{time % 100:02x}{len(self._by_id):010x}"
        id = f"{ticks[:8]}-{ticks[8:12]}-6{ticks[12:]}-0000-{serial}"
        return self._add(namespace, _Mark(time, id, next_step))

    def _add(self, namespace: str, mark: _Mark) -> _Mark:
        insort(self._marks[namespace], mark, key=lambda each: each[:2])
        self._by_id[mark.id] = mark
        return mark


def _is_input(mark: _Mark) -> bool:
    return mark.saved is not None and mark.saved.source == "input"


def _is_over(mark: _Mark) -> bool:
    return mark.saved is not None and not mark.saved.due
