"""The run of a thread with no spans, which is joined once for all the threads of its shape.

What is joined is a history that has numbers for ids and times. Each thread then puts in its own.
"""

from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from twice_audit._history.channels import numbered
from twice_audit._history.shapes import MOST_ROWS, MOST_SHAPES, Known
from twice_audit._ids import stable_id
from twice_audit._runs.attempts import collect_attempts
from twice_audit._runs.checkpoint_tree import CheckpointTree
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.works import Recipe, assign_turns, assign_works
from twice_audit.model.base import Pointer
from twice_audit.model.history import Checkpoint, History, Task
from twice_audit.model.run import Run

_traits = attrgetter(*Task.__struct_fields__[1:-1])
# A checkpoint's namespace, parent, source, due nodes, input and tasks.
_Place = tuple[str, int | None, str, tuple[str, ...], int | None, tuple[Any, ...]]


class _Joined(NamedTuple):
    run: Run
    # What the id of each work is a digest of, callers first.
    recipes: list[tuple[str, Recipe]]
    # For each execution in turn: its checkpoint and task, its id after the task's, and the same
    # two of its parent.
    executions: list[tuple[int, int, str, int, str]]
    # The checkpoints that the gap for its spans points to.
    shown: list[int]


def run_by_shape(history: History, join: Callable[[History], Run]) -> Run | None:
    """None for the first of its shape, a long one, and one with gaps or a clock that was behind."""
    checkpoints = history.checkpoints
    if history.gaps or not 0 < len(checkpoints) <= MOST_ROWS // 2:
        return None
    tasks = {"": 0}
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
            if not task.id:
                return None
            caller = task.caller and tasks.setdefault(task.caller, len(tasks))
            own.append((tasks.setdefault(task.id, len(tasks)), _traits(task), caller))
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
    return known.learnt and _filled(known.learnt, history, list(tasks))


@lru_cache(maxsize=MOST_SHAPES)
def _known(*outline: _Place) -> Known[_Joined]:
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
    executions = [
        (int(each.checkpoint), *_split(each.id), *_split(each.parent or "0"))
        for work in run.works
        for each in work.executions
    ]
    (gap,) = run.gaps
    used = {work.id for work in run.works}
    needed = [(id, recipe) for id, recipe in recipes.items() if id in used]
    return _Joined(run, needed, executions, [int(each.id) for each in gap.evidence])


def _split(execution: str) -> tuple[int, str]:
    task, slash, rest = execution.partition("/")
    return int(task), slash + rest


def _filled(joined: _Joined, history: History, tasks: list[str]) -> Run:
    thread, checkpoints = history.thread, history.checkpoints
    ids: dict[str, str] = {}
    for id, (scope, node, kind, position, *lap) in joined.recipes:
        scope = checkpoints[int(scope)].id if isinstance(scope, str) else (ids[scope[0]], scope[1])
        position = tasks[int(position)] if isinstance(position, str) else position
        ids[id] = stable_id(thread, scope, node, kind, position, *lap)
    pointers = [Pointer("checkpoint", each.id, each.namespace) for each in checkpoints]
    works, found = [], iter(joined.executions)
    for work in joined.run.works:
        executions = []
        for execution in work.executions:
            place, task, ending, caller, callers_ending = next(found)
            saved = checkpoints[place]
            executions.append(
                replace(
                    execution,
                    id=tasks[task] + ending,
                    start=saved.time,
                    end=saved.time,
                    parent=tasks[caller] + callers_ending or None,
                    namespace=saved.namespace,
                    checkpoint=saved.id,
                    task=tasks[task],
                    pointer=pointers[place],
                )
            )
        works.append(replace(work, id=ids[work.id], executions=tuple(executions)))
    evidence = tuple([pointers[place] for place in joined.shown])
    return replace(
        joined.run,
        thread=thread,
        works=tuple(works),
        history=history,
        gaps=(replace(joined.run.gaps[0], evidence=evidence),),
        first=checkpoints[0].time,
        last=checkpoints[-1].time,
    )
