"""The sides of a comparison and their steps, for the page and the terminal alike."""

from collections import Counter
from typing import NamedTuple

from twice_audit.model.comparisons import Held, Pair, Step, ThreadComparison
from twice_audit.model.effects import Request
from twice_audit.model.phrases import amount_sent
from twice_audit.model.wording import counted, listed, times
from twice_report.formats import cause_label, key_of
from twice_report.traces import writer

_MOST_REQUESTS = 4
_ENDINGS = {
    "interrupted": "waiting",
    "failed": "failed",
    "cancelled": "cancelled",
    "closed": "left early",
    "open": "no end on record",
}
NOTHING_DIFFERS = "Steps, re-runs, effects, amounts, keys, checkpoints and saved values."
_OUTSIDE = {"input": "The input", "answer": "An answer", "edit": "A state edit"}
_OUTCOMES = {"replayed": "recognised as a repeat", "unknown": "no answer"}
_STOPPED = {"answered": "answered by the guard", "settled": "settled by a person"}


def label(pair: Pair) -> str:
    return _OUTSIDE[pair.outside] if pair.outside else pair.work.label


def parting_words(pair: Pair, left: str, right: str) -> str:
    place = label(pair).lower() if pair.outside else f"`{label(pair)}`"
    if all(pair.sides):
        return f"At {place}."
    return f"At {place}, which only {left if pair.sides[0] else right} has."


def written_by(held: Held) -> str:
    return f"written by {writer(held.writer)}" if held.writer else ""


def unlisted(pair: Pair) -> str:
    """The differences of a step that its values do not show."""
    more = pair.more_values and f"{counted(pair.more_values, 'more value')} not shown"
    passed = pair.passed_on and f"passes on {counted(pair.passed_on, 'earlier difference')}"
    return "; ".join(part for part in (more, passed) if part)


def left_out(comparison: ThreadComparison) -> str:
    names = listed(f"`{name}`" for name in comparison.left_out)
    return names and f"Left out, as ids and times that differ between any two runs: {names}."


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
    what = " of ".join(filter(None, (request.kind, amount_sent(request))))
    if request.is_stopped:
        return f"{what}: {_STOPPED.get(str(request.guarded), 'held by the guard')}"
    if request.ledger_hit:
        return f"{what}: skipped by the ledger"
    is_told = request.outcome in ("unknown", "refused") and request.answer
    outcome = is_told or _OUTCOMES.get(request.outcome, request.outcome)
    if request.key_unseen:
        return f"{what}: {outcome}"
    key = f"key `{key_of(request)}`" if request.key else "no key"
    return f"{what}: {outcome}, {key}"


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
