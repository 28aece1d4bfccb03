"""What a payment was about, who approved it, and which tests it has been through."""

from typing import Literal

from msgspec import Struct

from twice_audit.model.base import Money, Pointer, Tally

# Why an overpayment could be missed. `twice_report.overview` has the words for each.
Blindness = Literal[
    "no-export", "uncovered", "unnamed", "summed", "rejected", "unpriced", "uncharged", "failed"
]


class About(Struct, frozen=True, omit_defaults=True):
    """What a person would look a payment up by. None where the evidence does not say."""

    customer: str | None = None
    order: str | None = None
    charge: str | None = None
    # Of the payments themselves, oldest first.
    provider_ids: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.customer, self.order, self.charge, *self.provider_ids)))


class RegisterEntry(Struct, frozen=True, kw_only=True):
    """One request for an approval, and what came of it."""

    thread: str
    gate: str
    # edited: approved at another amount. unclear: the answer reads as neither yes nor no.
    decision: Literal["approved", "edited", "rejected", "unclear", "waiting"]
    approver: str | None
    asked: int
    answered: int | None
    kind: str
    about: About
    # What the approver was shown, and what they let through.
    requested: Money | None
    approved: Money | None
    # All that was surely paid for it, repeats and payments by hand included.
    paid: Money | None
    effect: str | None
    pointer: Pointer

    @property
    def time(self) -> int:
        return self.answered or self.asked


class BlindSpot(Struct, frozen=True):
    """Payments of which the evidence cannot say whether they were due."""

    reason: Blindness
    payments: Tally


class AuditTest(Struct, frozen=True, kw_only=True):
    """Whether one rule had anything to go on."""

    rule: str
    # How many payments it was applied to, and how many more it lacked something for.
    rows: int
    untested: int = 0
    # Completes "It needs ...": for those, or to run at all.
    needs: str | None = None
    findings: int = 0

    @property
    def ran(self) -> bool:
        return bool(self.rows) or not self.needs
