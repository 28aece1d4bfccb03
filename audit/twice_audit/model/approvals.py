"""What approvers decided, and how each effect stands with them."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from twice_audit.model.accounts import About
from twice_audit.model.base import Money, Pointer

# none: no answer comes before it. elsewhere: there is one, but later or on another branch.
# stale: it was given in an earlier turn, and does not name the effect.
# paid-by-hand: the answer was no, and then the provider paid it with no request.
Standing = Literal["approved", "none", "elsewhere", "rejected", "used-up", "stale", "paid-by-hand"]


class Decision(Struct, frozen=True, kw_only=True):
    """One answer at a policy's gate."""

    gate: str
    # These three are on one line, masked and cut. `saw` is the question, or at a breakpoint the
    # state. `answer` is None where the thread was only continued.
    saw: str | None
    answer: str | None
    approver: str | None
    # None if the policy cannot tell.
    is_accepted: bool | None
    # What was approved, where the policy says how to find it.
    amount: Decimal | None
    currency: str | None
    asked: int
    answered: int | None
    pointer: Pointer


class Clearance(Struct, frozen=True, kw_only=True):
    """How a request stands with one gate. Tries that stand the same way have one between them."""

    # Empty if the policy names none.
    gate: str
    # The threshold that it is over.
    above: Money | None
    standing: Standing
    is_certain: bool = True
    # The one that approved it, or that explains why nothing did.
    decision: Decision | None
    effect: str
    kind: str
    subject: str | None
    money: Money | None
    node: str | None
    time: int
    pointer: Pointer
    about: About | None = None
    # What was paid beyond the answer, unless a duplicate counts it, and whether that is a loss.
    beyond: Money | None = None
    is_loss: bool = False


class Misapplied(Struct, frozen=True, kw_only=True):
    """An answer that was taken for a question which its giver had not seen."""

    # moved: the questions changed places. changed: the question did. reused: it answered two.
    kind: Literal["moved", "changed", "reused"]
    node: str
    task: str
    # Of the answer among its task's. None for the last.
    place: int | None
    # Each on one line, where it is known.
    answer: str | None = None
    seen: str | None = None
    reached: str | None = None
    # What only the question that was seen names.
    seen_subjects: tuple[str, ...] = ()
    is_refusal: bool = False
    has_money: bool = False
    is_certain: bool = True
    time: int
    evidence: tuple[Pointer, ...]
