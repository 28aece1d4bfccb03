"""Turns: all the work that follows from one input, however often that input was sent."""

from itertools import pairwise

from twice_audit._runs.attempts import START
from twice_audit._runs.checkpoint_tree import CheckpointTree, Point
from twice_audit.model.spans import Span


def assign_turns(lineage: CheckpointTree, roots: list[Span]) -> dict[str, str]:
    """For each checkpoint, the id of the input checkpoint that first began its turn."""
    turns: dict[str, str] = {}
    preceding = {later.id: earlier for earlier, later in pairwise(roots)}
    by_digest: dict[tuple[str, str], list[Point]] = {}
    for point in lineage.ordered:
        if point.source != "input":
            turns[point.id] = turns[point.parent.id] if point.parent else point.id
            continue
        turns[point.id] = point.id
        if point.namespace:
            continue
        digests = _digests(point)
        candidates = {p.id: p for digest in digests for p in by_digest.get(digest, ())}
        unfinished = _unfinished_before(point, lineage, preceding) if candidates else None
        for earlier in candidates.values():
            resent = unfinished and turns.get(unfinished.id) == turns[earlier.id]
            # The same input on the same old checkpoint is a replay, finished or not.
            forked = point.parent is not None and earlier.parent is point.parent
            if resent or forked or _at_once(earlier.maker, point.maker):
                turns[point.id] = turns[earlier.id]
                break
        for digest in digests:
            # A chat may send "yes" a thousand times. Only the latest few can still matter.
            by_digest[digest] = [point, *by_digest.get(digest, ())][:16]
    return turns


def _at_once(one: Span | None, other: Span | None) -> bool:
    """The invocation that starts first need not be the first to save its input."""
    if not one or not other or "closed" in (one.outcome, other.outcome):
        return False
    return one.start < (other.end or 0) and other.start < (one.end or 0)


def _digests(point: Point) -> list[tuple[str, str]]:
    """The journal and the database digest an input in different ways."""
    if point.maker and point.maker.input_digest:
        found = [("journal", point.maker.input_digest)]
    else:
        found = []
    if point.saved and point.saved.input_digest:
        found.append(("database", point.saved.input_digest))
    return found


def _unfinished_before(
    point: Point, lineage: CheckpointTree, preceding: dict[str, Span]
) -> Point | None:
    """A checkpoint of the turn that was left unfinished when this input came, if one was."""
    maker = point.maker
    earlier = preceding.get(maker.id) if maker else None
    # An invocation that failed before it began changed nothing.
    while earlier and not _began(earlier, lineage):
        earlier = preceding.get(earlier.id)
    if maker and earlier and earlier.first:
        overlaps = earlier.outcome != "closed" and (earlier.end or 0) > maker.start
        last = lineage.points.get(earlier.last or "")
        # If the thread has moved on since, by an edit or unrecorded, its history knows better.
        moved_on = last and point.parent and point.parent.id > last.id and point.parent.saved
        if overlaps or not moved_on:
            if overlaps or _left_work(earlier, last, point.parent):
                return lineage[earlier.first]
            return None
    parent = point.parent
    return parent if parent and parent.saved and parent.saved.due else None


def _began(invocation: Span, lineage: CheckpointTree) -> bool:
    if invocation.first not in lineage.points:
        return False
    if invocation.outcome != "failed" or invocation.last != invocation.loaded:
        return True
    return any(attempt.invocation is invocation for attempt in lineage[invocation.first].attempts)


def _left_work(invocation: Span, last: Point | None, head: Point | None) -> bool:
    if invocation.outcome == "finished":
        return False
    if last is None:
        # Killed. It may have been after its last checkpoint, with nothing left to do.
        return not (head and head.maker is invocation and head.saved and not head.saved.due)
    if invocation.outcome in ("failed", "cancelled"):
        return True
    # A stream dropped after its last node, or `interrupt_after` on that node, leaves no work.
    step = last.attempts or (last.parent.attempts if last.parent else [])
    tasks = {a.task: a for a in step if a.node != START and a.start <= (invocation.end or 0)}
    return not tasks or any(a.outcome != "finished" or a.routes for a in tasks.values())
