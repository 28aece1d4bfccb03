"""The tree of a thread's checkpoints, from the database and from the spans together.

Spans also know the checkpoints that were never saved: all of them under `durability="exit"`, and
the last few before a kill.
"""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct

from twice_audit._runs.attempts import Attempt
from twice_audit._runs.span_tree import SpanTree, clock_of
from twice_audit.model.history import Checkpoint, History
from twice_audit.model.spans import Span


class Point(Struct, eq=False):
    """A checkpoint, saved or not."""

    id: str
    namespace: str
    source: str
    parent_id: str | None
    saved: Checkpoint | None = None
    # The invocation that made it.
    maker: Span | None = None
    # Its place among the thread's checkpoints, oldest first. Ids hold their workers' clocks.
    age: int = 0
    parent: "Point | None" = None
    children: list["Point"] = []
    attempts: list[Attempt] = []

    @property
    def completed(self) -> bool:
        """Whether the step that starts here ever ran to its end."""
        return any(child.source == "loop" for child in self.children)

    @property
    def turns_back(self) -> bool:
        """A fork or a state edit at the thread's latest checkpoint goes on; at any other, back."""
        return self.source == "input" or (self.source in ("fork", "update") and self.is_younger)

    @property
    def is_younger(self) -> bool:
        """Whether the thread had already gone on from its parent some other way."""
        return self.parent is not None and self.parent.children[0] is not self

    def back(self) -> Iterator["Point"]:
        """This point and its ancestors, as far as the input that they all follow from."""
        point: Point | None = self
        while point:
            yield point
            point = None if point.source == "input" else point.parent


class CheckpointTree:
    def __init__(self, tree: SpanTree, history: History, attempts: list[Attempt]) -> None:
        self.points = {
            saved.id: Point(saved.id, saved.namespace, saved.source, saved.parent, saved)
            for saved in history.checkpoints
        }
        self._tree = tree
        # When each was made, as nearly as its spans or its row say.
        self._times = {saved.id: saved.time for saved in history.checkpoints}
        by_invocation: dict[str, list[Span]] = defaultdict(list)
        for attempt in attempts:
            if attempt.invocation and attempt.span:
                by_invocation[attempt.invocation.id].append(attempt.span)
        invocations = tree.of_type("invocation")
        for invocation in invocations:
            self._add_made(invocation, by_invocation[invocation.id])
        for invocation in invocations:
            self._add_loaded(invocation)
        for attempt in attempts:
            if attempt.checkpoint not in self.points:
                orphan = Point(attempt.checkpoint, attempt.namespace, "loop", None)
                self.points[orphan.id] = orphan
                self._times[orphan.id] = attempt.start
            self.points[attempt.checkpoint].attempts.append(attempt)
        # Parents come before their children.
        self.ordered = self._link()
        # Each namespace's newest checkpoint in the database.
        self.last_saved = {point.namespace: point for point in self.ordered if point.saved}

    def __getitem__(self, checkpoint: str) -> Point:
        return self.points[checkpoint]

    def at_once(self, one: Span | None, other: Span | None) -> bool:
        """Whether two invocations worked on the thread at the same time."""
        if not one or not other or one is other:
            return False
        until = self._tree.busy_until
        overlap = one.start < until(other) and other.start < until(one)
        return overlap or (clock_of(one) != clock_of(other) and self._unaware(one, other))

    def _unaware(self, one: Span, other: Span) -> bool:
        """Whichever came second would have found the other's work, whatever the clocks say."""
        if (one.database, one.namespace) != (other.database, other.namespace):
            return False
        is_beside = one.loaded is not None and one.loaded == other.loaded
        for each in (one, other):
            last = self.points.get(each.last or "")
            if each.addressed or each.tracer or not last or last.maker is not each:
                return False
            left_it = is_beside and each.outcome in ("finished", "interrupted")
            if not (last.saved or (left_it and not self.last_saved)):
                return False
        # LangGraph loads the checkpoint with the highest id, and the output that is saved on it.
        if str(one.last) > (other.loaded or "") and str(other.last) > (one.loaded or ""):
            return True
        if not is_beside or "exit" in (one.durability, other.durability):
            return False
        done = [a for a in self[str(one.loaded)].attempts if a.outcome == "finished"]
        tasks = {attempt.task for attempt in done if attempt.invocation is one}
        return any(attempt.task in tasks for attempt in done if attempt.invocation is other)

    def _add_made(self, invocation: Span, tasks: list[Span]) -> None:
        if not invocation.first:
            return
        steps = [task.checkpoint for task in sorted(tasks, key=attrgetter("step"))]
        previous = invocation.loaded
        for id in dict.fromkeys([invocation.first, *steps, invocation.last or invocation.first]):
            if id != invocation.loaded:
                opening = "input" if invocation.input_kind == "input" else "fork"
                source = opening if id == invocation.first else "loop"
                if (point := self.points.get(id)) is None:
                    point = self.points[id] = Point(id, invocation.namespace, source, None)
                point.maker = invocation
                self._times[id] = invocation.start
                # Either source may skip checkpoints. Of one worker's ids, the higher is nearer.
                parent = point.parent_id
                is_nearer = previous != invocation.loaded and (previous or "") > (parent or "")
                if previous and (is_nearer or parent in (None, invocation.loaded)):
                    point.parent_id = previous
            previous = id

    def _add_loaded(self, invocation: Span) -> None:
        """With no database, a state edit is known only from the invocation that took it up."""
        id, parent = invocation.loaded, invocation.loaded_parent
        if not id or id in self.points:
            return
        # A shallow checkpointer names no parents.
        is_shallow = "Shallow" in (invocation.checkpointer or "")
        if (parent or is_shallow) and parent not in self.points:
            alike = (p.id for p in self.points.values() if p.namespace == invocation.namespace)
            earlier = [
                (time, each) for each in alike if (time := self._times[each]) < invocation.start
            ]
            parent = max(earlier)[1] if earlier else None
        self._times[id] = invocation.start - 1
        self.points[id] = Point(id, invocation.namespace, invocation.loaded_source, parent)

    def _link(self) -> list[Point]:
        by_age = sorted(self.points.values(), key=lambda point: (self._times[point.id], point.id))
        waiting: dict[str, list[Point]] = {}
        ordered: dict[str, Point] = {}

        def place(point: Point) -> None:
            stack = [point]
            while stack:
                if (point := stack.pop()).id not in ordered:
                    if parent := ordered.get(point.parent_id or ""):
                        point.parent = parent
                        parent.children.append(point)
                    point.age = len(ordered)
                    ordered[point.id] = point
                    if point.id in waiting:
                        stack += reversed(waiting.pop(point.id))

        for point in by_age:
            # What an invocation made is dated by its start, which may precede a parent's own time.
            if point.parent_id not in ordered and point.parent_id in self.points:
                waiting.setdefault(point.parent_id, []).append(point)
            else:
                place(point)
        # Only damage leaves any waiting: checkpoints that are their own ancestors.
        for point in by_age if waiting else ():
            place(point)
        return list(ordered.values())
