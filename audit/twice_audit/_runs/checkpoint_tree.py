"""The tree of a thread's checkpoints, from the database and from the spans together.

Spans also know the checkpoints that were never saved: all of them under `durability="exit"`, and
the last few before a kill.
"""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct

from twice_audit._runs.attempts import Attempt
from twice_audit._runs.span_tree import SpanTree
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
    parent: "Point | None" = None
    children: list["Point"] = []
    attempts: list[Attempt] = []

    @property
    def completed(self) -> bool:
        """Whether the step that starts here ever ran to its end."""
        return any(child.source == "loop" for child in self.children)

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
            self.points[attempt.checkpoint].attempts.append(attempt)
        # Parents come before their children.
        self.ordered = self._link()
        # Each namespace's newest checkpoint in the database.
        self.last_saved = {point.namespace: point.id for point in self.ordered if point.saved}

    def __getitem__(self, checkpoint: str) -> Point:
        return self.points[checkpoint]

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
                # Either source may skip checkpoints. Ids rise with time, so the later is nearer.
                if previous and previous > (point.parent_id or ""):
                    point.parent_id = previous
            previous = id

    def _add_loaded(self, invocation: Span) -> None:
        """With no database, a state edit is known only from the invocation that took it up."""
        id, parent = invocation.loaded, invocation.loaded_parent
        if not id or id in self.points:
            return
        if parent and parent not in self.points:
            alike = (p.id for p in self.points.values() if p.namespace == invocation.namespace)
            parent = max((earlier for earlier in alike if earlier < id), default=None)
        self.points[id] = Point(id, invocation.namespace, invocation.loaded_source, parent)

    def _link(self) -> list[Point]:
        by_age = sorted(self.points.values(), key=attrgetter("id"))
        waiting: dict[str, list[Point]] = {}
        ordered: dict[str, Point] = {}

        def place(point: Point) -> None:
            stack = [point]
            while stack:
                if (point := stack.pop()).id not in ordered:
                    if parent := ordered.get(point.parent_id or ""):
                        point.parent = parent
                        parent.children.append(point)
                    ordered[point.id] = point
                    if point.id in waiting:
                        stack += waiting.pop(point.id)

        for point in by_age:
            # A worker whose clock is behind makes a child that looks older than its parent.
            if point.parent_id not in ordered and point.parent_id in self.points:
                waiting.setdefault(point.parent_id, []).append(point)
            else:
                place(point)
        # Only damage leaves any waiting: checkpoints that are their own ancestors.
        for point in by_age if waiting else ():
            place(point)
        return list(ordered.values())
