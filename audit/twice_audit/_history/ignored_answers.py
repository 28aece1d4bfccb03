"""Answers that reached a thread when nothing was waiting for one."""

from collections.abc import Iterator

from twice_audit._history.channels import NULL_TASK, RESUME
from twice_audit._history.checkpoint_index import CheckpointIndex, pointer
from twice_audit._history.lists import identity_of
from twice_audit._history.readable import line_of
from twice_audit._history.steps import Key, Step
from twice_audit._sources.checkpoints.rows import StoredThread, WriteRow
from twice_audit._sources.checkpoints.values import items
from twice_audit.model.history import IgnoredAnswer


def find_ignored_answers(
    stored: StoredThread, steps: dict[Key, Step], lineage: CheckpointIndex
) -> Iterator[IgnoredAnswer]:
    for row in stored.writes:
        if row.channel != RESUME or row.task != NULL_TASK or row.namespace:
            continue
        key = (row.namespace, row.checkpoint)
        checkpoint = lineage.checkpoints.get(key)
        if checkpoint is None:
            # An answer goes to a saved checkpoint, unless the thread never had one.
            if not steps and not stored.gaps and all(w.task == NULL_TASK for w in stored.writes):
                yield IgnoredAnswer(line_of(row.value), False, pointer(key), None)
        # The row outlives its use, so it proves nothing where any node was due or ran.
        elif not (checkpoint.due or checkpoint.tasks or "loop" in steps[key].followed_by):
            is_repeat = _was_used(row, steps, lineage)
            yield IgnoredAnswer(line_of(row.value), is_repeat, pointer(key), checkpoint.time)


def _was_used(answer: WriteRow, steps: dict[Key, Step], lineage: CheckpointIndex) -> bool:
    """Whether this turn has already acted on the same answer, with the same update beside it."""
    key = (answer.namespace, answer.checkpoint)
    sent = _command(steps[key])
    for checkpoint in lineage.ancestry(key):
        if checkpoint.id == answer.checkpoint:
            continue
        step = steps[checkpoint.namespace, checkpoint.id]
        used = {
            (RESUME, identity_of(value))
            for row in step.writes
            if row.channel == RESUME and row.task != NULL_TASK
            for value in items(row.value) or ()
        }
        if sent <= used | _command(step):
            return True
        if checkpoint.source == "input":
            break
    return False


def _command(step: Step) -> set[tuple[str, str]]:
    return {(row.channel, identity_of(row.value)) for row in step.writes if row.task == NULL_TASK}
