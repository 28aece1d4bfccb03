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
    # The checkpoints whose stop is told elsewhere.
    explained: set[str] = set()
    # Innermost first, since a question is also filed under each task that it passed through.
    for checkpoint in sorted(checkpoints, key=lambda checkpoint: -len(checkpoint.namespace)):
        entry = _entry(checkpoint, homes)
        rows = [row for row in archive.rows_on(checkpoint) if row.channel == INTERRUPT]
        tasks = {task.id: task for task in checkpoint.tasks}
        rows = [row for row in rows if row.task in tasks]
        for row in sorted(rows, key=lambda row: (tasks[row.task].kind != "call", row.task)):
            name, question = _question(row)
            if name not in asked:
                asked.add(name)
                own = list(_interrupts(archive, checkpoint, entry, tasks[row.task], question))
                branches = list(_on_each_branch(archive, checkpoint, own[-1], homes))
                found += [*own[:-1], *branches]
                explained.update(approval.checkpoint for approval in branches)
        # A node that stopped inside its subgraph did not stop before it.
        if not rows and checkpoint.paused is not False and checkpoint.id not in explained:
            stops = _breakpoints(archive, checkpoint, entry)
            found += stops
            if stops and entry is not checkpoint:
                explained.add(entry.id)
    ages = {checkpoint.id: age for age, checkpoint in enumerate(checkpoints)}
    return sorted(found, key=lambda approval: (ages[approval.checkpoint], approval.node))


def _entry(checkpoint: Checkpoint, homes: dict[str, Checkpoint]) -> Checkpoint:
    """A `Command` is saved on the outermost graph, whichever graph it is meant for."""
    outermost = owner_of(checkpoint.namespace.partition("|")[0])
    return homes.get(outermost[1], checkpoint) if outermost else checkpoint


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


def _on_each_branch(
    archive: Archive, checkpoint: Checkpoint, first: Approval, homes: dict[str, Checkpoint]
) -> Iterator[Approval]:
    """What became of a question on the branch that left it first, and on each that an edit made."""
    edits = [child for child in archive.children(checkpoint) if child.source == "update"]
    if first.led_to not in [edit.id for edit in edits]:
        yield first
    decided = set(archive.lineage.tasks[str(first.task)].fields) - {archive.history.trail_field}
    for edit in edits:
        run = _edits_from(archive, edit)
        end, edited = run[-1], _edited(archive, first, [edit])
        taker = next((task for task in end.tasks if task.node == first.node), None)
        rows = {row.channel: row for row in archive.rows_on(end) if taker and row.task == taker.id}
        if taker and RESUME in rows and INTERRUPT not in rows:
            # The answer came after the edit, and the node took it without asking again.
            answers = loaded(rows[RESUME].value)
            yield replace(
                _outcome(archive, end, _entry(end, homes), first.node),
                kind="interrupt",
                task=taker.id,
                question=first.question,
                how="resume",
                answer=_value(answers[-1] if isinstance(answers, list) and answers else answers),
                update=_edited(archive, first, run).update,
                asked=first.asked,
            )
        elif edit.id == first.led_to:
            yield edited
        elif first.node not in edit.due and any(archive.rows_into(edit, f) for f in decided):
            # Any other fork goes around the gate, and is no answer to it.
            yield edited


def _edits_from(archive: Archive, edit: Checkpoint) -> list[Checkpoint]:
    """An edit, and those that were made straight after it."""
    run = [edit]
    for _ in archive.history.checkpoints:
        children = archive.children(run[-1])
        if not children or children[0].source != "update":
            break
        run.append(children[0])
    return run


def _edited(archive: Archive, stop: Approval, edits: list[Checkpoint]) -> Approval:
    """A stop as passed by `update_state`."""
    update = {
        field: loaded(row.value)
        for edit in edits
        for field in archive.fields(edit)
        for row in archive.rows_into(edit, field)
    }
    return replace(
        stop,
        how="edit",
        answer=None,
        update=_value(update) if update else None,
        answered=edits[0].time,
        led_to=edits[0].id,
    )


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
    edits = [child for child in children if child.source == "update"]
    loops = sum(child.source == "loop" for child in children)
    if not commanded:
        # The edit that made an `update` checkpoint is the answer, and is listed at its parent.
        if checkpoint.source == "update" or any(task.error for task in checkpoint.tasks):
            return []
        # To fork or replay from a checkpoint that the thread had run past shows no stop there.
        is_edited = bool(edits) and children[0] is edits[0]
        is_resumed = checkpoint.resumed and (loops == 1 or checkpoint.paused)
        if not (is_edited or is_resumed or not (children or checkpoint.tasks)):
            return []
    owner = owner_of(checkpoint.namespace)
    holder = archive.lineage.tasks.get(owner[1]) if owner else None
    if holder and holder.finished and not children:
        return []  # The node that was due left by `Command.PARENT`, which saves nothing here.
    # A node that is due only because of a `goto` was not waiting.
    waiting = set(map(target, archive.snapshot(checkpoint.id).values))
    sent_to = {target(row.channel) for row in archive.rows_on(checkpoint) if row.task == NULL_TASK}
    nodes = (node for node in checkpoint.due if node != START and node not in sent_to - waiting)
    stops = [_outcome(archive, checkpoint, entry, node) for node in nodes]
    return stops + [
        _edited(archive, stop, [edit]) for stop in stops for edit in edits if edit.id != stop.led_to
    ]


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
    if command:
        how = "resume" if RESUME in command else "edit"
    else:
        how = "continued" if after else "abandoned" if is_left else "waiting"
    stop = Approval(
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
        after.id if after else None,
    )
    is_edited = after is None and "update" in children
    return _edited(archive, stop, [children["update"]]) if is_edited else stop


def _value(value: Any) -> Value:
    return shown(value, budget=_BUDGET)
