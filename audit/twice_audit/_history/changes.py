"""What one checkpoint changed, field by field, and who wrote it."""

from itertools import islice
from typing import Any

from twice_audit._history.archive import UNSAVED, Archive
from twice_audit._history.channels import NULL_TASK, START, graph_of, is_field, overwrite
from twice_audit._history.merges import ABSENT, came_and_went, merge_of, message_changes
from twice_audit._history.readable import loaded, shown
from twice_audit.model.history import Checkpoint
from twice_audit.model.state import (
    FieldChange,
    Merge,
    MessageChanges,
    Origin,
    StepDetail,
    Write,
)
from twice_audit.model.wording import counted, listed

# How many other steps are consulted about a field whose first value settles nothing.
_WITNESSES = 4
_WORDS = {"added": "added to", "merged": "merged by a reducer"}


def step_detail(archive: Archive, checkpoint: Checkpoint) -> StepDetail:
    parent = archive.lineage.parent(checkpoint)
    snapshot = archive.snapshot(checkpoint.id)
    names = [*archive.fields(checkpoint), *(archive.fields(parent) if parent else ())]
    if parent and not snapshot.version:
        names += [field for task in parent.tasks for field in task.fields]
    fields = [_change(archive, checkpoint, field) for field in dict.fromkeys(names)]
    given = snapshot.values.get(START) if checkpoint.source == "input" else None
    return StepDetail(
        checkpoint,
        tuple(sorted(fields, key=lambda change: change.merge == "unchanged")),
        shown(loaded(given)) if given else None,
        _pending(archive, checkpoint),
        snapshot.problem,
    )


def _change(archive: Archive, checkpoint: Checkpoint, field: str) -> FieldChange:
    before, after, merge = _observe(archive, checkpoint, field)
    if merge == "set":
        merge = _usual_merge(archive, checkpoint, field, had_value=before is not ABSENT)
    rows = archive.rows_into(checkpoint, field)
    later = _overwritten_by(archive, checkpoint, field) if rows else None
    changed = merge not in ("unchanged", "unreadable")
    came, went = came_and_went(before, after) if changed else (None, None)
    messages = message_changes(came or [], went or []) if merge == "messages" else None
    return FieldChange(
        field,
        merge,
        _summary(merge, came, messages),
        None if before is ABSENT else shown(before, field),
        None if after is ABSENT else shown(after, field),
        tuple(
            Write(
                field,
                archive.origin(row, checkpoint),
                shown(overwrite(loaded(row.value))[1], field),
                later,
                row.index != UNSAVED,
            )
            for row in rows
        ),
        shown(came, field) if came else None,
        shown(went, field) if went else None,
        messages,
        _earlier_writer(archive, checkpoint, field) if merge == "overwritten" else None,
        field in archive.snapshot(checkpoint.id).deltas,
    )


def _observe(archive: Archive, checkpoint: Checkpoint, field: str) -> tuple[Any, Any, Merge]:
    parent = archive.lineage.parent(checkpoint)
    before, after = archive.value(parent, field), archive.value(checkpoint, field)
    # Across unsaved steps, the rows explain only a part of the change.
    is_next = parent is not None and parent.step + 1 == checkpoint.step
    rows = archive.rows_into(checkpoint, field) if is_next else ()
    writes = [loaded(row.value) for row in rows if row.index != UNSAVED]
    return before, after, merge_of(before, after, writes)


def _usual_merge(archive: Archive, checkpoint: Checkpoint, field: str, had_value: bool) -> Merge:
    if not archive.rows_into(checkpoint, field):
        return "set"
    graph = graph_of(checkpoint.namespace)
    others = (
        other
        for other in archive.history.checkpoints
        if graph_of(other.namespace) == graph and archive.rows_into(other, field)
    )
    for other in islice(others, _WITNESSES):
        merge = _observe(archive, other, field)[2]
        if merge in ("appended", "added") or (merge == "overwritten" and had_value):
            return merge
    return "set"


def _earlier_writer(archive: Archive, checkpoint: Checkpoint, field: str) -> Origin | None:
    for earlier in archive.ancestry(checkpoint)[1:]:
        if rows := archive.rows_into(earlier, field):
            return archive.origin(rows[-1], earlier)
    return None


def _overwritten_by(archive: Archive, checkpoint: Checkpoint, field: str) -> Origin | None:
    """The field's next writer on the latest branch, if nothing of this value survived it."""
    for _ in archive.history.checkpoints:
        if not (children := archive.children(checkpoint)):
            break
        checkpoint = max(children, key=lambda child: archive.newest[child.id])
        if rows := archive.rows_into(checkpoint, field):
            before, after, merge = _observe(archive, checkpoint, field)
            carried_on = isinstance(after, list) and not came_and_went(before, after)[1]
            is_lost = merge == "overwritten" and not carried_on
            return archive.origin(rows[-1], checkpoint) if is_lost else None
    return None


def _pending(archive: Archive, checkpoint: Checkpoint) -> tuple[Write, ...]:
    if any(child.source == "loop" for child in archive.children(checkpoint)):
        return ()
    written = {(task.id, field) for task in checkpoint.tasks for field in task.fields}
    return tuple(
        Write(row.channel, archive.origin(row, checkpoint), shown(loaded(row.value), row.channel))
        for row in archive.rows_on(checkpoint)
        if (row.task, row.channel) in written or (row.task == NULL_TASK and is_field(row.channel))
    )


def _summary(merge: Merge, came: Any, messages: MessageChanges | None) -> str:
    if messages:
        kinds = {
            "appended": messages.appended,
            "replaced": messages.replaced,
            "removed": messages.removed,
        }
        parts = (f"{counted(len(ids), 'message')} {verb}" for verb, ids in kinds.items() if ids)
        return listed(parts) or "no message added or removed"
    if merge == "appended":
        return f"{counted(len(came or ()), 'entry', 'entries')} appended"
    return _WORDS.get(merge, merge)
