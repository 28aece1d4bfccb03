"""A thread's shape: its checkpoints and writes, without their ids, times and state.

An app's threads have few shapes, and a thread's tasks follow from its shape alone. So they are
read in full from one thread of each, and the others take them with their own ids.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from itertools import count
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from twice_audit._history.channels import (
    ERROR,
    NULL_TASK,
    RESUME,
    START,
    is_field,
    numbered,
    owner_of,
    target,
)
from twice_audit._history.naming import is_named_by
from twice_audit._history.readable import input_digest, line_of
from twice_audit._history.side_turns import has_branches
from twice_audit._history.steps import (
    COPIES,
    EDIT_PATH,
    CheckpointIndex,
    applied,
    has_output,
    send_target,
    was_resumed,
)
from twice_audit._sources.checkpoints.columns import Unusual, open_columns, triggers_at
from twice_audit._sources.checkpoints.rows import Blob, StoredThread, WriteRow
from twice_audit._sources.checkpoints.snapshots import SENDS
from twice_audit._sources.checkpoints.values import items, length
from twice_audit.model.history import Checkpoint, History, Task

Learnt = TypeVar("Learnt")

# A longer thread is seldom like another. The two bound the memory that shapes take.
MOST_ROWS = 300
MOST_SHAPES = 256
# The writes whose value bears on their task, and what of it does.
_TELLING: dict[str, Callable[[Blob], Hashable]] = {
    SENDS: send_target,
    ERROR: line_of,
    RESUME: length,
}
_path = attrgetter("path")


class Writer(Struct, frozen=True, gc=False):
    """A write that went into a field, by its place in `Opened.writes`."""

    place: int
    # None for the input or a state edit.
    node: str | None
    runs_subgraph: bool


class Shape(Struct, frozen=True):
    # With no ids, times or tasks.
    checkpoints: tuple[Checkpoint, ...]
    # For each checkpoint: its tasks' numbers, other fields and callers; and each field's writers.
    tasks: list[list[tuple[int, tuple[Any, ...], int | None]]]
    writers: list[dict[str, list[Writer]]]
    # The checkpoints that end a branch or were edited, and the writes of later turns' inputs.
    last_states: list[int]
    later_inputs: list[int]


class _Outline(NamedTuple):
    """All that names and numbers say of a thread. An id is replaced by its place."""

    # Of each checkpoint: its namespace, parent, source and step; and its channels.
    checkpoints: tuple[tuple[str, int | None, str, int], ...]
    channels: tuple[tuple[str, ...], ...]
    # Of each write: its namespace, checkpoint, task, path, index and channel.
    writes: tuple[tuple[str, int, int, str, int, str], ...]
    command: int | None


class _Layout:
    """Where, in threads of one outline, the values lie that also bear on their tasks."""

    def __init__(self, outline: _Outline) -> None:
        self.parents = [parent for _, parent, _, _ in outline.checkpoints]
        self.is_root = [not namespace for namespace, *_ in outline.checkpoints]
        self.has_command = outline.command is not None
        self.steps = [(at, place) for place, at in enumerate(self.parents) if at is not None]
        self.ends = sorted(set(range(len(self.parents))) - set(self.parents))
        held = [(place, name) for place, names in enumerate(outline.channels) for name in names]
        self.triggers = [(place, name) for place, name in held if target(name)]
        self.sends = [place for place, name in held if name == SENDS]
        self.fields = sorted({name for at, name in held if self.is_root[at] and is_field(name)})
        names = (channel for *_, channel in outline.writes)
        self.telling = [(at, _TELLING[name]) for at, name in enumerate(names) if name in _TELLING]


class Known(Generic[Learnt]):
    """What is known of the threads that are alike in some way."""

    learnt: Learnt | None = None
    _met = 0

    def is_time_to_learn(self) -> bool:
        """At the second such thread: many a shape is met only once."""
        self._met += 1
        return self._met == 2


_layout = lru_cache(maxsize=MOST_SHAPES)(_Layout)


@lru_cache(maxsize=MOST_SHAPES)
def _known(*likeness: Hashable) -> Known[Shape]:
    return Known()


class Opened:
    """A short thread with no damage. Raises `Unusual` for any other."""

    def __init__(self, stored: StoredThread) -> None:
        if not 0 < len(stored.checkpoints) <= MOST_ROWS - len(stored.writes) or stored.gaps:
            raise Unusual
        self.stored, self.columns = stored, open_columns(stored)
        # Parallel tasks finish in any order.
        self.writes = sorted(stored.writes, key=_path)
        self._tasks = list({row.task: None for row in self.writes})
        try:
            self.layout = _layout(self._outline())
        except KeyError:
            raise Unusual from None  # A checkpoint is missing.
        self.known = _known(self.layout, *self._particulars())

    def _outline(self) -> _Outline:
        rows, tasks = self.stored.checkpoints, dict(zip(self._tasks, count()))
        for task in self._tasks:
            if task.startswith(COPIES) and task != NULL_TASK:
                raise Unusual
        places: dict[Any, Any] = {None: None}
        checkpoints: list[tuple[str, int | None, str, int]] = []
        spaces, last = {"": ""}, ""
        for row, about in zip(rows, self.columns.metadata):  # noqa: B905  # A keyword slows it.
            if row.id <= last:
                raise Unusual
            if row.namespace not in spaces:
                spaces[row.namespace] = numbered(row.namespace, tasks)
            last, parent = row.id, places[row.parent]
            places[last] = len(checkpoints)
            checkpoints.append((spaces[row.namespace], parent, about.source, about.step))
        writes = [
            (spaces[w.namespace], places[w.checkpoint], tasks[w.task], w.path, w.index, w.channel)
            for w in self.writes
        ]
        channels = tuple(map(tuple, self.columns.values))
        return _Outline(tuple(checkpoints), channels, tuple(writes), tasks.get(NULL_TASK))

    def _particulars(self) -> list[Hashable]:
        """With the outline, they are all that `read_tasks` and `due_at` read."""
        layout, values, marks = self.layout, self.columns.values, self.columns.marks
        found: list[Hashable] = [b"".join([values[at][name] for at, name in layout.triggers])]
        for place in layout.ends:
            found.append(triggers_at(self.stored, place))
        for place in layout.sends:
            sends = items(Blob("msgpack", values[place][SENDS]))
            found.append(tuple(map(send_target, sends)) if sends else ())
        for place, read in layout.telling:
            found.append(read(self.writes[place].value))
        for parent, place in layout.steps if any(marks) else ():
            if marks[parent] != marks[place]:
                before, after = (Blob(self.columns.format, marks[at]) for at in (parent, place))
                found.append((place, was_resumed(before, after)))
        return found

    def checkpoints(self, shape: Shape) -> tuple[Checkpoint, ...]:
        ids, times, checkpoints = self._tasks, self.columns.times, []
        for place, row in enumerate(self.stored.checkpoints):
            like, digest = shape.checkpoints[place], None
            tasks: tuple[Task, ...] = ()
            for number, fields, caller in shape.tasks[place]:
                by = None if caller is None else ids[caller]
                tasks += (Task(ids[number], *fields, by),)  # type: ignore[call-arg]
            if like.source == "input" and (given := self.columns.values[place].get(START)):
                digest = input_digest(Blob("msgpack", given), row.namespace)
            checkpoints.append(
                Checkpoint(
                    row.id,
                    row.namespace,
                    row.parent,
                    like.step,
                    like.source,
                    times[place],
                    tasks,
                    like.due,
                    digest,
                    like.resumed,
                )
            )
        return tuple(checkpoints)

    def shape_of(self, history: History) -> Shape | None:
        """Given its own history. None if such a thread needs more than its shape to be read."""
        checkpoints, lineage = history.checkpoints, CheckpointIndex(history.checkpoints)
        rows: dict[str | None, list[WriteRow]] = {None: []} | {c.id: [] for c in checkpoints}
        for row in self.writes:
            rows[row.checkpoint].append(row)
        if history.gaps or history.ignored_answers or has_branches(history):
            return None
        followed = {each.parent for each in checkpoints if each.source == "loop"}
        if not all(_is_plain(each, lineage, rows, each.id in followed) for each in checkpoints):
            return None
        numbers: dict[str | None, int] = dict(zip(self._tasks, count()))
        places = {id(row): place for place, row in enumerate(self.writes)}
        holders = {owner[1] for each in checkpoints if (owner := owner_of(each.namespace))}

        def writers(at: Checkpoint, field: str) -> list[Writer]:
            return [
                Writer(places[id(row)], lineage.author(at, row.task), row.task in holders)
                for row in applied(rows[at.parent], at.source, field)
            ]

        edited = [at for at, place in self.layout.steps if checkpoints[place].source == "update"]
        turns = [each.id for each in checkpoints if each.source == "input" and each.parent]
        return Shape(
            tuple(
                Checkpoint("", "", None, c.step, c.source, 0, (), c.due, None, c.resumed)
                for c in checkpoints
            ),
            [
                [(numbers[t.id], astuple(t)[1:-1], numbers.get(t.caller)) for t in each.tasks]
                for each in checkpoints
            ],
            [
                {field: writers(each, field) for field in {w.channel for w in rows[each.parent]}}
                for each in checkpoints
            ],
            [*self.layout.ends, *edited],
            [places[id(row)] for turn in turns for row in rows[turn]],
        )


def _is_plain(
    checkpoint: Checkpoint,
    lineage: CheckpointIndex,
    rows: dict[str | None, list[WriteRow]],
    is_followed: bool,
) -> bool:
    """Whether no id decides what its tasks were, and no value what became of its step."""
    own, parent = rows[checkpoint.id], lineage.parent(checkpoint)
    if checkpoint.source == "loop":
        if not (parent and parent.step + 1 == checkpoint.step and has_output(rows[parent.id])):
            return False
    elif checkpoint.source not in ("input", "update"):
        return False
    senders = {(row.task, row.path) for row in own}
    names = {(task.kind, task.index, task.node) for task in checkpoint.tasks}
    fields = [field for task in checkpoint.tasks for field in task.fields]
    may_conflict = not is_followed and len(set(fields)) < len(fields)
    return (
        all(row.namespace == checkpoint.namespace for row in own)
        and len(senders) == len(dict(senders)) == len({path for _, path in senders})
        and all(t == NULL_TASK or p.startswith(EDIT_PATH) or is_named_by(p) for t, p in senders)
        and len(names) == len(checkpoint.tasks)
        and not may_conflict
    )
