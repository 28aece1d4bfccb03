"""Refunds that only a charge's `Amount Refunded` shows."""

from decimal import Decimal

from twice_audit._effects.kinds import REFUND
from twice_audit.model.base import Money
from twice_audit.model.payments import Payment
from twice_audit.model.provider import UNDATED, Charge, Record

_MOST_REPEATS = 5


def add_implied(payments: list[Payment], charges: list[Charge]) -> None:
    """Shares out what the listed records leave of the sum: among the calls, and then to nobody."""
    summing = [charge for charge in charges if charge.refunded is not None]
    if not summing or len({charge.money.currency for charge in summing}) > 1:
        return
    charge, currency = summing[0], summing[0].money.currency
    refunds = [payment for payment in payments if payment.kind == REFUND]
    listed = [payment.money for payment in refunds if payment.record and payment.is_paid]
    if any(not money or money.currency != currency for money in listed):
        return
    rest = sum((each.refunded for each in summing if each.refunded), Decimal(0))
    rest -= sum(money.amount for money in listed if money)

    def record(money: Money, time: int) -> Record:
        id = f"{charge.id} #{sum(bool(payment.record) for payment in payments) + 1}"
        return Record(
            id,
            time,
            REFUND,
            charge.id,
            money,
            None,
            charge.pointer,
            UNDATED,
            provider="stripe",
            has_id=False,
        )

    tried = [
        (p, p.call, p.asked)
        for p in refunds
        if p.call and p.asked and not (p.record or p.is_covered)
    ]
    told: set[str | None] = set()
    for payment, call, asked in sorted(tried, key=lambda t: (not t[0].is_paid, -t[0].time)):
        if asked.currency != currency or (call.provider_id and call.provider_id in told):
            continue
        # The export may be older than a call that came after its last row.
        payment.is_covered = call.start <= charge.known_until
        if call.outcome in ("applied", "failed") and asked.amount <= rest:
            payment.record, rest = record(asked, call.time), rest - asked.amount
            told.add(call.provider_id)
    if rest <= 0:
        return
    time = max((payment.time for payment in refunds), default=charge.time)
    amounts = (p.money.amount for p in refunds if p.money and p.money.amount and p.is_paid)
    part = next((a for a in amounts if rest % a == 0 and rest / a <= _MOST_REPEATS), rest)
    for _ in range(int(rest / part)):
        made = record(Money(part, currency), time)
        payments.append(Payment(kind=REFUND, record=made, is_covered=True))
