"""What a review rests on: the facts of a finding, apart from its wording and its files."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from twice_audit._index.reading import Index
from twice_audit._rules import RULES
from twice_audit.model.base import Money
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding
from twice_audit.model.wording import money


class Matter(NamedTuple):
    """A finding, with the effect that it is about."""

    finding: Finding
    effect: Effect | None

    @property
    def amount(self) -> Money | None:
        return self.effect.money if self.effect else self.finding.money

    @property
    def overpaid(self) -> tuple[Money, ...]:
        excess = self.effect.excess if self.effect else ()
        return tuple(Money(part.confirmed, part.currency) for part in excess if part.confirmed)

    @property
    def at_stake(self) -> dict[str, Decimal]:
        """The most that could come back, in each currency."""
        excess = self.effect.excess if self.effect else ()
        stakes = {e.currency: most for e in excess if (most := e.confirmed + e.possible)}
        if self.amount and self.finding.figure != "duplicates":
            # Such as a payment that nobody approved, which is owed back the first time too.
            currency = self.amount.currency
            stakes[currency] = stakes.get(currency, 0) + self.amount.amount
        return stakes

    def facts(self) -> dict[str, str]:
        return RULES[self.finding.rule].facts(*self)


def matters(index: Index, findings: Iterable[Finding]) -> Iterator[Matter]:
    for finding in findings:
        yield Matter(finding, index.effect(finding.effect) if finding.effect else None)


def changes(seen: Mapping[str, str], now: Mapping[str, str]) -> tuple[str, ...]:
    """A fact that only one release of Twice knows of is no change."""
    return tuple(
        f"{name} went from {before or 'none'} to {now[name] or 'none'}"
        if name != "delivered"
        else f"it happened {now[name]} times, not {before}"
        for name, before in seen.items()
        if now.get(name, before) != before
    )


def in_words(amounts: Iterable[Money]) -> str:
    return ", ".join(map(money, amounts))
