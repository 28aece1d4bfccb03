"""How an account's payments stand with the policies, and its entries in the approval register."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from twice_audit._accounts.effects import Part, Saved, provider_id_of
from twice_audit._effects.matching import CLOCK_SLACK
from twice_audit.model.accounts import About, RegisterEntry
from twice_audit.model.approvals import Clearance, Decision, Standing
from twice_audit.model.base import Money
from twice_audit.model.payments import Account, Limit, Payment, SavedCall, limit_for
from twice_audit.model.run import Run

Verdict = Literal["approved", "edited", "rejected", "unclear", "waiting"]


def clearances_of(account: Account, saved: Sequence[Saved]) -> Iterator[tuple[str, Clearance]]:
    """Each with its thread."""
    for effect, parts in saved if account.limits else ():
        strands: dict[str, list[Part]] = defaultdict(list)
        for part in parts:
            strands[part.link.strand].append(part)
        for tries in strands.values():
            paid = next((t.payment for t in tries if t.delivery and t.payment.is_paid), None)
            asked = [(t.payment.call, t.payment) for t in tries if t.payment.call]
            limit = paid and limit_for(account.limits, paid.kind, paid.money)
            if paid and limit and asked and (found := _standing(limit, paid, asked)):
                call, clearance = found
                is_first = paid is next(part.payment for part in parts if part.delivery)
                beyond = clearance.beyond if is_first else ()
                clearance = replace(clearance, effect=effect.id, about=effect.about, beyond=beyond)
                yield call.thread, clearance
    for rejected, paid in _paid_after_rejection(account):
        assert rejected.call
        limit = limit_for(account.limits, paid.kind, paid.money)
        is_same = paid.money == rejected.asked
        if limit and paid.money and (is_same or _is_above(limit, paid.money)):
            about = replace(account.about, provider_ids=tuple(filter(None, [provider_id_of(paid)])))
            clearance = replace(
                _clearance(limit, paid, rejected.call, "paid-by-hand"),
                is_certain=is_same and paid.basis != "amount-and-time",
                effect=rejected.effect or "",
                about=about,
                beyond=paid.money,
            )
            yield rejected.call.thread, clearance


def _standing(
    limit: Limit, paid: Payment, asked: list[tuple[SavedCall, Payment]]
) -> tuple[SavedCall, Clearance] | None:
    """Of one intended payment, whatever the number of tries."""
    for call, payment in reversed(asked):
        if call.consent and call.consent.decision.is_accepted:
            clearance = _clearance(limit, paid, call, "approved")
            approved, sent, decision = payment.approved, payment.asked, call.consent.decision
            if approved and sent and sent.amount > approved.amount:
                over = Money(sent.amount - approved.amount, sent.currency)
                clearance = replace(clearance, money=sent, beyond=over, is_loss=True)
                decision = replace(decision, amount=approved.amount, currency=approved.currency)
            else:
                decision = replace(decision, amount=None, currency=None)
            return call, replace(clearance, decision=decision)
    call = paid.call or asked[0][0]
    if call.is_rejected:
        if not paid.call and paid.record and paid.record.time > call.start + CLOCK_SLACK:
            return None  # It was paid after the answer, by someone else.
        return call, _clearance(limit, paid, call, "rejected")
    is_unclear = call.consent and not call.consent.is_waiting
    if is_unclear or not call.is_whole or not _is_above(limit, paid.money):
        return None
    return call, _clearance(limit, paid, call, "none")


def _is_above(limit: Limit, money: Money | None) -> bool:
    return limit.above is None or (money is not None and money.amount > limit.above)


def _paid_after_rejection(account: Account) -> Iterator[tuple[Payment, Payment]]:
    """Each rejected call, with a payment that no call made while that was the last word."""
    rejected: Payment | None = None
    for payment in account.payments if account.limits else ():
        if call := payment.call:
            if call.is_rejected and not payment.record:
                rejected = payment
            elif call.consent and call.consent.decision.is_accepted:
                rejected = None
        elif rejected and payment.is_paid and payment.kind == rejected.kind:
            is_repeat = payment.effect not in (None, rejected.effect)
            if not is_repeat:
                yield rejected, payment
                rejected = None if payment.money == rejected.asked else rejected


def _clearance(limit: Limit, paid: Payment, call: SavedCall, standing: Standing) -> Clearance:
    decision = call.consent.decision if call.consent and not call.consent.is_waiting else None
    return Clearance(
        gate=limit.gate or "",
        above=Money(limit.above, limit.currency)
        if limit.above is not None and limit.currency
        else None,
        standing=standing,
        decision=decision,
        effect="",
        kind=paid.kind,
        subject=call.order or call.charge,
        money=paid.money,
        node=call.node,
        time=paid.time,
        pointer=paid.record.pointer if paid.record and not paid.call else call.pointer,
    )


def saved_register(saved: Sequence[Saved]) -> Iterator[RegisterEntry]:
    for effect, parts in saved:
        # An answer that several tries went by has one entry.
        stops: dict[Decision, tuple[SavedCall, Payment]] = {}
        paid: dict[Decision | None, list[Payment]] = defaultdict(list)
        last: Decision | None = None
        parts = sorted(parts, key=lambda p: (p.payment.time, not p.payment.call))
        # A hidden retry's first payment comes before the one that its call was told of.
        by_strand = {
            p.link.strand: p.payment.call.consent.decision
            for p in reversed(parts)
            if p.payment.call and p.payment.call.consent
        }
        for part in parts:
            if (call := part.payment.call) and call.consent:
                last = by_strand[part.link.strand] = call.consent.decision
                stops.setdefault(last, (call, part.payment))
            if part.delivery and part.payment.is_paid:
                own = by_strand.get(part.link.strand, None if call else last)
                paid[own].append(part.payment)
        for decision, (call, payment) in stops.items():
            assert call.consent
            is_edited = payment.approved != payment.shown
            ids = tuple(filter(None, map(provider_id_of, paid[decision])))
            yield _entry(
                call.thread,
                decision,
                "waiting" if call.consent.is_waiting else _verdict(decision, is_edited=is_edited),
                kind=effect.kind,
                about=replace(effect.about, provider_ids=ids),
                amounts=(payment.shown, payment.approved, _total(paid[decision], payment.shown)),
                effect=effect.id,
            )


def recorded_register(run: Run) -> Iterator[RegisterEntry]:
    """Of a thread whose requests the journal has. The index adds what their effects paid."""
    own = {each.decision: each for each in run.clearances if each.decision}
    for decision in run.decisions:
        clearance = own.get(decision)
        money = clearance.money if clearance else None
        currency = decision.currency or (money and money.currency)
        named = Money(decision.amount, currency) if decision.amount and currency else None
        yield _entry(
            run.thread,
            decision,
            _verdict(decision, is_edited=False),
            kind=clearance.kind if clearance else "",
            about=About(order=clearance.subject if clearance else None),
            amounts=(named or money, (named or money) if decision.is_accepted else None, None),
            effect=clearance.effect if clearance else None,
        )


def _verdict(decision: Decision, *, is_edited: bool) -> Verdict:
    if decision.is_accepted:
        return "edited" if is_edited else "approved"
    return "unclear" if decision.is_accepted is None else "rejected"


def _total(payments: list[Payment], asked: Money | None) -> Money | None:
    amounts = [payment.money for payment in payments if payment.money]
    currency = amounts[0].currency if amounts else asked and asked.currency
    return Money(sum((each.amount for each in amounts), Decimal(0)), currency) if currency else None


def _entry(
    thread: str,
    decision: Decision,
    verdict: Verdict,
    *,
    kind: str,
    about: About,
    amounts: tuple[Money | None, Money | None, Money | None],
    effect: str | None,
) -> RegisterEntry:
    return RegisterEntry(
        thread=thread,
        gate=decision.gate,
        decision=verdict,
        approver=decision.approver,
        asked=decision.asked,
        answered=None if verdict == "waiting" else decision.answered,
        kind=kind,
        about=about,
        requested=amounts[0],
        approved=amounts[1],
        paid=amounts[2],
        effect=effect,
        pointer=decision.pointer,
    )
