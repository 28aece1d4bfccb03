"""What people decided about findings. These records are stored: a field keeps its meaning."""

from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec import Struct

from twice_audit.model.base import Money
from twice_audit.model.effects import Effect
from twice_audit.model.findings import Finding, amounts

Status = Literal["confirmed", "benign", "recovered", "written-off"]


class Covered(Struct, frozen=True, omit_defaults=True, gc=False):
    """One finding under a review, as its reviewer saw it."""

    finding: str
    facts: dict[str, str]
    # All that has come back so far, in each currency.
    recovered: tuple[Money, ...] = ()


class Review(Struct, frozen=True, kw_only=True, tag="review"):
    id: str
    status: Status
    by: str
    at: datetime
    why: str
    covers: tuple[Covered, ...]


class SignOff(Struct, frozen=True, kw_only=True, tag="sign-off"):
    review: str
    by: str
    at: datetime


Entry = Review | SignOff


class Standing(Struct, frozen=True, gc=False):
    """A finding's latest review."""

    review: Review
    recovered: tuple[Money, ...]
    sign_off: SignOff | None
    # What new evidence has changed since. Any change reopens the finding.
    changes: tuple[str, ...]
    is_critical: bool

    @property
    def status(self) -> Status | Literal["reopened"]:
        return "reopened" if self.changes else self.review.status

    @property
    def is_excused(self) -> bool:
        """Whether the finding stops counting. One person's word does not excuse a critical one."""
        return self.status == "benign" and (self.sign_off is not None or not self.is_critical)


class Matter(NamedTuple):
    """A finding, with the effect that it is about."""

    finding: Finding
    effect: Effect | None

    @property
    def amount(self) -> Money | None:
        return self.effect.money if self.effect else self.finding.money

    @property
    def overpaid(self) -> tuple[Money, ...]:
        return amounts(self.effect.excess if self.effect else (), "confirmed")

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
