"""What people decided about findings. These records are stored: a field keeps its meaning."""

from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from twice_audit.model.base import Money
from twice_audit.model.effects import Effect, Excess
from twice_audit.model.findings import Finding
from twice_audit.model.periods import Period
from twice_audit.model.wording import excess_words, listed, too_much

Status = Literal["confirmed", "benign", "recovered", "written-off"]


class Covered(Struct, frozen=True, omit_defaults=True, gc=False):
    """One finding under a review, as its reviewer saw it."""

    finding: str
    facts: dict[str, str]
    # All that has come back so far, in each currency.
    recovered: tuple[Money, ...] = ()
    # What was really overpaid or is owed. None leaves an earlier correction, and () ends it.
    corrected: tuple[Money, ...] | None = None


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


class CaseSignOff(Struct, frozen=True, kw_only=True, tag="case-sign-off"):
    by: str
    at: datetime
    period: Period
    # A digest of each part of the case, as its signer saw it.
    facts: dict[str, str]


Entry = Review | SignOff | CaseSignOff


class Correction(NamedTuple):
    review: Review
    amounts: tuple[Money, ...]

    def applied_to(self, finding: Finding) -> Finding:
        """Each amount is confirmed, and takes the place of all that was found in its currency."""
        parts = {part.currency: part for part in (*finding.excess, *finding.owed)}
        parts |= {m.currency: Excess(m.currency, m.amount, Decimal(0)) for m in self.amounts}
        corrected = tuple(parts[currency] for currency in sorted(parts))
        found = (*finding.excess, *finding.owed)
        before, now = (listed(excess_words(each)) for each in (found, corrected))
        what = (
            f"{finding.what.replace(too_much(found), '')} A review corrected what "
            f"{'is owed' if finding.is_debt else 'was overpaid'}{f' from {before}' * bool(before)}"
            f" to {now or 'nothing'}."
        )
        return replace(finding, what=what, **{"owed" if finding.is_debt else "excess": corrected})


class Standing(Struct, frozen=True, gc=False):
    """A finding's latest review."""

    review: Review
    recovered: tuple[Money, ...]
    sign_off: SignOff | None
    # What new evidence has changed since. Any change reopens the finding.
    changes: tuple[str, ...]
    is_critical: bool
    # It may be an earlier review's. New evidence about the finding ends it.
    correction: Correction | None = None

    @property
    def status(self) -> Status | Literal["reopened"]:
        return "reopened" if self.changes else self.review.status

    @property
    def is_excused(self) -> bool:
        """Whether the finding stops counting. One person's word does not excuse a critical one."""
        return self.status == "benign" and (self.sign_off is not None or not self.is_critical)


class Closing(NamedTuple):
    """A case's sign-off, with the facts that have changed since. Any change ends its cover."""

    sign_off: CaseSignOff
    changed: tuple[str, ...]


class Matter(NamedTuple):
    """A finding, with the effect that it is about."""

    finding: Finding
    effect: Effect | None

    @property
    def amount(self) -> Money | None:
        return self.effect.money if self.effect else self.finding.money

    @property
    def parts(self) -> tuple[Excess, ...]:
        """Its own money, or else its effect's: a missing key explains a duplicate."""
        own = (*self.finding.excess, *self.finding.owed)
        return own or (self.effect.excess if self.effect else ())

    @property
    def at_stake(self) -> dict[str, Decimal]:
        """The most that could come back, in each currency."""
        stakes = {e.currency: e.confirmed + e.possible for e in self.parts}
        if self.amount and self.finding.figure != "duplicates" and not self.finding.owed:
            # Such as a payment that nobody approved, which is owed back the first time too.
            currency = self.amount.currency
            repeats = (
                e for e in (self.effect.excess if self.effect else ()) if e.currency == currency
            )
            whole = self.amount.amount + sum(e.confirmed + e.possible for e in repeats)
            stakes[currency] = max(stakes.get(currency, whole), whole)
        return {currency: stake for currency, stake in stakes.items() if stake}
