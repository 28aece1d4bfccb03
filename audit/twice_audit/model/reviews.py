"""What people decided about findings. These records are stored: a field keeps its meaning."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from twice_audit.model.base import Money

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
