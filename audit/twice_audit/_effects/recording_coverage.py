"""What matching needs to know of one thread, beside its requests."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from twice_audit._effects.matching import normal
from twice_audit._history.state import ThreadState
from twice_audit._settings import StateSettings
from twice_audit.model.run import Run

_BLINDING_GAPS = ("no-spans", "lost-records", "unrecorded-call")


class RecordingCoverage(Struct, frozen=True):
    thread: str
    # From the start of its first recorded invocation to the end of its last.
    recorded: tuple[int, int] | None
    # Times at which it may have sent something that the journal does not show.
    unrecorded: tuple[int, ...]
    # If it stands in failure, the time since which it has not reached its end.
    failing_since: int | None
    # What the field that `[state] subject` names has held.
    subjects: tuple[str, ...]


def recording_coverage(run: Run, subjects: tuple[str, ...]) -> RecordingCoverage:
    checkpoints, invocations = run.history.checkpoints, run.invocations
    is_blind = any(gap.name in _BLINDING_GAPS for gap in run.gaps)
    # With no spans, only the input shows where the failed turn began.
    ends = [call.end or call.start for call in invocations if call.outcome == "finished"]
    inputs = [c.time for c in checkpoints if c.source == "input" and not c.namespace]
    return RecordingCoverage(
        run.thread,
        (invocations[0].start, run.last or invocations[-1].start) if invocations else None,
        tuple(checkpoint.time for checkpoint in checkpoints) if is_blind else (),
        max(ends if invocations else inputs, default=0) if run.state == "failed" else None,
        subjects,
    )


def subjects_in(states: Iterable[ThreadState], settings: StateSettings) -> tuple[str, ...]:
    """Every value that the field has had. Its name may go on into it, as `order.id` does."""
    if not settings.subject:
        return ()
    field, *steps = settings.subject.split(".")
    values = (state.value(row.checkpoint.id, field) for state in states for row in state.tree())
    found = (name for value in values if value for name in _names(value.exact, steps))
    return tuple(dict.fromkeys(filter(None, map(normal, found))))


def _names(data: object, steps: list[str]) -> Iterator[str]:
    if isinstance(data, list):
        yield from (name for item in data for name in _names(item, steps))
    elif steps and isinstance(data, dict):
        yield from _names(data.get(steps[0]), steps[1:])
    elif not steps and isinstance(data, str | int) and not isinstance(data, bool):
        yield str(data)
