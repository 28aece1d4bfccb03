"""Why each re-run happened."""

from collections import defaultdict
from functools import cached_property
from itertools import takewhile

from twice_audit._runs.attempts import Attempt, outermost_first
from twice_audit._runs.checkpoint_tree import CheckpointTree, Point
from twice_audit._runs.span_tree import SpanTree
from twice_audit.model.run import Cause
from twice_audit.model.spans import Span

# An invocation that was killed, or whose stream was dropped.
_CUT_SHORT = ("open", "closed")
RESUMED_AFTER: dict[str, Cause] = {
    "interrupted": "interrupt-resume",
    "failed": "crash-resume",
    "cancelled": "crash-resume",
    "closed": "crash-resume",
    "open": "kill-resume",
}


def assign_causes(tree: SpanTree, lineage: CheckpointTree, attempts: list[Attempt]) -> None:
    """Set `cause` on every execution but the first of its work."""
    explainer = _Explainer(tree, lineage, attempts)
    begun: set[str] = set()
    by_slot: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in outermost_first(attempts):
        if attempt.cached:
            continue
        if earlier := by_slot[attempt.slot]:
            attempt.cause = explainer.cause(attempt, earlier)
        elif attempt.work in begun:
            attempt.cause = "double-trigger"
        earlier.append(attempt)
        begun.add(attempt.work)


class _Explainer:
    def __init__(self, tree: SpanTree, lineage: CheckpointTree, attempts: list[Attempt]) -> None:
        self._tree = tree
        self._lineage = lineage
        self._attempts = attempts

    @cached_property
    def _by_id(self) -> dict[str, Attempt]:
        return {attempt.id: attempt for attempt in self._attempts}

    @cached_property
    def _first_of_task(self) -> dict[str, Attempt]:
        return {attempt.task: attempt for attempt in reversed(self._attempts)}

    @cached_property
    def _last_signs(self) -> dict[str, int]:
        """For each span that never ran to its end, the last thing that it is known to have done."""
        signs: dict[str, int] = defaultdict(int)
        for span in self._tree.spans:
            moment = span.start if span.outcome == "closed" else span.end or span.start
            for holder in (span, *self._tree.above(span)):
                if holder.outcome in _CUT_SHORT:
                    signs[holder.id] = max(signs[holder.id], moment)
        return signs

    def cause(self, attempt: Attempt, earlier: list[Attempt]) -> Cause:
        previous = earlier[-1]
        if attempt.span and attempt.span.attempt > 1:
            return "retry"
        if attempt.parent:
            return self._within(attempt, attempt.parent, previous)
        if any(self._overlap(attempt.invocation, other.invocation) for other in earlier[-8:]):
            return "concurrent"
        branch = self._branch(attempt, previous)
        if branch is None and previous.outcome != "finished":
            return RESUMED_AFTER[previous.outcome]
        cause = self._went_back(attempt, previous, branch or [])
        if cause == "unknown" and branch is None and self._forked(attempt, previous):
            return "replay"
        return cause

    def _forked(self, attempt: Attempt, previous: Attempt) -> bool:
        """Whether the thread was taken back to the very checkpoint that `previous` ran from."""
        way = self._lineage[attempt.checkpoint].back()
        since = takewhile(lambda point: point.id != previous.checkpoint, way)
        return any(map(_turns_back, since))

    def _within(self, attempt: Attempt, caller: Attempt, previous: Attempt) -> Cause:
        """A subgraph's node or a `@task` runs again because its caller does."""
        before = previous.parent or caller
        if attempt.span and (branch := self._branch(attempt, previous)):
            # The subgraph may have begun afresh under an earlier run of its caller.
            maker = branch[0].maker
            holder = maker and attempt.kind != "call" and self._tree.enclosing(maker, "execution")
            caller = self._by_id[holder.id] if holder else caller
        first = self._first_of_task[caller.task]
        if caller.task != before.task and first.start >= before.start:
            if first.slot != before.slot:
                return first.cause or "unknown"
            return self.cause(first, [before])
        if attempt.span and previous.span:
            return "retry" if before is caller else caller.cause or "unknown"
        # Rows do not say which run of the caller each of its subgraph's runs belonged to.
        if previous.task == attempt.task and previous.outcome == "interrupted":
            return "interrupt-resume"
        if previous.task == attempt.task and caller.cause == "crash-resume":
            return "crash-resume"
        return "unknown" if caller.cause else "retry"

    def _branch(self, attempt: Attempt, previous: Attempt) -> list[Point] | None:
        """The checkpoints made since `previous` on the way to `attempt`, oldest first.

        None if that way leads through the checkpoint of `previous` itself.
        """
        way = []
        for point in self._lineage[attempt.checkpoint].back():
            if point.id == previous.checkpoint:
                return None
            # Ids rise with time. Two workers make checkpoints in turns, but those overlap.
            if point.id < previous.checkpoint:
                break
            way.append(point)
        return way[::-1]

    def _went_back(self, attempt: Attempt, previous: Attempt, branch: list[Point]) -> Cause:
        """Why work ran again that had finished, or that the thread had left behind."""
        before = previous.invocation
        # Where the thread last turned back, and the invocation that did so.
        turn = next((point for point in reversed(branch) if _turns_back(point)), None)
        makers = (
            point.maker for point in ([turn] if turn else branch) if point.maker is not before
        )
        leaver = next(filter(None, makers), attempt.invocation)
        if self._overlap(leaver, before):
            return "concurrent"
        if before and before.outcome == "open" and not self._saved(previous):
            return "kill-resume"
        if leaver and leaver.addressed:
            return "replay"
        if turn and turn.source == "input":
            siblings = turn.parent.children if turn.parent and not turn.maker else ()
            return "replay" if any(other.id < turn.id for other in siblings) else "restart"
        if turn:
            return "replay"
        # Its output was dropped when its invocation stopped.
        return RESUMED_AFTER.get(before.outcome, "unknown") if before and leaver else "unknown"

    def _saved(self, attempt: Attempt) -> bool:
        """Whether a later invocation could have found this work done."""
        point = self._lineage[attempt.checkpoint]
        if attempt.outcome != "finished":
            return False
        if point.saved:
            tasks = point.saved.tasks
            if any(task.id == attempt.task and task.finished for task in tasks):
                return True
        # A checkpoint that another invocation went on from was saved, database or no database.
        stack = [child for child in point.children if child.source == "loop"]
        while stack:
            later = stack.pop()
            if later.maker in (attempt.invocation, None):
                taken_up = any(child.maker not in (later.maker, None) for child in later.children)
                if later.saved or taken_up:
                    return True
                stack += later.children
        return False

    def _overlap(self, one: Span | None, other: Span | None) -> bool:
        if not one or not other or one is other:
            return False
        return one.start < self._busy_until(other) and other.start < self._busy_until(one)

    def _busy_until(self, invocation: Span) -> int:
        if invocation.outcome in _CUT_SHORT:
            return self._last_signs[invocation.id]
        return invocation.end or invocation.start


def _turns_back(point: Point) -> bool:
    """A fork or a state edit at the thread's latest checkpoint goes on; at any other, back."""
    if point.source == "input":
        return True
    older = point.parent and any(other.id < point.id for other in point.parent.children)
    return point.source in ("fork", "update") and bool(older)
