"""Why each re-run happened."""

from collections import defaultdict

from twice_audit._join.attempts import Attempt
from twice_audit._join.lineage import Lineage, Point
from twice_audit._join.tree import SpanTree
from twice_audit._records.run import Cause
from twice_audit._records.spans import Span

_RESUMED_AFTER: dict[str, Cause] = {
    "interrupted": "interrupt-resume",
    "failed": "crash-resume",
    "cancelled": "crash-resume",
    "closed": "crash-resume",
    "open": "kill-resume",
}


def assign_causes(tree: SpanTree, lineage: Lineage, attempts: list[Attempt]) -> None:
    """Set `cause` on every execution but the first of its work."""
    explainer = _Explainer(tree, lineage)
    begun: set[str] = set()
    by_slot: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in sorted(attempts, key=lambda attempt: len(attempt.holders())):
        if attempt.cached:
            continue
        if earlier := by_slot[attempt.slot]:
            attempt.cause = explainer.cause(attempt, earlier)
        elif attempt.work in begun:
            attempt.cause = "double-trigger"
        earlier.append(attempt)
        begun.add(attempt.work)


class _Explainer:
    def __init__(self, tree: SpanTree, lineage: Lineage) -> None:
        self._lineage = lineage
        # An invocation that was killed, or whose stream was dropped, was busy only until the
        # last thing that it is known to have done.
        self._busy_until: dict[str, int] = defaultdict(int)
        for span in tree.spans:
            moment = span.start if span.outcome == "closed" else span.end or span.start
            for holder in (span, *tree.above(span)):
                if holder is span or holder.outcome in ("open", "closed"):
                    self._busy_until[holder.id] = max(self._busy_until[holder.id], moment)

    def cause(self, attempt: Attempt, earlier: list[Attempt]) -> Cause:
        previous = earlier[-1]
        if attempt.span and attempt.span.attempt > 1:
            return "retry"
        if attempt.parent:
            return self._within(attempt, attempt.parent, previous)
        if any(self._overlap(attempt.invocation, other.invocation) for other in earlier[-8:]):
            return "concurrent"
        point = self._lineage[attempt.checkpoint]
        branch = self._branch(point, self._lineage[previous.checkpoint])
        if branch is None and previous.outcome != "finished":
            return _RESUMED_AFTER[previous.outcome]
        return self._went_back(attempt, previous, branch or [])

    def _within(self, attempt: Attempt, parent: Attempt, previous: Attempt) -> Cause:
        """A subgraph's node or a `@task` runs again because its caller does."""
        if attempt.span and previous.span:
            return "retry" if previous.parent is parent else parent.cause or "unknown"
        # Rows do not say which run of the caller each of its subgraph's runs belonged to.
        if previous.task == attempt.task and previous.outcome == "interrupted":
            return "interrupt-resume"
        if previous.parent is not parent or parent.cause == "crash-resume":
            return parent.cause or "unknown"
        return "unknown" if parent.cause else "retry"

    def _branch(self, point: Point, other: Point) -> list[Point] | None:
        """The way to `point` from where it parts from `other`; None if it leads through `other`."""
        if point is other:
            return None
        # Ids rise with time, so step back along whichever way is at the later checkpoint.
        way, theirs = [], other.back()
        their = next(theirs, None)
        for mine in point.back():
            while their and their.id > mine.id:
                their = next(theirs, None)
            if mine is other:
                return None
            if mine is their:
                break
            way.append(mine)
        return way[::-1]

    def _went_back(self, attempt: Attempt, previous: Attempt, branch: list[Point]) -> Cause:
        """Why work ran again that had finished, or that the thread had left behind."""
        before = previous.invocation
        # The invocation that set out on this branch, which may be long before this one.
        makers = [point.maker for point in branch if point.maker is not before]
        leaver = next(filter(None, makers), attempt.invocation)
        sources = {point.source for point in branch}
        if self._overlap(leaver, before):
            return "concurrent"
        if leaver and leaver.addressed and (previous.outcome == "finished" or branch):
            lost = before and before.outcome == "open" and not self._saved(previous)
            return "kill-resume" if lost else "replay"
        if before and before.outcome == "open" and not self._saved(previous):
            return "kill-resume"
        if "input" in sources:
            opening = branch[0]
            return "replay" if opening.parent and len(opening.parent.children) > 1 else "restart"
        if branch and branch[0].source in ("fork", "update"):
            return "replay"
        # Its output was dropped when its invocation stopped.
        return _RESUMED_AFTER.get(before.outcome, "unknown") if before and leaver else "unknown"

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
        return one.start < self._busy_until[other.id] and other.start < self._busy_until[one.id]
