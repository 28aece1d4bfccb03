from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from twice_audit._rules.findings import about_payments
from twice_audit._rules.rule import Rule, Tested
from twice_audit._rules.unapproved_effect import GATED
from twice_audit.model.base import Money, summed
from twice_audit.model.findings import Finding
from twice_audit.model.payments import Census, Limit, Paid, Statement, limit_for
from twice_audit.model.wording import duration, listed, money


def split_under_limit(statement: Statement) -> Iterator[Finding]:
    """Payments that each need no approval, and that together would have."""
    account = statement.account
    if len(statement.paid) < 2:
        return
    approved = {paid.intent for paid in statement.paid if paid.is_approved}
    small: dict[Limit, dict[str, Paid]] = defaultdict(dict)
    for paid in statement.paid:
        limit = limit_for(account.limits, paid.kind, paid.money)
        is_small = limit and limit.above is not None and paid.money.amount <= limit.above
        if limit and is_small and paid.is_dated and paid.intent not in approved:
            # A duplicate is no part of a sum.
            small[limit].setdefault(paid.intent, paid)
    for limit, by_intent in small.items():
        for parts in _splits(list(by_intent.values()), limit):
            (total,) = summed(paid.money for paid in parts)
            most = Money(limit.above or Decimal(0), total.currency)
            threads = {paid.thread for paid in parts}
            is_one = len(threads) == 1 and None not in threads
            within = f"within {duration(parts[-1].time - parts[0].time)}"
            distinct = {paid.effect if paid.may_repeat else paid.intent: paid for paid in parts}
            is_sure = sum(paid.money.amount for paid in distinct.values()) > most.amount
            yield about_payments(
                RULE,
                account,
                parts,
                parts[0].effect or parts[0].intent,
                severity="warning",
                certainty="confirmed" if is_sure else "possible",
                what=f"{len(parts):,} {limit.kind}s for {account.subject} come to {money(total)}, "
                f"and each is within the limit of {money(most)}.",
                why=f"They were paid {'in one conversation' if is_one else within}, with no "
                f"approval: {listed(f'{money(paid.money)} ({paid.label})' for paid in parts)}."
                + " The equal ones may be a duplicate instead."
                * (not is_sure),
                fix="Have the sum approved, and apply the limit to all that is paid for one order.",
                money=total,
            )


def _splits(payments: list[Paid], limit: Limit) -> Iterator[list[Paid]]:
    """Each payment is in one at most."""
    above = limit.above or Decimal(0)
    in_split: set[int] = set()
    joins: set[int] = set()
    first, total = 0, Decimal(0)
    for last, paid in enumerate(payments):
        total += paid.money.amount
        while paid.time - payments[first].time > limit.window:
            total -= payments[first].money.amount
            first += 1
        if total > above:
            start = first if first not in in_split else max(in_split)
            joins.update(range(start + 1, last + 1))
            in_split.update(range(start, last + 1))
    runs: list[list[Paid]] = []
    by_thread: dict[str, list[Paid]] = defaultdict(list)
    for place, paid in enumerate(payments):
        if place in in_split:
            runs += [] if place in joins else [[]]
            runs[-1].append(paid)
        if paid.thread:
            by_thread[paid.thread].append(paid)
    told = {paid.intent for run in runs for paid in run}
    yield from runs
    for own in by_thread.values():
        if sum(paid.money.amount for paid in own) > above and told.isdisjoint(
            p.intent for p in own
        ):
            yield own


def _tested(census: Census) -> Tested:
    if not census.has_limit:
        return Tested(0, census.payments, "an approval limit: a policy with `above` and `currency`")
    lacking = census.unpoliced
    return Tested(census.limited, lacking, "a limit in each currency" if lacking else None)


RULE = Rule(
    "split-under-limit",
    "Split into parts that need no approval",
    split_under_limit,
    looks_at=Statement,
    nature="harm",
    exercised_by=GATED,
    tested=_tested,
)
