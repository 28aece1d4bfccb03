"""One account, made ready for the rules, so that no two of them count the same money."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from twice_audit._accounts.approvals import clearances_of, saved_register
from twice_audit._accounts.effects import Saved, is_dated, provider_id_of, saved_effects
from twice_audit._effects.kinds import REFUND, kind_in
from twice_audit.model.accounts import RegisterEntry
from twice_audit.model.approvals import Clearance
from twice_audit.model.base import Money, Pointer
from twice_audit.model.effects import Effect
from twice_audit.model.payments import Account, Cleared, Paid, Payment, Statement, Unpaid

_ZERO = Decimal(0)


class Drawn(NamedTuple):
    statement: Statement
    effects: list[Effect]
    cleared: list[Cleared]
    register: list[RegisterEntry]


def draw_up(account: Account) -> Drawn:
    saved = list(saved_effects(account))
    effects = [each.effect for each in saved]
    clearances = list(clearances_of(account, saved))
    paid = sorted(_paid(account, saved), key=lambda each: each.time)
    charged, refunded = _charged(account), _refunded(account, paid)
    rest = _ZERO
    if charged and refunded and charged.currency == refunded.currency:
        counted = (
            m.amount
            for m in _counted(account, effects, clearances)
            if m.currency == charged.currency
        )
        rest = max(refunded.amount - charged.amount - sum(counted, _ZERO), _ZERO)
    statement = Statement(
        account=account,
        paid=tuple(paid),
        unpaid=tuple(sorted(_unpaid(account, saved), key=lambda each: each.time))
        or tuple(_failed_by_hand(account, paid)),
        charged=charged,
        refunded=refunded,
        uncounted=rest,
    )
    # What is surely above the charge is not perhaps overpaid as well.
    for place, effect in enumerate(effects):
        effects[place], rest = _less(effect, rest)
    by_thread: dict[str, list[Clearance]] = defaultdict(list)
    for thread, clearance in clearances:
        if (
            (beyond := clearance.beyond)
            and not clearance.is_loss
            and (cut := min(beyond.amount, rest))
        ):
            clearance = replace(clearance, beyond=replace(beyond, amount=beyond.amount - cut))
            rest -= cut
        by_thread[thread].append(clearance)
    cleared = [Cleared(thread, tuple(found)) for thread, found in by_thread.items()]
    return Drawn(statement, effects, cleared, list(saved_register(saved)))


def _less(effect: Effect, amount: Decimal) -> tuple[Effect, Decimal]:
    if not amount or len(effect.excess) != 1 or effect.kind != REFUND:
        return effect, amount
    (part,) = effect.excess
    cut = min(part.possible, amount)
    return replace(effect, excess=(replace(part, possible=part.possible - cut),)), amount - cut


def _counted(
    account: Account, effects: list[Effect], clearances: list[tuple[str, Clearance]]
) -> Iterator[Money]:
    yield from account.counted
    for effect in effects:
        yield from (Money(part.confirmed, part.currency) for part in effect.excess)
        yield from filter(None, [effect.above_asked])
    yield from (each.beyond for _, each in clearances if each.beyond and each.is_loss)


def _charged(account: Account) -> Money | None:
    """A charge may have a row for each capture, and one more that has its whole amount."""
    whole = {charge.id: charge.money for charge in account.charges if charge.refunded is not None}
    parts = (charge.money for charge in account.charges if charge.id not in whole)
    return _sum((*whole.values(), *parts))


def _refunded(account: Account, paid: list[Paid]) -> Money | None:
    return _sum([each.money for each in paid if each.kind == REFUND]) if account.charges else None


def _sum(amounts: Sequence[Money]) -> Money | None:
    if len({each.currency for each in amounts}) != 1:
        return None
    return Money(sum((each.amount for each in amounts), _ZERO), amounts[0].currency)


def _paid(account: Account, saved: list[Saved]) -> Iterator[Paid]:
    for _, parts in saved:
        made = [part for part in parts if part.delivery and part.delivery.sure]
        turns = {(p.payment.call.thread, p.payment.call.turn) for p in made if p.payment.call}
        threads = {thread for thread, _ in turns}
        first = min(made or parts, key=lambda part: not part.payment.call).link
        for payment, link, _ in made:
            # Equal amounts may be parts of one sum in one conversation, and are in one turn.
            own = link if len(threads) == 1 and payment.call else first
            yield from _as_paid(payment, own.strand, may_repeat=len(turns) > 1)
    for payment in account.payments:
        if not payment.effect and payment.record and payment.is_paid:
            yield from _as_paid(payment, payment.record.id)
    for effect in account.effects:
        records = [match.record for match in effect.matches if match.is_sure]
        for number in range(max(effect.delivered.min, len(records))):
            record = records[number] if number < len(records) else None
            if not (money := record.paid(effect.money) if record else effect.money):
                continue
            yield Paid(
                kind=kind_in(effect.kind) or effect.kind.lower(),
                money=Money(abs(money.amount), money.currency),
                time=record.time if record else effect.start,
                thread=effect.threads[0] if effect.threads else None,
                effect=effect.id,
                intent=effect.id,
                provider_id=record.id if record else next(iter(effect.about.provider_ids), None),
                pointers=_pointers((*effect.requests[:1], record)),
                is_approved=effect.id in account.approved,
            )


def _as_paid(payment: Payment, intent: str, *, may_repeat: bool = False) -> Iterator[Paid]:
    call = payment.call
    if money := payment.money:
        yield Paid(
            kind=payment.kind,
            money=money,
            time=payment.time,
            thread=call.thread if call else None,
            effect=payment.effect,
            intent=intent,
            provider_id=provider_id_of(payment),
            pointers=_pointers((call, payment.record)),
            is_approved=bool(call and call.consent and call.consent.decision.is_accepted),
            is_dated=is_dated(payment),
            is_asked=bool(call),
            may_repeat=may_repeat,
        )


def _unpaid(account: Account, saved: list[Saved]) -> Iterator[Unpaid]:
    together: dict[str, list[str]] = defaultdict(list)
    for payment in account.payments:
        if payment.call and payment.effect:
            together[payment.call.step].append(payment.effect)
    for _, parts in saved:
        made = [part.payment for part in parts if part.delivery and part.delivery.sure]
        last = max((p.payment for p in parts if p.payment.call), key=lambda p: p.time, default=None)
        if not last or not (call := last.call) or not call.has_ended or last.is_paid:
            continue
        if call.outcome not in ("applied", "failed", "declined"):
            continue
        is_missing = account.is_summed or (call.is_vague and last.is_covered)
        if call.outcome == "applied" and not last.record and (made or not is_missing):
            continue
        if any(not each.call or each.call.thread == call.thread for each in made):
            continue
        is_later = call.outcome == "applied"
        # After another conversation's payment, it may have been a repeat that came to nothing.
        is_in_doubt = bool(made) or last.may_be_made_up
        yield Unpaid(
            kind=last.kind,
            money=last.money,
            time=last.time,
            thread=call.thread,
            node=call.node,
            effect=last.effect,
            cause="failed-later"
            if is_later and (last.record or not call.is_vague)
            else "raised"
            if call.outcome == "failed"
            else "declined",
            error=call.error,
            provider_id=provider_id_of(last),
            pointers=_pointers((call, last.record)),
            is_sure=not is_in_doubt and (bool(last.record) or (last.is_covered and not is_later)),
            beside=tuple(together[call.step]),
        )
    for effect in account.effects:
        if effect.id in account.ended:
            request = effect.requests[-1]
            if request.channel == "sql" and request.ending != "failed":
                continue  # The app itself skipped the row, or undid it.
            failure = next((each.failure for each in effect.absences if each.failure), None)
            yield Unpaid(
                kind=kind_in(effect.kind) or effect.kind.lower(),
                money=effect.money,
                time=request.start,
                thread=request.thread,
                node=request.node,
                effect=effect.id,
                cause="failed-later" if failure else "declined" if request.answer else "raised",
                error=None if failure else request.answer or request.error,
                provider_id=request.provider_id,
                pointers=_pointers((request, failure)),
                is_sure=bool(failure) or effect.covered,
            )


def _failed_by_hand(account: Account, paid: list[Paid]) -> Iterator[Unpaid]:
    """The last, unless it was a repeat that came to nothing."""
    for payment in [each for each in account.payments if each.has_failed_by_hand][-1:]:
        if all(each.money != payment.money for each in paid):
            yield Unpaid(
                kind=payment.kind,
                money=payment.money,
                time=payment.time,
                thread=None,
                node=None,
                effect=payment.effect,
                cause="failed-later",
                error=None,
                provider_id=provider_id_of(payment),
                pointers=_pointers((payment.record,)),
                is_sure=True,
            )


def _pointers(things: Iterable[object]) -> tuple[Pointer, ...]:
    return tuple(pointer for each in things if (pointer := getattr(each, "pointer", None)))
