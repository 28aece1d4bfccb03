"""A bare `Command(resume=...)` stays on its checkpoint, and LangGraph gives it out again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from twice_audit._history.channels import CONTROL, INTERRUPT, NULL_TASK, RESUME, owner_of
from twice_audit._history.merges import identity_of
from twice_audit._history.steps import pointer
from twice_audit._sources.checkpoints.rows import WriteRow
from twice_audit._sources.checkpoints.values import items
from twice_audit.model.history import ReusedAnswer


def find_reused_answers(writes: Sequence[WriteRow]) -> Iterator[ReusedAnswer]:
    """By the order in which the rows were saved: each new answer replaces the row of the last."""
    for rows, sent in steps_in_doubt(writes):
        yield from _in_step(rows, sent)


def steps_in_doubt(writes: Sequence[WriteRow]) -> Iterator[tuple[list[WriteRow], int]]:
    """The rows of each, and the place of its answer. This goes by no value."""
    if NULL_TASK not in [row.task for row in writes]:
        return
    homes = {row.task: row.checkpoint for row in writes if not row.namespace}
    by_step: defaultdict[str | None, list[WriteRow]] = defaultdict(list)
    commanded = set()
    for row in writes:
        outermost = row.namespace and owner_of(row.namespace.partition("|")[0])
        step = homes.get(outermost[1]) if outermost else row.checkpoint
        by_step[step].append(row)
        if row.task == NULL_TASK:
            commanded.add(step)
    for step, rows in by_step.items():
        if step in commanded and (sent := _answer_in_doubt(rows)) is not None:
            yield rows, sent


def _answer_in_doubt(rows: list[WriteRow]) -> int | None:
    sent = [place for place, row in enumerate(rows) if row.task == NULL_TASK]
    # An answer that comes with an update replaces no row, so nothing dates it.
    if len(sent) != 1 or rows[sent[0]].channel != RESUME:
        return None
    asked = _askers(rows)
    for row in rows[sent[0] + 1 :]:
        if row.channel == INTERRUPT or (row.channel == RESUME and row.task not in asked):
            return sent[0]
    return None


def _askers(rows: list[WriteRow]) -> set[str]:
    return {row.task for row in rows if row.channel == INTERRUPT}


def _in_step(rows: list[WriteRow], sent: int) -> Iterator[ReusedAnswer]:
    later = rows[sent + 1 :]
    asked, asked_since = _askers(rows), _askers(later)
    answer = identity_of(rows[sent].value)
    finished = {row.task for row in later if row.channel not in CONTROL}
    takers = [
        row
        for row in later
        if row.channel == RESUME and answer in map(identity_of, (items(row.value) or [])[-1:])
    ]
    holders = {owner[1] for row in rows if (owner := owner_of(row.namespace))}
    for row in takers:
        # After a kill or a retry, the same node takes it again under another id.
        is_another = row.path != takers[0].path
        if row.task in asked_since:
            is_reused = row.task in finished and row.task not in holders
        else:
            is_reused = is_another and row.task not in asked
        if is_reused:
            at = pointer((row.namespace, row.checkpoint))
            yield ReusedAnswer(row.task, row.task in asked, at)
