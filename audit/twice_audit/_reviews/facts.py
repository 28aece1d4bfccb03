"""What a review rests on: the facts of a finding, apart from its wording and its files."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from twice_audit._rules import RULES
from twice_audit.model.base import Money
from twice_audit.model.reviews import Correction, Covered, Entry, Matter, Review
from twice_audit.model.wording import money, times

# Facts are stored in a spelling of their own, which is not for people.
_SUMS = {
    "amount": "amount",
    "excess": "overpaid amount",
    "possible excess": "amount perhaps overpaid",
    "confirmed": "confirmed amount",
    "possible": "possible amount",
}
_NAMES = {
    "requests": "number of requests",
    "runs": "number of runs",
    "occurrences": "pieces of evidence",
}
_AMOUNT = re.compile(r"(-?\d+(?:\.\d+)?) (\w+)")


def facts_of(matter: Matter) -> dict[str, str]:
    return RULES[matter.finding.rule].facts(*matter)


def corrections_in(entries: Iterable[Entry]) -> dict[str, tuple[Review, Covered]]:
    """The last word on each finding's amount, by the finding's id."""
    reviews = (entry for entry in entries if isinstance(entry, Review))
    return {c.finding: (r, c) for r in reviews for c in r.covers if c.corrected is not None}


def correction_of(
    matter: Matter, latest: Mapping[str, tuple[Review, Covered]]
) -> Correction | None:
    """One holds for as long as the facts that its reviewer saw."""
    if matter.finding.id not in latest:
        return None
    review, covered = latest[matter.finding.id]
    if not covered.corrected or changes(covered.facts, facts_of(matter)):
        return None
    return Correction(review, covered.corrected)


def changes(seen: Mapping[str, str], now: Mapping[str, str]) -> tuple[str, ...]:
    """A fact that only one release of Twice knows of is no change."""
    return tuple(
        _change(name, before, now[name])
        for name, before in seen.items()
        if now.get(name, before) != before
    )


def _change(name: str, before: str, now: str) -> str:
    if name == "delivered":
        return f"it happened {_how_often(now)}, not {_how_often(before)}"
    if name in _SUMS:
        before, now = (_AMOUNT.sub(_spelled, each) for each in (before, now))
    words = _SUMS.get(name) or _NAMES.get(name, name)
    return f"the {words} went from {before or 'none'} to {now or 'none'}"


def _how_often(fact: str) -> str:
    least, _, most = fact.partition(" to ")
    return times(int(most)) if least == most and most.isdecimal() else f"{fact} times"


def _spelled(found: re.Match[str]) -> str:
    return money(Money(Decimal(found[1]), found[2]))
