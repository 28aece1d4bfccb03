"""The effects of one account's saved calls and of the records that repeat them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from twice_audit._accounts.repeats import Link, links_of
from twice_audit._effects import deliveries
from twice_audit._effects.deliveries import Delivery
from twice_audit.model.effects import Effect, Inferred, Match, Outcome, Request
from twice_audit.model.payments import Account, Payment, SavedCall
from twice_audit.model.provider import UNDATED, Absence
from twice_audit.model.run import Cause

_OUTCOMES: dict[str, Outcome] = {"applied": "applied", "failed": "unknown"}


class Part(NamedTuple):
    """One payment in its effect."""

    payment: Payment
    link: Link
    # None if it did not happen, or if it is another's over again.
    delivery: Delivery | None


class Saved(NamedTuple):
    effect: Effect
    parts: list[Part]


def saved_effects(account: Account) -> Iterator[Saved]:
    groups: dict[str, list[Payment]] = defaultdict(list)
    for payment in account.payments:
        if payment.effect:
            groups[payment.effect].append(payment)
    named = account.named
    for id, payments in groups.items():
        parts = list(_parts(payments))
        effect = _effect(id, account, parts)
        if named and effect.delivered.max > 1:
            effect, named = replace(effect, named=named), None
        yield Saved(effect, parts)


def _parts(payments: Sequence[Payment]) -> Iterator[Part]:
    ids = {p.call.provider_id for p in payments if p.call and p.record} - {None}
    linked = list(zip(payments, links_of(payments), strict=True))
    strands = {link.strand for payment, link in linked if payment.record and payment.is_paid}
    # One payment is taken as made. It is the repeats that have to be certain.
    first = min((p for p in payments if p.is_paid), key=lambda p: p.may_have_failed, default=None)
    for payment, link in linked:
        call, record, delivery = payment.call, payment.record, None
        if record and payment.is_paid:
            is_sure = payment is first or not payment.may_have_failed
            delivery = Delivery(link.strand, payment.money, is_sure, record.id)
        elif call and not (record or payment.is_covered) and _may_be_new(call, ids):
            # With no id of its own, a repeat may have been recognised by a key.
            is_sure = payment.is_paid and bool(call.provider_id or link.strand not in strands)
            delivery = Delivery(link.strand, payment.money, is_sure, call.provider_id)
            ids |= {call.provider_id} - {None}
            strands |= {link.strand} if is_sure else set()
        yield Part(payment, link, delivery)


def _may_be_new(call: SavedCall, ids: set[str | None]) -> bool:
    return call.outcome in _OUTCOMES and call.provider_id not in ids


def _effect(id: str, account: Account, parts: list[Part]) -> Effect:
    made = [part.delivery for part in parts if part.delivery]
    calls = [(part.payment.call, part) for part in parts if part.payment.call]
    calls.sort(key=lambda each: each[0].start)
    requests = tuple(_request(id, call, part, is_first=call is calls[0][0]) for call, part in calls)
    matches = tuple(
        Match(p.record, p.basis, p.call.id if p.call else None)
        for p in (part.payment for part in parts)
        if p.record and p.is_paid
    )
    first = parts[0].payment
    order = next((call.order for call, _ in calls if call.order), account.about.order)
    charges = (match.record.subject for match in matches if match.record.provider)
    charge = next(filter(None, charges), account.about.charge)
    return Effect(
        id=id,
        nature="saved" if requests else "recorded",
        kind=first.kind,
        subject=order or charge,
        money=next((each.money for each in made if each.money), first.money),
        threads=tuple(dict.fromkeys(call.thread for call, _ in calls)),
        requests=requests,
        matches=matches,
        delivered=deliveries.delivered(made),
        excess=deliveries.excess(made, presumed=False),
        covered=all(part.payment.is_covered or part.payment.record for part in parts),
        earlier_key_users=(),
        key_window=None,
        key_lapsed=False,
        absences=() if made or account.is_summed else tuple(_absences(parts)),
        known=replace(account.about, order=order, charge=charge, provider_ids=_ids(parts)),
        repeats=_repeats(parts),
        may_have_failed=any(part.payment.may_have_failed for part in parts),
    )


def _request(effect: str, call: SavedCall, part: Part, *, is_first: bool) -> Request:
    payment, asked = part.payment, call.asked
    outcome = _OUTCOMES.get(call.outcome, "refused")
    return Request(
        id=call.id,
        effect=effect,
        strand=part.link.strand,
        nature="saved",
        start=call.time,
        end=call.end,
        outcome="unknown" if payment.record and outcome == "refused" else outcome,
        pointer=call.pointer,
        kind=payment.kind,
        subject=call.order or call.charge,
        money=payment.asked,
        provider_id=call.provider_id,
        route=f"TOOL /{call.tool}" if call.tool else None,
        channel="history",
        reply={"withheld": "a no", "waiting": "no answer yet"}.get(call.outcome),
        error=call.error,
        inferred=Inferred(
            amount_field=asked.field or None,
            figure=asked.figure,
            currency=call.currency,
            is_telling=True,
        )
        if asked
        else None,
        thread=call.thread,
        node=call.node,
        cause=None if is_first else part.link.cause,
    )


def _ids(parts: list[Part]) -> tuple[str, ...]:
    ids = (provider_id_of(part.payment) for part in parts if part.delivery)
    return tuple(dict.fromkeys(filter(None, ids)))


def provider_id_of(payment: Payment) -> str | None:
    """What finds it at the provider: its own id, or else that of its entry in the ledger."""
    record, told = payment.record, payment.call and payment.call.provider_id
    if record and record.has_id:
        return record.id
    return told or (record.entry if record else None)


def _repeats(parts: list[Part]) -> tuple[Cause, ...]:
    """The cause of each payment but one. That one is a call's, if any was paid."""
    made = [part for part in parts if part.delivery]
    made.sort(key=lambda part: part.payment.call.start if part.payment.call else 2**63)
    return tuple(part.link.cause for part in made[1:])


def _absences(parts: list[Part]) -> Iterator[Absence]:
    if not any(part.payment.record for part in parts):
        for payment in (part.payment for part in parts):
            call = payment.call
            if call and call.outcome == "applied" and not call.is_vague and payment.is_covered:
                yield Absence(call.id, "the export", is_stated=False)


def is_dated(payment: Payment) -> bool:
    return bool(payment.call or (payment.record and payment.record.spread < UNDATED))
