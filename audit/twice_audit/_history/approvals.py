"""Where a thread waited for someone, what it asked, and what came back."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec.structs import replace

from twice_audit._history.archive import Archive
from twice_audit._history.channels import (
    INTERRUPT,
    NULL_TASK,
    RESUME,
    START,
    is_field,
    owner_of,
    target,
)
from twice_audit._history.merges import ABSENT
from twice_audit._history.readable import identity, loaded, shown
from twice_audit._sources.checkpoints.rows import WriteRow
from twice_audit.model.history import Checkpoint, Task
from twice_audit.model.state import Approval, Value

# Policies are tested against these values, so they are cut far later than a preview.
_BUDGET = 100_000


def read_approvals(archive: Archive) -> list[Approval]:
    checkpoints = archive.history.checkpoints
    homes = {task.id: checkpoint for checkpoint in checkpoints for task in checkpoint.tasks}
    asked: set[str] = set()
    found: list[Approval] = []
    stopped_within: set[str] = set()
    # Innermost first, since a question is also filed under each task that it passed through.
    for checkpoint in sorted(checkpoints, key=lambda checkpoint: -len(checkpoint.namespace)):
        outermost = owner_of(checkpoint.namespace.partition("|")[0])
        # A `Command` is saved on the outermost graph, whichever graph it is meant for.
        entry = homes.get(outermost[1], checkpoint) if outermost else checkpoint
        rows = [row for row in archive.rows_on(checkpoint) if row.channel == INTERRUPT]
        tasks = {task.id: task for task in checkpoint.tasks}
        rows = [row for row in rows if row.task in tasks]
        for row in sorted(rows, key=lambda row: (tasks[row.task].kind != "call", row.task)):
            name, question = _question(row)
            if name not in asked:
                asked.add(name)
                found += _interrupts(archive, checkpoint, entry, tasks[row.task], question)
        # A node that stopped inside its subgraph did not stop before it.
        if not rows and checkpoint.paused is not False and checkpoint.id not in stopped_within:
            stops = _breakpoints(archive, checkpoint, entry)
            found += stops
            if stops and entry is not checkpoint:
                stopped_within.add(entry.id)
    ages = {checkpoint.id: age for age, checkpoint in enumerate(checkpoints)}
    return sorted(found, key=lambda approval: (ages[approval.checkpoint], approval.node))


def _question(row: WriteRow) -> tuple[str, Any]:
    """What tells a question from all others, and the question."""
    value = loaded(row.value)
    first = value[0] if isinstance(value, list) and value else value
    if not isinstance(first, dict):
        return row.task, first
    return identity(first.get("id") or first.get("ns") or row.task), first.get("value")


def _interrupts(
    archive: Archive, checkpoint: Checkpoint, entry: Checkpoint, task: Task, question: Any
) -> Iterator[Approval]:
    rows = [row for row in archive.rows_on(checkpoint) if row.task == task.id]
    saved: Any = next((loaded(row.value) for row in rows if row.channel == RESUME), [])
    answers = list(saved) if isinstance(saved, list) else [saved]
    last = _outcome(archive, checkpoint, entry, task.node)
    last = replace(last, kind="interrupt", task=task.id, question=_value(question))
    if not task.finished and task.stops[-1:] != ("failed",):
        # Any `Command` on record answered an earlier question.
        if last.how == "resume":
            last = replace(last, how="waiting", answer=None, update=None, answered=None)
    elif len(answers) >= task.stops.count("interrupted") and answers:
        last = replace(last, how="resume", answer=_value(answers.pop()))
    elif task.finished:
        # The task's list was not saved again, which leaves the `Command`, if it came last.
        is_fresh = _came_last(archive, entry, task)
        last = replace(last, how="resume", answer=last.answer if is_fresh else None)
    for answer in answers:
        yield replace(last, question=None, how="resume", answer=_value(answer), update=None)
    yield last


def _came_last(archive: Archive, entry: Checkpoint, task: Task) -> bool:
    """Whether the `Command` on record is later than the task's last question."""
    for row in reversed(archive.stored.writes):
        if row.task == task.id and row.channel == INTERRUPT:
            return False
        if (row.checkpoint, row.task, row.channel) == (entry.id, NULL_TASK, RESUME):
            return True
    return False


def _breakpoints(archive: Archive, checkpoint: Checkpoint, entry: Checkpoint) -> list[Approval]:
    """A stop between steps leaves no row. It shows in how the thread went on, if it has."""
    children = archive.children(checkpoint)
    commanded = any(row.task == NULL_TASK for row in archive.rows_on(checkpoint))
    edited = any(child.source == "update" for child in children)
    if not commanded:
        # The edit that made an `update` checkpoint is the answer, and is listed at its parent.
        if checkpoint.source == "update" or any(task.error for task in checkpoint.tasks):
            return []
        if not (edited or checkpoint.resumed or not (children or checkpoint.tasks)):
            return []
    owner = owner_of(checkpoint.namespace)
    holder = archive.lineage.tasks.get(owner[1]) if owner else None
    if holder and holder.finished and not children:
        return []  # The node that was due left by `Command.PARENT`, which saves nothing here.
    # A node that is due only because of a `goto` was not waiting.
    waiting = set(map(target, archive.snapshot(checkpoint.id).values))
    sent_to = {target(row.channel) for row in archive.rows_on(checkpoint) if row.task == NULL_TASK}
    nodes = (node for node in checkpoint.due if node != START and node not in sent_to - waiting)
    return [_outcome(archive, checkpoint, entry, node) for node in nodes]


def _outcome(archive: Archive, checkpoint: Checkpoint, entry: Checkpoint, node: str) -> Approval:
    """How a thread went on from a checkpoint, as far as shows outside its tasks."""
    command = {row.channel: row for row in archive.rows_on(entry) if row.task == NULL_TASK}
    children = {child.source: child for child in reversed(archive.children(checkpoint))}
    answer = loaded(command[RESUME].value) if RESUME in command else ABSENT
    update = {name: loaded(row.value) for name, row in command.items() if is_field(name)}
    after = children.get("loop")
    # A subgraph is left behind with the step of the outermost graph that holds it.
    is_left = bool(children or archive.children(entry))
    how: Literal["resume", "edit", "continued", "waiting", "abandoned"]
    if after is None and "update" in children:
        how, after, answer = "edit", children["update"], ABSENT
        rows = (row for field in archive.fields(after) for row in archive.rows_into(after, field))
        update = {row.channel: loaded(row.value) for row in rows}
    elif command:
        how = "resume" if RESUME in command else "edit"
    else:
        how = "continued" if after else "abandoned" if is_left else "waiting"
    return Approval(
        "breakpoint",
        node,
        None,
        checkpoint.namespace,
        checkpoint.id,
        None,
        how,
        None if answer is ABSENT else _value(answer),
        _value(update) if update else None,
        checkpoint.time,
        after.time if after else None,
    )


def _value(value: Any) -> Value:
    return shown(value, budget=_BUDGET)
