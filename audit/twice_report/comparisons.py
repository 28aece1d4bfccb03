"""The sides of a comparison and their steps, for the page and the terminal alike."""

from collections import Counter
from typing import NamedTuple

from twice_audit.model.comparisons import Step
from twice_audit.model.effects import Request
from twice_audit.model.wording import times
from twice_report.formats import cause_label, key_of

_MOST_REQUESTS = 4
_ENDINGS = {
    "interrupted": "waiting",
    "failed": "failed",
    "cancelled": "cancelled",
    "closed": "left early",
    "open": "no end on record",
}
_OUTCOMES = {"replayed": "recognised as a repeat", "unknown": "no answer"}


def runs_of(step: Step) -> str:
    """Such as "ran twice: automatic retry"."""
    work = step.work
    often = "at least " * step.at_least + times(len(work.executions))
    causes = ", ".join(map(cause_label, dict.fromkeys(work.causes)))
    ending = _ENDINGS.get(work.executions[-1].outcome)
    if ending and work.status == "abandoned":
        ending = "never finished"
    return f"ran {often}" + f": {causes}" * bool(causes) + f"; {ending}" * bool(ending)


def requests_of(step: Step) -> list[str]:
    """A line for each, with those that read the same as one. Keys are in backticks."""
    counts = Counter(map(_request, step.requests))
    lines = [line + f" ({times(count)})" * (count > 1) for line, count in counts.items()]
    if len(lines) > _MOST_REQUESTS:
        lines[_MOST_REQUESTS - 1 :] = [f"and {len(lines) - _MOST_REQUESTS + 1:,} more"]
    return lines


def _request(request: Request) -> str:
    outcome = _OUTCOMES.get(request.outcome, request.outcome)
    if request.answer and request.outcome in ("unknown", "refused"):
        outcome = request.answer
    if request.ledger_hit:
        return f"{request.kind}: skipped by the ledger"
    if request.key_unseen:
        return f"{request.kind}: {outcome}"
    key = f"key `{key_of(request)}`" if request.key else "no key"
    return f"{request.kind}: {outcome}, {key}"


class Choice(NamedTuple):
    case: str
    # A thread's id, or a code version. None is the whole case.
    part: str | None


def names(one: Choice, other: Choice) -> tuple[str, str]:
    """As short as will do."""
    if one.part == other.part:
        return one.case, other.case
    first, second = (
        choice.part
        if choice.part and one.case == other.case
        else "/".join(filter(None, (choice.case, choice.part)))
        for choice in (one, other)
    )
    return first, second
