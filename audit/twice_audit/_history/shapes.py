"""A thread's shape: its checkpoints and writes, without their ids, times and state.

An app's threads have few shapes, and a thread's tasks follow from its shape alone. So they are
read in full from one thread of each, and the others take them with their own ids.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from itertools import count, repeat
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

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
from twice_audit._history.forms import Form, Formed, Own
from twice_audit._history.naming import is_named_by
from twice_audit._history.readable import input_digest, line_of
from twice_audit._history.reused_answers import steps_in_doubt
from twice_audit._history.side_turns import has_branches
from twice_audit._history.steps import (
    COPIES,
    EDIT_PATH,
    CheckpointIndex,
    applied,
    has_output,
    send_target,
    send_targets,
    was_resumed,
)
from twice_audit._lazy import Picker, picker
from twice_audit._sources.checkpoints.columns import Unusual, open_columns, triggers_at
from twice_audit._sources.checkpoints.rows import Blob, StoredThread, WriteRow
from twice_audit._sources.checkpoints.snapshots import SENDS
from twice_audit._sources.checkpoints.values import length
from twice_audit.model.history import Checkpoint, History

Learnt = TypeVar("Learnt")

# A longer thread is seldom like another. The two bound the memory that shapes take.
MOST_ROWS = 300
MOST_SHAPES = 256
_MOST_ORDERS = 16
# The writes whose value bears on their task, and what of it does.
_TELLING: dict[str, Callable[[Blob], Hashable]] = {
    SENDS: send_target,
    ERROR: line_of,
    RESUME: length,
}
_path = attrgetter("path")


class Writer(Struct, frozen=True, gc=False):
    """A write that went into a field, by its place among the writes in the order of their paths."""

    place: int
    # None for the input or a state edit.
    node: str | None
    runs_subgraph: bool


class Shape(Struct, frozen=True, eq=False):
    form: Form
    # The checkpoints that have an input.
    inputs: list[int]
    # Picks a write of each of its form's tasks.
    tasks: Picker
    # For each checkpoint, each field's writers.
    writers: list[dict[str, list[Writer]]]
    # The checkpoints that end a branch or were edited, and the writes of later turns' inputs.
    last_states: list[int]
    later_inputs: list[int]
    # Orders of saving the writes in which no answer can have been used again.
    plain_orders: set[tuple[int, ...]] = set()


class _Outline(NamedTuple):
    """All that the rows' names say of a thread, by column. An id is replaced by its place."""

    namespaces: tuple[str, ...]
    parents: tuple[int | None, ...]
    # The writes' namespaces, checkpoints, tasks, paths, indexes and channels.
    writes: tuple[tuple[Any, ...], ...]
    command: int | None


class _Links:
    """What follows from one outline."""

    def __init__(self, outline: _Outline) -> None:
        self.parents = outline.parents
        self.is_root = [not namespace for namespace in outline.namespaces]
        self.has_command = outline.command is not None
        self.steps = [(at, place) for place, at in enumerate(self.parents) if at is not None]
        if any(parent >= place for parent, place in self.steps):
            raise Unusual
        self.ends = sorted(set(range(len(self.parents))) - set(self.parents))
        names = outline.writes[-1]
        self.telling = [(at, _TELLING[name]) for at, name in enumerate(names) if name in _TELLING]


class _Layout:
    """Where the values lie that also bear on the tasks, given each checkpoint's channels."""

    def __init__(self, links: _Links, *channels: tuple[str, ...]) -> None:
        held = [(place, name) for place, names in enumerate(channels) for name in names]
        self.triggers = [(place, name) for place, name in held if target(name)]
        self.sends = [place for place, name in held if name == SENDS]
        self.fields = sorted({name for at, name in held if links.is_root[at] and is_field(name)})


class Known(Generic[Learnt]):
    """What is known of the threads that are alike in some way."""

    learnt: Learnt | None = None
    _met = 0

    def is_time_to_learn(self) -> bool:
        """At the second such thread: many a shape is met only once."""
        self._met += 1
        return self._met == 2


_links = lru_cache(maxsize=MOST_SHAPES)(_Links)
_layout = lru_cache(maxsize=MOST_SHAPES)(_Layout)


@lru_cache(maxsize=MOST_SHAPES)
def _of_pattern(pattern: Hashable, *order: int) -> Known[_Links]:
    return Known()


@lru_cache(maxsize=MOST_SHAPES)
def _known(*likeness: Hashable) -> Known[Shape]:
    return Known()


class Opened:
    """A short thread with no damage. Raises `Unusual` for any other."""

    def __init__(self, stored: StoredThread) -> None:
        if not 0 < len(stored.checkpoints) <= MOST_ROWS - len(stored.writes) or stored.gaps:
            raise Unusual
        self.stored = stored
        self.saved, self._written = saved, written = stored.cells()
        self.columns = open_columns(saved, written, stored.blobs)
        # Parallel tasks finish in any order.
        self._order = sorted(written.order, key=written.paths.__getitem__)
        self.links = self._linked()
        self.layout = _layout(self.links, *map(tuple, self.columns.values))
        self.known = _known(self.layout, *self.columns.steps, *self._particulars())

    def write(self, place: int) -> Blob:
        at = self._order[place]
        return Blob(self._written.types[at], self._written.contents[at])

    def task_of(self, write: int) -> str:
        return self._written.tasks[self._order[write]]

    def _linked(self) -> _Links:
        pattern = self.saved.pattern
        is_alike = pattern and pattern is self._written.pattern
        known = _of_pattern(pattern, *self._order) if is_alike else Known()
        try:
            known.learnt = known.learnt or _links(self._outline())
        except KeyError:
            raise Unusual from None  # A checkpoint is missing.
        return known.learnt

    def _outline(self) -> _Outline:
        saved, written, by_path = self.saved, self._written, picker(self._order)
        tasks: dict[str, int] = {}
        # Each new id is given the number of those before it.
        numbers = tuple(map(tasks.setdefault, by_path(written.tasks), map(len, repeat(tasks))))
        for task in tasks:
            if task.startswith(COPIES) and task != NULL_TASK:
                raise Unusual
        places: dict[Any, Any] = dict(zip(saved.ids, count()))
        if list(saved.ids) != sorted(places) or "" in places:
            raise Unusual
        places[None], spaces = None, dict.fromkeys(saved.namespaces, "") | {"": ""}
        for namespace in filter(None, spaces):
            spaces[namespace] = numbered(namespace, tasks)
        place, space = places.__getitem__, spaces.__getitem__
        return _Outline(
            tuple(map(space, saved.namespaces)),
            tuple(map(place, saved.parents)),
            (
                tuple(map(space, by_path(written.namespaces))),
                tuple(map(place, by_path(written.checkpoints))),
                numbers,
                by_path(written.paths),
                by_path(written.indexes),
                by_path(written.channels),
            ),
            tasks.get(NULL_TASK),
        )

    def _particulars(self) -> list[Hashable]:
        """With the outline, they are all that `read_tasks` and `due_at` read."""
        links, layout, values, marks = (
            self.links,
            self.layout,
            self.columns.values,
            self.columns.marks,
        )
        found: list[Hashable] = [b"".join([values[at][name] for at, name in layout.triggers])]
        for place in links.ends:
            found.append(triggers_at(self.saved, place))
        for place in layout.sends:
            found.append(send_targets(values[place][SENDS]))
        for place, read in links.telling:
            found.append(read(self.write(place)))
        for parent, place in links.steps if any(marks) else ():
            if marks[parent] != marks[place]:
                before, after = (Blob(self.columns.format, marks[at]) for at in (parent, place))
                found.append((place, was_resumed(before, after)))
        return found

    def checkpoints(self, shape: Shape) -> Formed:
        saved, tasks = self.saved, shape.tasks(picker(self._order)(self._written.tasks))
        digests: list[str | None] = [None] * len(saved.ids)
        for place in shape.inputs:
            if given := self.columns.values[place].get(START):
                digests[place] = input_digest(Blob("msgpack", given), saved.namespaces[place])
        return Formed(
            shape.form, Own(saved.ids, saved.namespaces, self.columns.times, digests, tasks)
        )

    def may_have_reused_answers(self, shape: Shape) -> bool:
        if not self.links.has_command:
            return False
        order = picker(self._written.order)(dict(zip(self._order, count())))  # type: ignore[arg-type]
        if order in shape.plain_orders:
            return False
        if any(steps_in_doubt(self.stored.writes)):
            return True
        if len(shape.plain_orders) < _MOST_ORDERS:
            shape.plain_orders.add(order)
        return False

    def shape_of(self, history: History) -> Shape | None:
        """Given its own history. None if such a thread needs more than its shape to be read."""
        checkpoints, lineage = history.checkpoints, CheckpointIndex(history.checkpoints)
        rows: dict[str | None, list[WriteRow]] = {None: []} | {c.id: [] for c in checkpoints}
        for row in (writes := sorted(self.stored.writes, key=_path)):
            rows[row.checkpoint].append(row)
        if history.gaps or history.ignored_answers or has_branches(history):
            return None
        followed = {each.parent for each in checkpoints if each.source == "loop"}
        if not all(_is_plain(each, lineage, rows, each.id in followed) for each in checkpoints):
            return None
        a_write = {row.task: place for place, row in enumerate(writes)}
        places = {id(row): place for place, row in enumerate(writes)}
        holders = {owner[1] for each in checkpoints if (owner := owner_of(each.namespace))}

        def writers(at: Checkpoint, field: str) -> list[Writer]:
            return [
                Writer(places[id(row)], lineage.author(at, row.task), row.task in holders)
                for row in applied(rows[at.parent], at.source, field)
            ]

        edited = [at for at, place in self.links.steps if checkpoints[place].source == "update"]
        turns = [each.id for each in checkpoints if each.source == "input" and each.parent]
        return Shape(
            Form.of(checkpoints),
            [place for place, each in enumerate(checkpoints) if each.source == "input"],
            picker([a_write[task.id] for each in checkpoints for task in each.tasks]),
            [
                {field: writers(each, field) for field in {w.channel for w in rows[each.parent]}}
                for each in checkpoints
            ],
            [*self.links.ends, *edited],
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
