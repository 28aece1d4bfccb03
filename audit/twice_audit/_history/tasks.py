"""The tasks that left rows on each checkpoint, and how often those rows prove that each ran."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Literal

from twice_audit._history.channels import (
    CONTROL,
    ERROR,
    HANDLED,
    INTERRUPT,
    NULL_TASK,
    RESUME,
    START,
    graph_of,
    is_field,
    owner_of,
    target,
)
from twice_audit._history.naming import (
    UNKNOWN,
    Name,
    Wiring,
    expected_tasks,
    name_tasks,
    pulled_node,
)
from twice_audit._history.readable import line_of
from twice_audit._history.steps import Key, Step, send_target
from twice_audit._sources.checkpoints.rows import WriteRow
from twice_audit._sources.checkpoints.snapshots import SENDS
from twice_audit._sources.checkpoints.values import items
from twice_audit.model.history import Task

Stop = Literal["interrupted", "failed"]

_WAIT: tuple[Stop, ...] = ("interrupted",)


class _Pauses:
    """What the rest of a thread says about how often its tasks were interrupted."""

    def __init__(self, sharing: set[str]) -> None:
        # The tasks that may have had answers without waiting for them.
        self._sharing = sharing
        # For a task that ran a subgraph, how often that was interrupted.
        self.inner: defaultdict[str, int] = defaultdict(int)

    def at_least(self, task: str, answers: int, asked_again: bool, failed: bool) -> int:
        if task in self._sharing:
            # Each run may have had one answer for nothing.
            answers //= 2
        # In the run that failed, another inner task may have asked a question.
        return max(answers + asked_again, self.inner[task] - failed, 1)


def _stops_of(
    rows: list[WriteRow], error: str | None, pauses: _Pauses, passed: bool
) -> tuple[Stop, ...]:
    """`rows` are one task's, in the order saved. `passed` says that the thread went on."""
    order = {row.channel: place for place, row in enumerate(rows)}
    output = next((place for place, row in enumerate(rows) if row.channel not in CONTROL), None)
    failed = (
        error is not None
        # Saved after the output, it is the router's, from the same run.
        and (output is None or order[ERROR] < output)
        and not is_cancelled(error)
    )
    # With no question on record, any answer was there before the node asked.
    if INTERRUPT not in order:
        return ("failed",) if failed else ()
    failed_last = error is not None and order[ERROR] > order[INTERRUPT]
    # Before 1.2, a task that ends with nothing to write leaves only its answers.
    asked_again = output is None and not failed_last and not passed
    count = pauses.at_least(rows[0].task, _answers_used(rows), asked_again, failed)
    waits = _WAIT * count
    if not failed:
        return waits
    return (*waits, "failed") if failed_last else (*waits[1:], "failed", "interrupted")


def is_cancelled(error: str) -> bool:
    """A task that is cancelled while it waits for its turn leaves this too, and never ran."""
    return error.startswith("CancelledError(")


def _answers_used(rows: list[WriteRow]) -> int:
    """How many answers a task's `interrupt()` calls were given."""
    resume = next((row for row in rows if row.channel == RESUME), None)
    if resume is None:
        return 0
    # The run that finishes cannot replace the list. But each answer that it used took up an
    # index, so its output starts that far from zero.
    first_output = min((row.index for row in rows if row.channel not in CONTROL), default=0)
    listed = len(items(resume.value) or [None])
    return max(listed, min(first_output, listed + 1))


def read_tasks(
    steps: dict[Key, Step], wirings: Mapping[str, Wiring], owners: dict[str, str]
) -> dict[Key, tuple[Task, ...]]:
    """Inner graphs first: each interrupt in one also stopped the task that holds it."""
    tasks: dict[Key, tuple[Task, ...]] = {}
    by_namespace: defaultdict[str, int] = defaultdict(int)
    pauses = _Pauses(_sharing_an_answer(steps))
    # A replay inside a subgraph is run by some other task than the one that it is named for.
    replayed = {step.namespace for step in steps.values() if step.source == "fork"}
    for key in sorted(steps, key=lambda key: -len(key[0])) if owners else steps:
        step = steps[key]
        is_usual = step.version >= 3 and "update" not in step.followed_by
        if is_usual and (task := _lone_task(step.writes)):
            tasks[key] = (task,)
            continue
        tasks[key] = _of_step(step, wirings[graph_of(step.namespace)], owners, pauses)
        if step.namespace and step.namespace not in replayed and (owner := owner_of(key[0])):
            counts = (task.stops.count("interrupted") for task in tasks[key])
            by_namespace[step.namespace] += max(counts, default=0)
            pauses.inner[owner[1]] = max(pauses.inner[owner[1]], by_namespace[step.namespace])
    return tasks


def tasks_with_no_rows(
    steps: dict[Key, Step], wirings: Mapping[str, Wiring]
) -> Iterator[tuple[Key, tuple[Task, ...]]]:
    """The first savers kept no writes. A step that has a next checkpoint ran all that was due."""
    for after in steps.values():
        key = (after.namespace, after.parent or "")
        step = steps.get(key)
        if step and (step.version, after.source, after.number) == (1, "loop", step.number + 1):
            wiring = wirings[graph_of(step.namespace)]
            ids = {name: id_ for id_, name in expected_tasks(step, wiring)}
            yield (
                key,
                tuple(
                    Task(
                        id_,
                        name.node,
                        name.kind,
                        name.place,
                        True,
                        (),
                        _led_to(name, after, wiring),
                    )
                    for name, id_ in sorted(ids.items(), key=lambda each: each[0][:3])
                ),
            )


def _led_to(name: Name, after: Step, wiring: Wiring) -> tuple[str, ...]:
    """An edge's channel was then named for the node that it left."""
    own = (each for each in after.ready if each == name.node or f":{name.node}:" in each)
    return tuple(sorted({node for channel in own for node in wiring.triggered_by(channel)}))


def due_at(step: Step, tasks: tuple[Task, ...], wirings: Mapping[str, Wiring]) -> tuple[str, ...]:
    if not step.sends and len(step.ready) == len(tasks) < 2:
        if not tasks:
            return ()
        if tasks[0].node == (target(step.ready[0]) or step.ready[0]) != "__end__":
            return (tasks[0].node,)
    wiring = wirings[graph_of(step.namespace)]
    due = {node for channel in step.ready for node in wiring.triggered_by(channel)}
    due.update(step.sends)
    ran = {task.node for task in tasks if task.kind in ("node", "send")}
    if ran - {START, UNKNOWN}:
        # An entrypoint takes the place of `__start__`.
        due.discard(START)
    return tuple(sorted((due | ran) - {"", UNKNOWN}))


def _sharing_an_answer(steps: dict[Key, Step]) -> set[str]:
    """The tasks that may have been handed an answer that was sent to another.

    A bare `Command(resume=...)` stays on the outermost checkpoint, and each later invocation that
    brings no new one gives it out again.
    """
    answers = [row for step in steps.values() for row in step.writes if row.channel == RESUME]
    if len(answers) < 3:
        return set()
    homes = {row.task: key for key in steps if not key[0] for row in steps[key].writes}
    takers: defaultdict[Key | None, set[str]] = defaultdict(set)
    for row in answers:
        outermost = owner_of(row.namespace.partition("|")[0])
        home = homes.get(outermost[1]) if outermost else None
        takers[home if row.namespace else ("", row.checkpoint)].add(row.task)
    return {
        task
        for home, tasks in takers.items()
        if len(tasks - {NULL_TASK}) > 1 and (home is None or NULL_TASK in tasks)
        for task in tasks
    }


def _lone_task(rows: list[WriteRow]) -> Task | None:
    """A shortcut for the usual step, where one node ran once and its path names it."""
    if not rows:
        return None
    task, path = rows[0].task, rows[0].path
    channels = []
    for row in rows:
        if row.task != task or row.path != path:
            return None
        channels.append(row.channel)
    # A `DeltaChannel`'s copy of a task's rows has an id that begins with its step.
    if task[:4] != "0000" and (output := _plain_output(path, *channels)):
        node, routes, fields = output
        return Task(task, node, "node", 0, True, (), routes, fields)
    return None


@lru_cache(maxsize=4096)
def _plain_output(path: str, *channels: str) -> tuple[str, tuple[str, ...], tuple[str, ...]] | None:
    """The node, routes and fields of a task that wrote only to fields and edges."""
    node = pulled_node(path)
    if node is None or not all(is_field(channel) or target(channel) for channel in channels):
        return None
    routes = {route for route in map(target, channels) if route and route != "__end__"}
    return node, tuple(sorted(routes)), tuple(dict.fromkeys(filter(is_field, channels)))


def _of_step(
    step: Step, wiring: Wiring, owners: dict[str, str], pauses: _Pauses
) -> tuple[Task, ...]:
    if not step.writes:
        return ()
    grouped = _task_rows(step)
    names = name_tasks(step, grouped, wiring, owners)
    if len(grouped) == 1:
        ((id_, rows),) = grouped.items()
        return (_task(step, rows, names[id_], wiring, {}, pauses),)
    paths = {rows[-1].path: id_ for id_, rows in grouped.items()}
    tasks = [_task(step, rows, names[id_], wiring, paths, pauses) for id_, rows in grouped.items()]
    # Rows are saved as tasks happen to finish, which would make two audits differ.
    tasks.sort(key=lambda task: (task.kind != "node", task.kind, task.index, task.node, task.id))
    return tuple(tasks)


def _task_rows(step: Step) -> dict[str, list[WriteRow]]:
    grouped: dict[str, list[WriteRow]] = {}
    for row in step.writes:
        if not step.is_outside_write(row):
            grouped.setdefault(row.task, []).append(row)
    if "update" in step.followed_by and "loop" not in step.followed_by:
        # `update_state` files its writes under the waiting task's id, and once gave them no path.
        alone = len(step.ready) + len(step.sends) <= 1
        for id_, rows in list(grouped.items()):
            control = [row for row in rows if row.channel in CONTROL]
            if control or alone:
                grouped[id_] = [row for row in rows if row.path or row.channel in CONTROL]
        return {id_: rows for id_, rows in grouped.items() if rows}
    return grouped


def _task(
    step: Step,
    rows: list[WriteRow],
    name: Name,
    wiring: Wiring,
    paths: dict[str, str],
    pauses: _Pauses,
) -> Task:
    routes: dict[str, None] = {}
    fields: dict[str, None] = {}
    control: dict[str, WriteRow] = {}
    for row in rows:
        channel = row.channel
        if channel in CONTROL:
            control[channel] = row
        elif channel == SENDS:
            routes[send_target(row.value)] = None
        elif is_field(channel) and not (step.version < 3 and channel == name.node):
            fields[channel] = None
        else:
            routes.update(dict.fromkeys(wiring.triggered_by(channel)))
    routes.pop("", None)
    finished = len(control) < len(rows)
    stops: tuple[Stop, ...] = ()
    error = None
    if control:
        error = line_of(control[ERROR].value) if ERROR in control else None
        stops = _stops_of(rows, error, pauses, step.resumed)
        # Under durability="exit" the output is saved only as part of a later checkpoint.
        if step.resumed and name.kind != "call" and HANDLED not in control:
            finished = True
    caller = paths.get(name.caller_path) if name.caller_path else None
    return Task(
        rows[0].task,
        name.node,
        name.kind,
        name.place,
        finished,
        stops,
        tuple(sorted(routes)),
        tuple(fields),
        error,
        caller,
    )
