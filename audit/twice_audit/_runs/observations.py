"""What history could only infer, settled by the spans where there are any."""

from collections.abc import Iterator

from msgspec.structs import replace

from twice_audit._runs.attempts import Attempt
from twice_audit._runs.checkpoint_tree import CheckpointTree
from twice_audit.model.history import Conflict, History, IgnoredAnswer
from twice_audit.model.spans import Span


def settle(
    history: History, lineage: CheckpointTree, roots: list[Span], attempts: list[Attempt]
) -> History:
    if not roots:
        return history
    return replace(
        history,
        conflicts=tuple(_real_conflicts(history, lineage)),
        ignored_answers=(*history.ignored_answers, *_answers_with_no_row(history, roots, attempts)),
    )


def _real_conflicts(history: History, lineage: CheckpointTree) -> Iterator[Conflict]:
    """A kill between a step's writes and its checkpoint leaves the same rows as a conflict."""
    for conflict in history.conflicts:
        point = lineage.points.get(conflict.at.id)
        invocations = [attempt.invocation for attempt in point.attempts] if point else []
        if any(each and each.error == "InvalidUpdateError" for each in invocations):
            yield replace(conflict, is_certain=True)
        elif not invocations or not all(invocations):
            yield conflict


def _answers_with_no_row(
    history: History, roots: list[Span], attempts: list[Attempt]
) -> Iterator[IgnoredAnswer]:
    """An answer by interrupt id is stored only if something is waiting for it."""
    busy = {attempt.invocation.id for attempt in attempts if attempt.invocation}
    known = {answer.at.id for answer in history.ignored_answers}
    used: set[str | None] = set()
    for root in roots:
        if root.input_kind != "resume":
            continue
        if root.id in busy:
            used.add(root.input_digest)
        elif root.outcome == "finished" and root.first == root.last and root.last not in known:
            known.add(root.last or "")
            repeat = root.input_digest is not None and root.input_digest in used
            yield IgnoredAnswer("its text was not stored", repeat, root.pointer, root.start)
