"""Parallel writes that stopped a run. `InvalidUpdateError` leaves no row of its own."""

from collections.abc import Iterator
from typing import Literal

from twice_audit._history.channels import graph_of, overwrite, owner_of
from twice_audit._history.readable import identity
from twice_audit._history.steps import CheckpointIndex, Key, Step, applied, pointer, walk
from twice_audit._sources.checkpoints.rows import StoredThread
from twice_audit._sources.checkpoints.values import decode_or
from twice_audit.model.history import Checkpoint, Conflict, Task

Merging = Literal["reducer", "overwritten", "unknown"]


def find_conflicts(
    stored: StoredThread, steps: dict[Key, Step], lineage: CheckpointIndex
) -> Iterator[Conflict]:
    merging: dict[tuple[str, str], Merging] = {}
    for key, step in steps.items():
        checkpoint = lineage.checkpoints[key]
        if len(checkpoint.tasks) < 2 or "loop" in step.followed_by:
            continue
        shared = _shared_fields(checkpoint)
        if not shared or not _all_finished(checkpoint, step) or _went_on(stored, steps, step):
            continue
        graph = graph_of(step.namespace)
        for field in shared:
            if (graph, field) not in merging:
                merging[graph, field] = _merging(stored, steps, graph, field)
        suspects = [field for field in shared if merging[graph, field] != "reducer"]
        # A run that was killed before its checkpoint, or is still going, leaves the same rows.
        named = _named_by_error(step, suspects, lineage)
        certain = named or [field for field in suspects if merging[graph, field] == "overwritten"]
        # A likelier field explains the stop, and clears the lists that were written beside it.
        likely = [field for field in suspects if field in certain or _is_scalar(step, field)]
        for field in named or likely or suspects:
            nodes = tuple(task.node for task in shared[field])
            yield Conflict(field, nodes, field in certain, pointer(key), step.time)


def _shared_fields(checkpoint: Checkpoint) -> dict[str, list[Task]]:
    writers: dict[str, list[Task]] = {}
    for task in checkpoint.tasks:
        for field in task.fields:
            writers.setdefault(field, []).append(task)
    return {field: tasks for field, tasks in sorted(writers.items()) if len(tasks) > 1}


def _all_finished(checkpoint: Checkpoint, step: Step) -> bool:
    """Writes are merged only then: a step that still waits has not yet had its chance to fail."""
    tasks = [task for task in checkpoint.tasks if task.kind in ("node", "send")]
    handlers = sum(task.kind == "handler" and task.finished for task in checkpoint.tasks)
    router_failed = any(task.finished and task.error and not task.stops for task in tasks)
    return (
        not router_failed
        and sum(not task.finished for task in tasks) <= handlers
        and set(checkpoint.due) <= {task.node for task in tasks}
        and sum(task.kind == "send" for task in tasks) >= len(step.sends)
    )


def _went_on(stored: StoredThread, steps: dict[Key, Step], step: Step) -> bool:
    """Whether a later step has writes, though its checkpoint was not saved or not yet."""
    return any(
        row.namespace == step.namespace
        and row.checkpoint > step.id
        and (row.namespace, row.checkpoint) not in steps
        for row in stored.writes
    )


def _merging(stored: StoredThread, steps: dict[Key, Step], graph: str, field: str) -> Merging:
    """What the thread's completed steps show of how a field takes a write."""
    verdict: Merging = "unknown"
    for snapshot, parent, _ in walk(stored):
        if parent is None or graph_of(snapshot.row.namespace) != graph:
            continue
        if field in snapshot.deltas:
            return "reducer"
        rows = applied(steps[parent.row.namespace, parent.row.id].writes, snapshot.source, field)
        if snapshot.source != "loop" or snapshot.step != parent.step + 1 or not rows:
            continue
        if len({row.task for row in rows if row.task.strip("0-")}) > 1:
            return "reducer"
        if field not in snapshot.values:
            continue
        written, after = decode_or(rows[-1].value), decode_or(snapshot.values[field])
        if overwrite(written)[0] or identity(written) != identity(after):
            return "reducer"
        before = decode_or(parent.values[field]) if field in parent.values else None
        if before and identity(before) != identity(after):
            verdict = "overwritten"
    return verdict


def _is_scalar(step: Step, field: str) -> bool:
    """A list or dict that parallel nodes write usually has a reducer; a lone value seldom does."""
    rows = (row for row in step.writes if row.channel == field)
    return not any(isinstance(decode_or(row.value, []), list | dict | tuple) for row in rows)


def _named_by_error(step: Step, fields: list[str], lineage: CheckpointIndex) -> list[str]:
    """In a subgraph, the error is saved after all: on the task that holds it."""
    owner = owner_of(step.namespace)
    task = lineage.tasks.get(owner[1]) if owner else None
    error = (task and task.error) or ""
    return [field for field in fields if f"At key '{field}'" in error.replace("\\", "")]
