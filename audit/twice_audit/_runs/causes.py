"""Why each re-run happened."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

from twice_audit._runs.attempts import Attempt, outermost_first
from twice_audit._runs.checkpoint_tree import CheckpointTree, Point
from twice_audit._runs.span_tree import SpanTree
from twice_audit.model.run import Cause
from twice_audit.model.spans import Span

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

    def cause(self, attempt: Attempt, earlier: list[Attempt]) -> Cause:
        previous = earlier[-1]
        if attempt.span and attempt.span.attempt > 1:
            return "retry"
        if attempt.parent:
            cause = self._within(attempt, attempt.parent, previous)
            is_resumed = cause in ("interrupt-resume", "crash-resume")
            return "replay" if is_resumed and self._time_travelled(attempt, previous) else cause
        if any(self._lineage.at_once(attempt.invocation, each.invocation) for each in earlier[-8:]):
            return "concurrent"
        branch = self._branch(attempt, previous)
        if branch is not None:
            return self._went_back(attempt, previous, branch)
        # The thread may have been taken back to the very checkpoint that `previous` ran from.
        forked = any(point.turns_back for point in self._since(attempt, previous))
        if previous.outcome != "finished":
            return "replay" if forked else RESUMED_AFTER[previous.outcome]
        cause = self._went_back(attempt, previous, [])
        return "replay" if forked and cause == "unknown" else cause

    def _since(self, attempt: Attempt, previous: Attempt) -> Iterator[Point]:
        """The checkpoints on the way to `attempt` that are younger than that of `previous`."""
        age = self._lineage[previous.checkpoint].age
        return takewhile(lambda point: point.age > age, self._lineage[attempt.checkpoint].back())

    def _time_travelled(self, attempt: Attempt, previous: Attempt) -> bool:
        """Whether a subgraph's finished work was undone by naming a checkpoint to run from.

        Its caller may only have been paused, and so is merely resumed.
        """
        holders, before = attempt.holders(), [previous, *previous.holders()][-1]
        outermost, stopped = holders[-1], before.invocation
        is_retried = any(holder.span and holder.span.attempt > 1 for holder in holders)
        if previous.outcome != "finished" or is_retried or (stopped and stopped.end is None):
            return False
        if any(point.source == "fork" for point in self._since(outermost, before)):
            return True
        # Before 1.2, LangGraph saves no fork.
        call = outermost.invocation
        return bool(call and call is not stopped and call.addressed and call.input_kind != "resume")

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
        way = list(self._since(attempt, previous))
        end = self._lineage[attempt.checkpoint] if not way else way[-1].parent
        is_cut = bool(way) and way[-1].source == "input"
        return None if end and end.id == previous.checkpoint and not is_cut else way[::-1]

    def _went_back(self, attempt: Attempt, previous: Attempt, branch: list[Point]) -> Cause:
        """Why work ran again that had finished, or that the thread had left behind."""
        before = previous.invocation
        # Where the thread last turned back, and the invocation that did so.
        turn = next((point for point in reversed(branch) if point.turns_back), None)
        makers = (
            point.maker for point in ([turn] if turn else branch) if point.maker is not before
        )
        leaver = next(filter(None, makers), attempt.invocation)
        if self._lineage.at_once(leaver, before):
            return "concurrent"
        if before and before.outcome == "open" and not self._saved(previous):
            return "kill-resume"
        if leaver and leaver.addressed:
            return "replay"
        if turn and turn.source == "input":
            return "replay" if turn.is_younger and not turn.maker else "restart"
        if turn or (leaver and before and self._overlooked(leaver, before)):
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

    def _overlooked(self, later: Span, earlier: Span) -> bool:
        """LangGraph loads the highest id, so it misses what a worker with a slow clock saved."""
        last = self._lineage.points.get(earlier.last or "")
        if not last or not later.loaded or last.id >= later.loaded:
            return False
        while last and last.id != later.loaded:
            last = last.parent
        return last is not None
