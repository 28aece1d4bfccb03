"""Payments as checkpoint history shows them, and all the payments for one order."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from twice_audit.model.accounts import About
from twice_audit.model.approvals import Clearance, Decision
from twice_audit.model.base import Money, Pointer
from twice_audit.model.effects import Effect
from twice_audit.model.provider import Charge, Record
from twice_audit.model.run import Cause

# failed: it raised or reported an error, and may have been paid all the same. declined: the
# provider said no. blocked: it had been paid already. withheld: the app or an approver said no.
# waiting: it has not been sent.
CallOutcome = Literal["applied", "failed", "declined", "blocked", "withheld", "waiting"]


class Written(Struct, frozen=True, array_like=True, gc=False):
    """An amount as it was written."""

    figure: Decimal
    # None if neither its name nor its spelling gives the units.
    major: Decimal | None
    currency: str | None
    field: str = ""


class Consent(Struct, frozen=True, array_like=True):
    """The stop at a gate that was about a call."""

    decision: Decision
    is_waiting: bool
    shown: Written | None
    # The amount that the approver put in its place.
    edited: Written | None


class SavedCall(Struct, frozen=True, kw_only=True, array_like=True):
    """A tool call, or a node's work, that may have moved money."""

    id: str
    thread: str
    # The tool or the node. Empty for a question at a gate that no call followed.
    tool: str
    node: str | None
    # What its tool's name says that it is, and what its result does.
    kind: str | None
    kind_of_result: str | None = None
    # Of the checkpoints before and after it.
    start: int
    end: int
    pointer: Pointer
    turn: int
    # Among its thread's calls.
    place: int
    # The same for calls that were asked for together.
    step: str
    outcome: CallOutcome
    error: str | None = None
    # Whether its result has no word of how it went, so that `applied` is only presumed.
    is_vague: bool = False
    provider_id: str | None = None
    order: str | None
    charge: str | None
    customer: str | None
    # The fields that say which part of the order it is for, and a digest of all its other words.
    items: tuple[tuple[str, str], ...] = ()
    wording: str = ""
    asked: Written | None
    # The amount that its result repeats.
    echoed: Written | None = None
    currency: str | None
    # Whether the conversation had named a multiple of its amount, of which it may be one part.
    may_be_part: bool = False
    consent: Consent | None = None
    # Why its task ran again, if the rows show that it did.
    reran: Cause | None = None
    # Whether its thread has stopped for good, and whether every step before it was saved.
    has_ended: bool = True
    is_whole: bool = True

    @property
    def time(self) -> int:
        """What waited for an answer inside its own task was sent after that."""
        return self.end if self.reran else self.start

    @property
    def oldest_first(self) -> tuple[int, str, int]:
        return self.start, self.thread, self.place

    @property
    def is_rejected(self) -> bool:
        return self.consent is not None and self.consent.decision.is_accepted is False


class Payment(Struct, kw_only=True, array_like=True):
    """A call, a record of the provider's, or both, once they have been matched and priced."""

    kind: str
    call: SavedCall | None = None
    record: Record | None = None
    basis: Literal["id", "subject", "amount-and-time"] = "subject"
    # What the call asked for, what an approver was shown, and what they let through.
    asked: Money | None = None
    shown: Money | None = None
    approved: Money | None = None
    # Whether the exports would show it, had it been paid.
    is_covered: bool = False
    # Whether a later refund of its amount, which no order is known for, may have made up for it.
    may_be_made_up: bool = False
    # Whether a later failure of its amount, which names no refund, may be its own.
    may_have_failed: bool = False
    effect: str | None = None

    @property
    def money(self) -> Money | None:
        return self.record.paid(self.asked) if self.record else self.asked

    @property
    def time(self) -> int:
        return self.record.time if self.record else self.call.time if self.call else 0

    @property
    def has_failed_by_hand(self) -> bool:
        """If its record names no charge, a later payment could not be told to be in its place."""
        return bool(self.record and not self.call and self.basis == "subject" and not self.is_paid)

    @property
    def is_paid(self) -> bool:
        if self.record:
            return self.record.status == "done"
        return bool(self.call and self.call.outcome == "applied" and not self.is_covered)


class Limit(Struct, frozen=True, array_like=True):
    """What a policy asks of one kind of payment in one currency."""

    kind: str
    gate: str | None
    above: Decimal | None
    currency: str | None
    # In nanoseconds: payments that are closer together are one when it comes to the limit.
    window: int


class Account(Struct, frozen=True, kw_only=True):
    """All that was paid or tried for one order, or for one charge."""

    name: str
    about: About
    # Empty unless the exports have every charge that it names.
    charges: tuple[Charge, ...] = ()
    # Oldest first. Those that the journal saw are `effects` instead.
    payments: tuple[Payment, ...] = ()
    effects: tuple[Effect, ...] = ()
    # The journal's effects that were not paid, and whose threads have ended.
    ended: tuple[str, ...] = ()
    # Those that an approver let through.
    approved: tuple[str, ...] = ()
    # What findings about the journal's effects already count as overpaid.
    counted: tuple[Money, ...] = ()
    limits: tuple[Limit, ...] = ()
    # What findings about its first duplicate are named after.
    named: str | None = None

    @property
    def subject(self) -> str:
        return self.about.order or self.about.charge or self.about.customer or "one customer"

    @property
    def is_summed(self) -> bool:
        """Whether an export gives the sum of its refunds."""
        return any(charge.refunded is not None for charge in self.charges)


class Paid(Struct, frozen=True, kw_only=True):
    """One time that money was surely paid on an account."""

    kind: str
    money: Money
    time: int
    thread: str | None
    effect: str | None
    # The same for payments that were meant as one.
    intent: str
    provider_id: str | None
    pointers: tuple[Pointer, ...]
    is_approved: bool = False
    # False if only a sum shows it.
    is_dated: bool = True
    # Whether some thread asked for it.
    is_asked: bool = True
    # Whether it and the others of its effect may be one payment over again.
    may_repeat: bool = False

    @property
    def label(self) -> str:
        return self.provider_id or (f"in {self.thread}" if self.thread else "by hand")


class Unpaid(Struct, frozen=True, kw_only=True):
    """A try whose thread has ended, and that paid nothing."""

    kind: str
    money: Money | None
    time: int
    thread: str | None
    node: str | None
    effect: str | None
    cause: Literal["raised", "declined", "failed-later"]
    error: str | None
    provider_id: str | None
    pointers: tuple[Pointer, ...]
    # Whether the exports bear it out.
    is_sure: bool
    # The effects that were asked for together with it, and so are not in its place.
    beside: tuple[str, ...] = ()


class Statement(Struct, frozen=True, kw_only=True):
    """An account as the rules see it. Its lists are oldest first."""

    account: Account
    paid: tuple[Paid, ...]
    unpaid: tuple[Unpaid, ...]
    # The charge, all that was refunded of it, and the part above it that no other rule counts.
    charged: Money | None
    refunded: Money | None
    uncounted: Decimal


class Cleared(Struct, frozen=True):
    """How some requests of one thread stand with the policies."""

    thread: str
    clearances: tuple[Clearance, ...]


class Census(Struct, kw_only=True):
    """How many payments had what each of an auditor's tests needs."""

    kinds: set[str] = set()
    effects: int = 0
    payments: int = 0
    refunds: int = 0
    # The records that are no effect's.
    loose: int = 0
    # Those that a thread asked for, paid or not; and of those, the ones that no export covers.
    asked: int = 0
    uncovered: int = 0
    unpriced: int = 0
    # With no order and no charge.
    unnamed: int = 0
    with_charge: int = 0
    # Of a kind and a currency that has a policy: all, and those that a thread asked for.
    limited: int = 0
    policed: int = 0
    # Asked for, of a policy's kind, and in another currency or with no clear answer at the gate.
    unpoliced: int = 0
    has_records: bool = False
    has_policy: bool = False
    has_limit: bool = False


def limit_for(limits: tuple[Limit, ...], kind: str, money: Money | None) -> Limit | None:
    currencies = (None, money.currency) if money else (None,)
    return next((x for x in limits if x.kind == kind and x.currency in currencies), None)
