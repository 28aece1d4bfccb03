"""Where a thread stands, and which work a resume would run again."""

from twice_audit._join.attempts import Attempt
from twice_audit._join.lineage import Lineage, Point
from twice_audit._join.tree import ending
from twice_audit._records.run import Ending
from twice_audit._records.spans import Span


def standing(
    lineage: Lineage, roots: list[Span], attempts: list[Attempt]
) -> tuple[Ending, set[str]]:
    """The thread's state, and the works that are pending."""
    last = next((root for root in reversed(roots) if root.first in lineage.points), None)
    head = _head(lineage, last)
    state = _state(head, last)
    if state == "finished" or (last and not last.checkpointer):
        return state, set()
    owed = {
        attempt.work: attempt for attempt in _at_the_head(head) if not _kept(attempt, lineage)
    } | {attempt.work: attempt for attempt in _never_saved(lineage, head, last)}
    # Of a subgraph's nodes and of `@task`s, the latest attempt of each work decides.
    inner = {attempt.work: attempt for attempt in attempts if attempt.parent}
    for attempt in sorted(inner.values(), key=lambda attempt: len(attempt.holders())):
        caller = attempt.parent
        if caller and caller.work in owed:
            outermost = owed.get(attempt.holders()[-1].work)
            # Under a new checkpoint the caller gets a new task id, and finds nothing saved.
            afresh = not outermost or not head or outermost.checkpoint != head.id
            if afresh or not _kept(attempt, lineage):
                owed[attempt.work] = attempt
    return state, set(owed)


def _head(lineage: Lineage, last: Span | None) -> Point | None:
    """The checkpoint that the next invocation would load."""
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
    return max(known, key=lambda point: point.id, default=None)


def _state(head: Point | None, last: Span | None) -> Ending:
    if last and (not head or head.maker is last or head.id == last.loaded or last.end is None):
        outcome = ending(last)
        nothing_due = head and head.saved and not head.saved.due and not head.children
        over = nothing_due and outcome in ("open", "interrupted") and head and not head.attempts
        return "finished" if over and head and head.maker is last else outcome
    if not head or not head.saved or not head.saved.due:
        return "finished"
    return "failed" if any(a.outcome == "failed" for a in head.attempts[-1:]) else "interrupted"


def _at_the_head(head: Point | None) -> list[Attempt]:
    """The latest attempt of each task that the head still holds, through any state edits."""
    latest: dict[str, Attempt] = {}
    for point in head.back() if head else ():
        for attempt in reversed(point.attempts):
            due = point is head or not (head and head.saved) or attempt.node in head.saved.due
            if due and not attempt.parent:
                latest.setdefault(attempt.work, attempt)
        if point.source not in ("update", "fork"):
            break
    handled = {(a.checkpoint, a.node) for a in latest.values() if a.kind == "handler"}
    return [
        attempt
        for attempt in latest.values()
        if (attempt.checkpoint, f"__error_handler__{attempt.node}") not in handled
    ]


def _never_saved(lineage: Lineage, head: Point | None, last: Span | None) -> list[Attempt]:
    """What a killed invocation did after the last checkpoint that it saved."""
    if not last or last.end is not None:
        return []
    return [
        attempt
        for point in lineage.ordered
        if point.maker is last and (not head or point.id > head.id)
        for attempt in point.attempts
        if not attempt.parent
    ]


def _kept(attempt: Attempt, lineage: Lineage) -> bool:
    """Whether a resume would find this attempt's output, rather than run it again."""
    point = lineage[attempt.checkpoint]
    if point.saved and any(t.id == attempt.task and t.finished for t in point.saved.tasks):
        return True
    invocation = attempt.invocation
    if attempt.outcome != "finished" or not invocation or not invocation.checkpointer:
        return False
    if invocation.end is None:
        moved_on = any(child.saved for child in point.children)
        return moved_on or (not point.saved and invocation.durability != "exit")
    # On exit, a subgraph saves only if it stopped short.
    finished_subgraph = bool(invocation.namespace) and invocation.outcome == "finished"
    return not (finished_subgraph and invocation.durability == "exit")
