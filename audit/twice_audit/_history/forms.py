"""A thread's checkpoints in two parts: what its shape gives, and what is its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, count, pairwise
from operator import attrgetter
from typing import Any, Self

from msgspec import Raw, Struct, msgpack
from msgspec.structs import astuple, replace

from twice_audit._lazy import Lazy
from twice_audit.model.history import Checkpoint, Task

_traits = attrgetter("step", "source", "due", "resumed")


class Form(Struct, frozen=True, array_like=True, dict=True):
    """Checkpoints with no ids or times. A parent or a caller is a place, or -1 if there is none."""

    # Each one's step, source, due nodes, and whether it was resumed.
    traits: list[tuple[int, str, tuple[str, ...], bool]]
    parents: list[int]
    # The tasks of all in turn, and how many each has.
    tasks: list[Task]
    callers: list[int]
    sizes: list[int]

    @classmethod
    def of(cls, checkpoints: Sequence[Checkpoint]) -> Self:
        tasks = [task for each in checkpoints for task in each.tasks]
        saved, tasked = (
            {None: -1} | dict(zip(map(attrgetter("id"), each), count()))
            for each in (checkpoints, tasks)
        )
        return cls(
            list(map(_traits, checkpoints)),
            [saved[each.parent] for each in checkpoints],
            [replace(task, id="", caller=None) for task in tasks],
            [tasked[task.caller] for task in tasks],
            [len(each.tasks) for each in checkpoints],
        )

    @cached_property
    def packed(self) -> Raw:
        return Raw(msgpack.encode(self))

    @cached_property
    def columns(self) -> tuple[list[Any], list[Any], list[slice]]:
        shares = [slice(*ends) for ends in pairwise(accumulate(self.sizes, initial=0))]
        fields = list(zip(*map(astuple, self.tasks), strict=True))[1:-1]
        return list(zip(*self.traits, strict=True)), fields, shares


class Own(Struct, frozen=True, array_like=True, gc=False):
    """By column. `tasks` are the ids of its form's."""

    ids: Sequence[str]
    namespaces: Sequence[str]
    times: Sequence[int]
    input_digests: Sequence[str | None]
    tasks: Sequence[str]


@dataclass(eq=False)
class Formed(Lazy[Checkpoint]):
    form: Form
    own: Own

    def __len__(self) -> int:
        return len(self.own.ids)

    def make(self) -> tuple[Checkpoint, ...]:
        form, own = self.form, self.own
        (steps, sources, due, resumed), fields, shares = form.columns
        callers = map((*own.tasks, None).__getitem__, form.callers)
        tasks = map(tuple(map(Task, own.tasks, *fields, callers)).__getitem__, shares)
        names = own.ids, own.namespaces, map((*own.ids, None).__getitem__, form.parents)
        rest = own.times, tasks, due, own.input_digests, resumed
        return tuple(map(Checkpoint, *names, steps, sources, *rest))
