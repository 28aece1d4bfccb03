"""How a task's earlier runs ended, claiming no more than its rows prove."""

from collections import defaultdict
from typing import Literal

from twice_audit._history.channels import CONTROL, ERROR, INTERRUPT, RESUME
from twice_audit._sources.checkpoints.rows import WriteRow
from twice_audit._sources.checkpoints.values import items

Stop = Literal["interrupted", "failed"]

_WAIT: tuple[Stop, ...] = ("interrupted",)


class Pauses:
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


def stops_of(
    rows: list[WriteRow], error: str | None, pauses: Pauses, passed: bool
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
