"""Where a thread stands, and which work a resume would run again."""

from collections import defaultdict
from operator import attrgetter

from msgspec import Struct

from twice_audit._history.tasks import is_cancelled
from twice_audit._runs.attempts import Attempt
from twice_audit._runs.checkpoint_tree import CheckpointTree, Point
from twice_audit._runs.span_tree import ending
from twice_audit.model.history import Checkpoint, Task
from twice_audit.model.run import Ending
from twice_audit.model.spans import Span

# In these releases, a resumed subgraph ignores the outputs saved since its last checkpoint.
_FORGETFUL = ("1.0.", "1.1.")


class ThreadPosition(Struct, frozen=True):
    state: Ending
    # The works that a resume would run again.
    pending: frozenset[str] = frozenset()
    # Those of them that it only may run: a restart or a replay left them behind, or nothing
    # says whether their output was saved.
    ahead: frozenset[str] = frozenset()


def forecast(
    lineage: CheckpointTree, turns: dict[str, str], roots: list[Span], attempts: list[Attempt]
) -> ThreadPosition:
    last = next((root for root in reversed(roots) if root.first in lineage.points), None)
    head = _head(lineage, last)
    state = _state(_newest_after(head), last)
    if state == "finished" or (last and not last.checkpointer):
        return ThreadPosition(state)
    done, due = _progress(head, lineage)
    pending: set[str] = set()
    ahead: set[str] = set()
    for attempt in attempts:
        point = lineage[attempt.checkpoint]
        unsaved = last is not None and last.end is None and attempt.invocation is last
        in_turn = head is not None and turns[point.id] == turns[head.id]
        if not attempt.parent and attempt.slot not in done and (in_turn or unsaved):
            (pending if unsaved or attempt.slot in due else ahead).add(attempt.work)
        elif not attempt.parent and unsaved and _may_be_lost(attempt, lineage):
            ahead.add(attempt.work)
    ahead -= pending
    _add_inner(lineage, attempts, set(due.values()), pending, ahead)
    return ThreadPosition(state, frozenset(pending | ahead), frozenset(ahead))


def _head(lineage: CheckpointTree, last: Span | None) -> Point | None:
    """The checkpoint that the next invocation would load: the one with the highest id."""
    saved = [point for point in lineage.ordered if point.saved and not point.namespace]
    known = [*saved]
    if last and last.last in lineage.points:
        known.append(lineage[last.last])
    elif last and not saved:
        if last.durability == "exit":
            return lineage.points.get(last.loaded or "")
        known = [
            point for point in lineage.ordered if point.maker is last or point.id == last.loaded
        ]
    return max(known, key=attrgetter("id"), default=None)


def _newest_after(head: Point | None) -> Point | None:
    """A worker whose clock is behind goes on from the head with lower ids."""
    while head and (saved := [child for child in head.children if child.saved]):
        head = saved[-1]
    return head


def _state(head: Point | None, last: Span | None) -> Ending:
    if last and (not head or head.maker is last or head.id == last.loaded or last.end is None):
        outcome = ending(last)
        nothing_due = head and head.saved and not head.saved.due and not head.children
        over = nothing_due and outcome in ("open", "interrupted") and head and not head.attempts
        return "finished" if over and head and head.maker is last else outcome
    if not head or not head.saved or not head.saved.due:
        return "finished"
    return _stop_at(head.saved)


def _stop_at(head: Checkpoint) -> Ending:
    """Why a thread with work still due went no further, as far as its rows say."""
    handlers = sum(task.kind == "handler" and task.finished for task in head.tasks)
    failures = sum(_failed_last(task) for task in head.tasks if task.kind != "call")
    return "failed" if failures > handlers else "interrupted"


def _failed_last(task: Task) -> bool:
    if not task.finished:
        return task.stops[-1:] == ("failed",)
    # An error that stopped no run of the node is its router's.
    return task.error is not None and "failed" not in task.stops and not is_cancelled(task.error)


def _progress(head: Point | None, lineage: CheckpointTree) -> tuple[set[str], dict[str, str]]:
    """The slots that are done on the way to the head; and those begun and still due, with the
    task id that each would run under, if it keeps one."""
    done: set[str] = set()
    due: dict[str, str] = {}
    current = True
    for point in head.back() if head else ():
        handlers = {a.node for a in point.attempts if a.kind == "handler"}
        for attempt in reversed(point.attempts):
            if attempt.parent or attempt.slot in due or attempt.slot in done:
                continue
            # A state edit can step over a node, or leave it due under a new task id.
            skipped = (
                point is not head and head and head.saved and attempt.node not in head.saved.due
            )
            handled = f"__error_handler__{attempt.node}" in handlers
            if not current or skipped or handled or _kept(attempt, lineage):
                done.add(attempt.slot)
            else:
                due[attempt.slot] = attempt.task if point is head else ""
        current = current and point.source in ("update", "fork")
    return done, due


def _add_inner(
    lineage: CheckpointTree,
    attempts: list[Attempt],
    resumed: set[str],
    pending: set[str],
    ahead: set[str],
) -> None:
    """Add the subgraph nodes and `@task`s of pending work, but for what their caller finds saved.

    A resumed task finds only what its first attempt saved: each retry gets a namespace of its own.
    """
    by_depth: dict[int, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        by_depth[len(attempt.holders())].append(attempt)
    for depth in sorted(by_depth.keys() - {0}):
        calls = [(attempt, attempt.parent) for attempt in by_depth[depth] if attempt.parent]
        found = {
            _home(attempt)
            for attempt, caller in calls
            if caller.task in resumed and (not caller.span or caller.span.attempt == 1)
        }
        latest = {attempt.slot: attempt for attempt, _ in calls if _home(attempt) in found}
        for attempt, caller in calls:
            saved = latest.get(attempt.slot)
            if caller.work in ahead:
                ahead.add(attempt.work)
            elif caller.work in pending and not (saved and _kept(saved, lineage)):
                pending.add(attempt.work)
                resumed.update([saved.task] if saved else ())
            elif caller.work in pending and saved and _may_be_lost(saved, lineage):
                ahead.add(attempt.work)


def _home(attempt: Attempt) -> str:
    """What its saved output is filed under."""
    return attempt.task if attempt.kind == "call" else attempt.namespace


def _kept(attempt: Attempt, lineage: CheckpointTree) -> bool:
    """Whether a resume would find this attempt's output, rather than run it again."""
    point, invocation = lineage[attempt.checkpoint], attempt.invocation
    if invocation and invocation.namespace and (invocation.langgraph or "").startswith(_FORGETFUL):
        if not any(
            child.source == "loop" and _is_stored(child, lineage) for child in point.children
        ):
            return False
    elif point.saved and any(t.id == attempt.task and t.finished for t in point.saved.tasks):
        return True
    if attempt.outcome != "finished" or not invocation or not invocation.checkpointer:
        return False
    on_exit = invocation.durability == "exit"
    # On exit, a subgraph saves only if it stopped short.
    if on_exit and (
        invocation.end is None or (invocation.namespace and invocation.outcome == "finished")
    ):
        return False
    if point.saved:
        return any(
            child.saved or invocation.end for child in point.children if child.source == "loop"
        )
    # A kill loses the checkpoints that were still on their way to the database.
    if invocation.end is None and lineage.last_saved:
        return point.age < lineage.last_saved.get(point.namespace, point).age
    return point.completed or not _outlived_a_failure(attempt, point)


def _is_stored(point: Point, lineage: CheckpointTree) -> bool:
    """As far as anything says otherwise."""
    return bool(point.saved or not lineage.last_saved or (point.maker and point.maker.end))


def _may_be_lost(attempt: Attempt, lineage: CheckpointTree) -> bool:
    """Whether a kill may have caught its output on the way to a database that the audit lacks."""
    invocation = attempt.invocation
    if lineage.last_saved or not invocation or invocation.end is not None:
        return False
    return invocation.durability != "sync" or not lineage[attempt.checkpoint].completed


def _outlived_a_failure(attempt: Attempt, point: Point) -> bool:
    """LangGraph drops the output of a task that ends after one beside it has failed for good."""
    end = attempt.span.end if attempt.span else None
    beside = {a.task: a.span for a in point.attempts if a.invocation is attempt.invocation}
    return attempt.kind != "call" and any(
        span and span.outcome == "failed" and (span.end or 0) < (end or 0)
        for span in beside.values()
    )
