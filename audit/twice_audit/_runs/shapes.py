"""The run of a thread with no spans, which is joined once for all the threads of its shape.

What is joined is a history that has numbers for ids and times. Each thread then puts in its own.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from twice_audit._history.channels import numbered
from twice_audit._history.forms import Own
from twice_audit._history.shapes import MOST_ROWS, MOST_SHAPES, Known, Shape
from twice_audit._ids import stable_id
from twice_audit._lazy import Picker, picker
from twice_audit._runs.attempts import collect_attempts
from twice_audit._runs.checkpoint_tree import CheckpointTree
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.works import Recipe, assign_turns, assign_works
from twice_audit.model.base import Pointer
from twice_audit.model.history import Checkpoint, History, Task
from twice_audit.model.run import Run

_names = attrgetter("id", "namespace", "time")
_pointer = partial(Pointer, "checkpoint")
_traits = attrgetter(*Task.__struct_fields__[1:-1])
# A checkpoint's namespace, parent, source, due nodes, input and tasks.
_Place = tuple[str, int | None, str, tuple[str, ...], int | None, tuple[Any, ...]]


class _Joined(NamedTuple):
    run: Run
    # What the id of each work is a digest of, callers first.
    recipes: dict[str, Recipe]
    # For each execution of each work: its checkpoint and task, its id after the task's, and the
    # same two of its parent.
    executions: dict[str, list[tuple[int, int, str, int, str]]]
    # Picks the checkpoints that the gap for its spans points to.
    shown: Picker


def run_by_shape(history: History, join: Callable[[History], Run]) -> Run | None:
    """None for the first of its shape, a long one, and one with gaps or a clock that was behind."""
    tasks = _tasks_of(history)
    if not (joined := _alike(history, tasks, join)):
        return None
    ids, namespaces, times = zip(*map(_names, history.checkpoints), strict=True)
    return _filled(joined, history, Own(ids, namespaces, times, (), list(tasks)[1:]))


def reruns_by_shape(
    history: History, shape: Shape, own: Own, join: Callable[[History], Run]
) -> Run | None:
    """As `run_by_shape`, without the works that ran once, and with no checkpoint made."""
    # Its times are known to be in order.
    if len(set(own.times)) < len(own.times):
        return None
    digests: list[str | None] = [None]
    for place in shape.inputs:
        digests.append(None if own.namespaces[place] else own.input_digests[place])
    known = _known_reruns(shape, *map(digests.index, digests))
    if not known.learnt:
        joined = _alike(history, tasks := _tasks_of(history), join)
        # A subgraph may name a task that left no rows.
        if not joined or list(tasks) != ["", *own.tasks]:
            return None
        known.learnt = _only_reruns(joined)
    return _filled(known.learnt, history, own)


def _tasks_of(history: History) -> dict[str, int]:
    ids = {task.id: None for saved in history.checkpoints for task in saved.tasks}
    return dict(zip({"": None} | ids, count()))


def _alike(
    history: History, tasks: dict[str, int], join: Callable[[History], Run]
) -> _Joined | None:
    """Adds to `tasks` those that only a namespace or a caller names."""
    checkpoints = history.checkpoints
    if history.gaps or not 0 < len(checkpoints) <= MOST_ROWS // 2:
        return None
    # Only in a damaged thread has a task no id, or that of another.
    if sum([len(saved.tasks) for saved in checkpoints]) >= len(tasks):
        return None
    places: dict[str | None, int] = {}
    spaces, inputs = {"": ""}, dict[str, int]()
    outline: list[_Place] = []
    last_id, last_time = "", -1
    for saved in checkpoints:
        if saved.id <= last_id or saved.time <= last_time:
            return None
        if saved.parent and saved.parent not in places:
            return None
        last_id, last_time, given, own = saved.id, saved.time, None, []
        for task in saved.tasks:
            caller = task.caller and tasks.setdefault(task.caller, len(tasks))
            own.append((tasks[task.id], _traits(task), caller))
        if saved.namespace not in spaces:
            spaces[saved.namespace] = numbered(saved.namespace, tasks)
        if saved.input_digest and not saved.namespace:
            given = inputs.setdefault(saved.input_digest, len(inputs))
        space, parent = spaces[saved.namespace], places.get(saved.parent)
        outline.append((space, parent, saved.source, saved.due, given, tuple(own)))
        places[last_id] = len(places)
    if len(tasks) > MOST_ROWS:
        return None
    known = _known(*outline)
    if not known.learnt and known.is_time_to_learn():
        known.learnt = _joined(outline, join)
    return known.learnt


@lru_cache(maxsize=MOST_SHAPES)
def _known(*outline: _Place) -> Known[_Joined]:
    return Known()


@lru_cache(maxsize=MOST_SHAPES)
def _known_reruns(shape: Shape, *same_inputs: int) -> Known[_Joined]:
    return Known()


def _joined(outline: list[_Place], join: Callable[[History], Run]) -> _Joined:
    checkpoints = (
        Checkpoint(
            f"{place:04}",
            space,
            None if parent is None else f"{parent:04}",
            0,
            source,
            place,
            tuple(
                replace(Task(str(id), *traits), caller=by and str(by)) for id, traits, by in tasks
            ),
            due,
            None if given is None else str(given),
        )
        for place, (space, parent, source, due, given, tasks) in enumerate(outline)
    )
    tree, history = SpanTree(()), History("", tuple(checkpoints))
    run = join(history)
    attempts = collect_attempts(tree, history)
    lineage = CheckpointTree(tree, history, attempts)
    recipes = assign_works("", lineage, assign_turns(lineage, []), attempts)
    executions = {
        work.id: [
            (int(each.checkpoint), *_split(each.id), *_split(each.parent or "0"))
            for each in work.executions
        ]
        for work in run.works
    }
    (gap,) = run.gaps
    needed = {id: recipe for id, recipe in recipes.items() if id in executions}
    return _Joined(run, needed, executions, picker([int(each.id) for each in gap.evidence]))


def _only_reruns(joined: _Joined) -> _Joined:
    works = tuple(work for work in joined.run.works if len(work.executions) > 1)
    needed = {work.id for work in works}
    for id, (scope, *_) in reversed(joined.recipes.items()):
        if id in needed and not isinstance(scope, str):
            needed.add(scope[0])
    recipes = {id: recipe for id, recipe in joined.recipes.items() if id in needed}
    return joined._replace(run=replace(joined.run, works=works), recipes=recipes)


def _split(execution: str) -> tuple[int, str]:
    task, slash, rest = execution.partition("/")
    return int(task), slash + rest


def _filled(joined: _Joined, history: History, own: Own) -> Run:
    thread, tasks = history.thread, ("", *own.tasks)
    ids: dict[str, str] = {}
    for id, (scope, node, kind, position, *lap) in joined.recipes.items():
        scope = own.ids[int(scope)] if isinstance(scope, str) else (ids[scope[0]], scope[1])
        position = tasks[int(position)] if isinstance(position, str) else position
        ids[id] = stable_id(thread, scope, node, kind, position, *lap)
    pointers = list(map(_pointer, own.ids, own.namespaces))
    works = []
    for work in joined.run.works:
        executions = []
        for execution, found in zip(work.executions, joined.executions[work.id], strict=True):
            place, task, ending, caller, callers_ending = found
            executions.append(
                replace(
                    execution,
                    id=tasks[task] + ending,
                    start=own.times[place],
                    end=own.times[place],
                    parent=tasks[caller] + callers_ending or None,
                    namespace=own.namespaces[place],
                    checkpoint=own.ids[place],
                    task=tasks[task],
                    pointer=pointers[place],
                )
            )
        works.append(replace(work, id=ids[work.id], executions=tuple(executions)))
    return replace(
        joined.run,
        thread=thread,
        works=tuple(works),
        history=history,
        gaps=(replace(joined.run.gaps[0], evidence=joined.shown(pointers)),),
        first=own.times[0],
        last=own.times[-1],
    )
