"""Which attempts are the same work.

A task id will not do: a kill, a replay or a state edit gives old work a new one. Work is named
by where it stands instead: its turn (or the work that called its subgraph), its node, and how
many times that node had already completed on the way there.
"""

from msgspec import Struct

from twice_audit._ids import stable_id
from twice_audit._runs.attempts import START, Attempt, outermost_first
from twice_audit._runs.checkpoint_tree import CheckpointTree, Point
from twice_audit._runs.triggers import Firing, doubled
from twice_audit.model.history import Task

# How many of a node's earlier firings a new one is compared with.
_REMEMBERED = 4


class _Progress(Struct, frozen=True):
    """What had happened in a turn before a checkpoint."""

    depth: int
    laps: dict[tuple[str, str], int]
    # By node: the firings that have triggered it since it last ran, and its own latest firings.
    triggers: dict[str, tuple[Firing, ...]]
    latest: dict[str, tuple[Firing, ...]]
    origin: Firing
    # Steps that a state edit cut short. They count as done once the graph moves on.
    cut_short: tuple[Firing, ...] = ()


def assign_works(
    thread: str, lineage: CheckpointTree, turns: dict[str, str], all: list[Attempt]
) -> None:
    """Set `slot` and `work` on every attempt."""
    nodes = {attempt.node for attempt in all}
    # Where no node has a second task, as in most threads, there is no lap and no second path.
    is_once_each = len({(a.node, a.checkpoint, a.task) for a in all}) == len(nodes)
    firings = {} if is_once_each else _firings(lineage)
    work_of_slot: dict[str, str] = {}
    for attempt in outermost_first(all):
        scope = (
            (attempt.parent.work, attempt.place) if attempt.parent else turns[attempt.checkpoint]
        )
        if attempt.kind == "call":
            position: object = attempt.index if attempt.parent else attempt.task
            attempt.slot = attempt.work = stable_id(thread, scope, attempt.node, "call", position)
        elif is_once_each:
            attempt.slot = attempt.work = slot_id(thread, scope, attempt, 0)
        else:
            firing = firings[attempt.checkpoint, attempt.task]
            attempt.slot = work = slot_id(thread, scope, firing, firing.lap)
            if attempt.slot not in work_of_slot:
                twins = (o for o in firing.earlier if doubled(o, firing, len(nodes) + 1))
                if twin := next(twins, None):
                    slot = slot_id(thread, scope, twin, twin.lap)
                    work = work_of_slot.get(slot, slot)
                work_of_slot[attempt.slot] = work
            attempt.work = work_of_slot[attempt.slot]


def slot_id(thread: str, scope: object, task: Attempt | Firing | Task, lap: int) -> str:
    return stable_id(thread, scope, task.node, task.kind, task.index, lap)


def _firings(lineage: CheckpointTree) -> dict[tuple[str, str], Firing]:
    """By checkpoint and task."""
    firings: dict[tuple[str, str], Firing] = {}
    steps: dict[str, tuple[_Progress, list[Firing]]] = {}
    for point in lineage.ordered:
        if point.source == "input" or not point.parent:
            progress = _Progress(0, {}, {}, {}, Firing(START, depth=-1))
        elif point.source == "loop":
            progress = _after_step(*steps[point.parent.id])
        else:
            progress = _after_edit(*steps[point.parent.id], point.parent)
        step: dict[str, Firing] = {}
        for attempt in point.attempts:
            if attempt.kind != "call":
                firing = step.get(attempt.task) or _fire(attempt, progress)
                firing.routes.update(attempt.routes)
                firing.failed = attempt.outcome not in ("finished", "interrupted")
                step[attempt.task] = firings[point.id, attempt.task] = firing
        steps[point.id] = (progress, [firing for firing in step.values() if firing.node != START])
    return firings


def _fire(attempt: Attempt, progress: _Progress) -> Firing:
    first_step = not progress.laps
    return Firing(
        attempt.node,
        depth=progress.depth,
        kind=attempt.kind,
        index=attempt.index,
        lap=progress.laps.get((attempt.node, attempt.kind), 0),
        causes=(progress.origin,) if first_step else progress.triggers.get(attempt.node, ()),
        earlier=progress.latest.get(attempt.node, ()) if attempt.kind == "node" else (),
    )


def _after_step(before: _Progress, step: list[Firing]) -> _Progress:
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


def _after_edit(before: _Progress, step: list[Firing], parent: Point) -> _Progress:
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
