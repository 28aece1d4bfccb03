"""Which attempts are the same work.

A task id will not do: a kill, a replay or a state edit gives old work a new one. Work is named
by where it stands instead: its turn (or the work that called its subgraph), its node, and how
many times that node had already completed on the way there.
"""

from itertools import pairwise
from typing import Any

from msgspec import Struct

from twice_audit._history.channels import START
from twice_audit._ids import stable_id
from twice_audit._runs.attempts import Attempt, outermost_first
from twice_audit._runs.checkpoint_tree import CheckpointTree, Point
from twice_audit.model.spans import Span

# How many of a node's earlier firings a new one is compared with.
_REMEMBERED = 4
# A turn, or the calling work and a place in it; the node, its kind, its position, and any lap.
Recipe = tuple[Any, ...]


class _Firing(Struct, eq=False):
    """One task, with the tasks whose output triggered it."""

    node: str
    # The number of steps before it in its turn.
    depth: int
    kind: str = "node"
    index: int = 0
    lap: int = 0
    causes: tuple["_Firing", ...] = ()
    # The same node's latest firings on the way here.
    earlier: tuple["_Firing", ...] = ()
    routes: set[str] = set()
    failed: bool = False


def _doubled(first: _Firing, second: _Firing, limit: int) -> bool:
    """From the two firings' nearest common cause, neither path passes any node twice.

    No such path is longer than `limit`, the number of nodes.
    """
    behind_second = _ancestors(second, limit)
    if first in behind_second:
        return False
    common = _ancestors(first, limit) & behind_second
    nearest = max((cause.depth for cause in common), default=None)
    return any(
        _has_simple_path(cause, first) and _has_simple_path(cause, second)
        for cause in common
        if cause.depth == nearest
    )


def _ancestors(firing: _Firing, limit: int) -> set[_Firing]:
    found: set[_Firing] = set()
    edge = {firing}
    for _ in range(limit):
        edge = {cause for effect in edge for cause in effect.causes} - found
        if not edge:
            break
        found |= edge
    return found


def _has_simple_path(cause: _Firing, effect: _Firing) -> bool:
    if cause.node == effect.node:
        return False
    # Each firing is tried once, which keeps wide fan-outs from multiplying the paths.
    tried = {effect}
    stack = [(effect, frozenset((cause.node, effect.node)))]
    while stack:
        firing, passed = stack.pop()
        for previous in firing.causes:
            if previous is cause:
                return True
            if (
                previous not in tried
                and previous.node not in passed
                and previous.depth > cause.depth
            ):
                tried.add(previous)
                stack.append((previous, passed | {previous.node}))
    return False


class _Progress(Struct, frozen=True):
    """What had happened in a turn before a checkpoint."""

    depth: int
    laps: dict[tuple[str, str], int]
    # By node: the firings that have triggered it since it last ran, and its own latest firings.
    triggers: dict[str, tuple[_Firing, ...]]
    latest: dict[str, tuple[_Firing, ...]]
    origin: _Firing
    # Steps that a state edit cut short. They count as done once the graph moves on.
    cut_short: tuple[_Firing, ...] = ()


def assign_works(
    thread: str, lineage: CheckpointTree, turns: dict[str, str], all: list[Attempt]
) -> dict[str, Recipe]:
    """Set `slot` and `work` on every attempt. Gives what each of those ids is a digest of."""
    recipes: dict[str, Recipe] = {}

    def named(*recipe: Any) -> str:
        recipes[id := stable_id(thread, *recipe)] = recipe
        return id

    def slot_id(scope: object, task: Attempt | _Firing, lap: int) -> str:
        return named(scope, task.node, task.kind, task.index, lap)

    nodes = {attempt.node for attempt in all}
    # Where no node runs in two steps, as in most threads, there is no lap and no second path.
    is_once_each = len({(a.node, a.checkpoint) for a in all}) == len(nodes)
    firings = {} if is_once_each else _firings(lineage)
    work_of_slot: dict[str, str] = {}
    for attempt in outermost_first(all):
        scope = (
            (attempt.parent.work, attempt.place) if attempt.parent else turns[attempt.checkpoint]
        )
        if attempt.kind == "call":
            position: object = attempt.index if attempt.parent else attempt.task
            attempt.slot = attempt.work = named(scope, attempt.node, "call", position)
        elif is_once_each:
            attempt.slot = attempt.work = slot_id(scope, attempt, 0)
        else:
            firing = firings[attempt.checkpoint, attempt.task]
            attempt.slot = work = slot_id(scope, firing, firing.lap)
            if attempt.slot not in work_of_slot:
                twins = (o for o in firing.earlier if _doubled(o, firing, len(nodes) + 1))
                if twin := next(twins, None):
                    slot = slot_id(scope, twin, twin.lap)
                    work = work_of_slot.get(slot, slot)
                work_of_slot[attempt.slot] = work
            attempt.work = work_of_slot[attempt.slot]
    return recipes


def _firings(lineage: CheckpointTree) -> dict[tuple[str, str], _Firing]:
    """By checkpoint and task."""
    firings: dict[tuple[str, str], _Firing] = {}
    steps: dict[str, tuple[_Progress, list[_Firing]]] = {}
    for point in lineage.ordered:
        if point.source == "input" or not point.parent:
            progress = _Progress(0, {}, {}, {}, _Firing(START, depth=-1))
        elif point.source == "loop":
            progress = _after_step(*steps[point.parent.id])
        else:
            progress = _after_edit(*steps[point.parent.id], point.parent)
        step: dict[str, _Firing] = {}
        for attempt in point.attempts:
            if attempt.kind != "call":
                firing = step.get(attempt.task) or _fire(attempt, progress)
                firing.routes.update(attempt.routes)
                firing.failed = attempt.outcome not in ("finished", "interrupted")
                step[attempt.task] = firings[point.id, attempt.task] = firing
        steps[point.id] = (progress, [firing for firing in step.values() if firing.node != START])
    return firings


def _fire(attempt: Attempt, progress: _Progress) -> _Firing:
    first_step = not progress.laps
    return _Firing(
        attempt.node,
        depth=progress.depth,
        kind=attempt.kind,
        index=attempt.index,
        lap=progress.laps.get((attempt.node, attempt.kind), 0),
        causes=(progress.origin,) if first_step else progress.triggers.get(attempt.node, ()),
        earlier=progress.latest.get(attempt.node, ()) if attempt.kind == "node" else (),
    )


def _after_step(before: _Progress, step: list[_Firing]) -> _Progress:
    laps, latest = dict(before.laps), dict(before.latest)
    for node, kind in {(firing.node, firing.kind) for firing in (*step, *before.cut_short)}:
        laps[node, kind] = laps.get((node, kind), 0) + 1
    ran = {firing.node for firing in step}
    triggers = {node: list(causes) for node, causes in before.triggers.items() if node not in ran}
    for firing in step:
        for node in firing.routes:
            triggers.setdefault(node, []).append(firing)
        if firing.kind == "node":
            latest[firing.node] = (firing, *latest.get(firing.node, ()))[:_REMEMBERED]
    waiting = {node: tuple(causes) for node, causes in triggers.items()}
    return _Progress(before.depth + 1, laps, waiting, latest, before.origin)


def _after_edit(before: _Progress, step: list[_Firing], parent: Point) -> _Progress:
    """A fork or a state edit stands where its parent stood: the same tasks are the same work."""
    # What failed is still owed. And a branch off a finished step has done none of it.
    cut_short = () if parent.completed else tuple(firing for firing in step if not firing.failed)
    return _Progress(
        before.depth,
        before.laps,
        before.triggers,
        before.latest,
        before.origin,
        (*before.cut_short, *cut_short),
    )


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
            if resent or forked or _at_once(earlier.maker, point.maker, lineage):
                turns[point.id] = turns[earlier.id]
                break
        for digest in digests:
            # A chat may send "yes" a thousand times. Only the latest few can still matter.
            by_digest[digest] = [point, *by_digest.get(digest, ())][:16]
    return turns


def _at_once(one: Span | None, other: Span | None, lineage: CheckpointTree) -> bool:
    """The invocation that starts first need not be the first to save its input."""
    ended = all(each and each.end and each.outcome != "closed" for each in (one, other))
    return ended and lineage.at_once(one, other)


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
        moved_on = last and point.parent and point.parent.age > last.age and point.parent.saved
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
