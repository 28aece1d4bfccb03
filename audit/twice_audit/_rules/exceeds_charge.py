from collections.abc import Iterator

from twice_audit._effects.kinds import REFUND
from twice_audit._rules.conditions import when
from twice_audit._rules.findings import about_payments, money_pinned
from twice_audit._rules.rule import Rule, Tested
from twice_audit.model.base import Money
from twice_audit.model.effects import Excess
from twice_audit.model.findings import Finding
from twice_audit.model.payments import Census, Statement
from twice_audit.model.wording import listed, money


def exceeds_charge(statement: Statement) -> Iterator[Finding]:
    """No customer is due more than they paid."""
    charged, refunded = statement.charged, statement.refunded
    if not charged or not refunded or charged.currency != refunded.currency:
        return
    if (over := refunded.amount - charged.amount) <= 0:
        return
    charges, currency, own = statement.account.charges, charged.currency, statement.uncounted
    refunds = [paid for paid in statement.paid if paid.kind == REFUND]
    # An export that gives amounts as they were booked may show a rate that has moved.
    may_be_rate = any(c.measure == "booked" for c in charges) and over * 10 < charged.amount
    may_be_rate &= not any(paid.is_asked for paid in refunds)
    if may_be_rate and len(refunds) == 1:
        return
    is_sure = not may_be_rate and all(charge.measure != "part" for charge in charges)
    may_have_failed = any(payment.may_have_failed for payment in statement.account.payments)
    is_sure &= not may_have_failed
    elsewhere = f" {money(Money(over - own, currency))} of that is counted under another finding."
    yield about_payments(
        RULE,
        statement.account,
        refunds,
        charges[0].id,
        severity="critical" if is_sure else "warning",
        certainty="confirmed" if is_sure else "possible",
        what=f"The refunds for {statement.account.subject} come to {money(refunded)}, and the "
        f"charge was {money(charged)}: {money(Money(over, currency))} too much.",
        why=f"They are {listed(f'{money(paid.money)} ({paid.label})' for paid in refunds)}."
        + " The export has a failure that may be of one of them." * may_have_failed
        + elsewhere * (own < over),
        fix="Recover the difference. Check what is left of a charge before each refund.",
        evidence=tuple(charge.pointer for charge in charges),
        excess=Excess.of(Money(own, currency), is_sure=is_sure),
    )


def _tested(census: Census) -> Tested:
    needs = "an export that lists the charges, such as Stripe's balance report or its Payments"
    if census.with_charge:
        needs = "the charges of the other refunds, which may be older than the export"
    lacking = census.refunds - census.with_charge
    return Tested(census.with_charge, lacking, needs if lacking or not census.with_charge else None)


RULE = Rule(
    "exceeds-charge",
    "Refunded more than was charged",
    exceeds_charge,
    looks_at=Statement,
    nature="harm",
    exercised_by=when("logged"),
    pins=money_pinned,
    tested=_tested,
)
