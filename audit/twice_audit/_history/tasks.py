"""The tasks of a step, and how often its rows prove that each ran."""

from typing import Literal

from twice_audit._history.channels import CONTROL, ERROR, HANDLED, INTERRUPT, RESUME, is_field
from twice_audit._history.naming import Name, Wiring, name_tasks
from twice_audit._history.readable import line_of
from twice_audit._history.steps import Step, send_target
from twice_audit._records.history import Task
from twice_audit._sources.checkpoints.rows import WriteRow
from twice_audit._sources.checkpoints.snapshots import SENDS
from twice_audit._sources.checkpoints.values import items

Stop = Literal["interrupted", "failed"]


def read_tasks(
    step: Step, wiring: Wiring, owners: dict[str, str], inner_pauses: dict[str, int]
) -> tuple[Task, ...]:
    """`inner_pauses` gives, for a task that ran a subgraph, how often that was interrupted."""
    grouped = task_rows(step)
    names = name_tasks(step, grouped, wiring, owners)
    paths = {rows[-1].path: id_ for id_, rows in grouped.items()} if len(grouped) > 1 else {}
    tasks = [
        _task(step, rows, names[id_], wiring, paths, inner_pauses.get(id_, 0))
        for id_, rows in grouped.items()
    ]
    # Rows are saved as tasks happen to finish, which would make two audits differ.
    tasks.sort(key=lambda task: (task.kind != "node", task.kind, task.index, task.node, task.id))
    return tuple(tasks)


def task_rows(step: Step) -> dict[str, list[WriteRow]]:
    grouped: dict[str, list[WriteRow]] = {}
    for row in step.writes:
        if row.path.startswith("~__pregel") or not step.is_outside_write(row):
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
    inner_pauses: int,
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
        stops = _stops(rows, control, error, inner_pauses)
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
        tuple(routes),
        tuple(fields),
        error,
        caller,
    )


def answers_used(rows: list[WriteRow]) -> int:
    """How many answers a task's `interrupt()` calls were given."""
    resume = next((row for row in rows if row.channel == RESUME), None)
    if resume is None:
        return 0
    # The run that finishes cannot replace the list. But each answer that it used took up an
    # index, so its output starts that far from zero.
    first_output = min((row.index for row in rows if row.channel not in CONTROL), default=0)
    listed = len(items(resume.value) or [None])
    return max(listed, min(first_output, listed + 1))


def _stops(
    rows: list[WriteRow], control: dict[str, WriteRow], error: str | None, inner_pauses: int
) -> tuple[Stop, ...]:
    order = {row.channel: place for place, row in enumerate(rows)}
    output = next((place for place, row in enumerate(rows) if row.channel not in CONTROL), None)
    failed = (
        error is not None
        # Saved after the output, it is the router's, from the same run.
        and (output is None or order[ERROR] < output)
        # A task that is cancelled while it waits for its turn leaves this too, and never ran.
        and not error.startswith("CancelledError(")
    )
    # With no question on record, any answer was there before the node asked.
    if INTERRUPT not in control:
        return ("failed",) if failed else ()
    failed_last = error is not None and order[ERROR] > order[INTERRUPT]
    asked_again = output is None and not failed_last
    count = max(answers_used(rows) + asked_again, inner_pauses, 1)
    pauses: tuple[Stop, ...] = ("interrupted",) * count
    if not failed:
        return pauses
    return (*pauses, "failed") if failed_last else (*pauses[1:], "failed", "interrupted")
