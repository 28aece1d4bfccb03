"""Whose money it is that reviewers say came back."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from twice_audit.model.base import Money
from twice_audit.model.bridges import ZERO
from twice_audit.model.findings import Finding


def share_out(
    claims: Iterable[tuple[Finding, Money]], siblings: Iterable[Finding]
) -> dict[str, dict[str, Decimal]]:
    """What came back on one effect, by finding and currency. `siblings` are all its findings.

    Two findings may tell of the same money, as a duplicate and its missing key do. So the effect
    counts its largest claim, or the sum of what each finding claims of its own money if that is
    more. What is claimed beyond a finding's own goes to its siblings' first.
    """
    by_currency: dict[str, list[tuple[Finding, Decimal]]] = defaultdict(list)
    for finding, money in claims:
        by_currency[money.currency].append((finding, money.amount))
    shares: dict[str, dict[str, Decimal]] = defaultdict(dict)
    others = list(siblings)
    for currency, claimed in by_currency.items():
        given = {f.id: min(amount, _stake(f, currency)) for f, amount in claimed}
        claimant, largest = max(claimed, key=lambda claim: claim[1])
        rest = max(largest - sum(given.values()), ZERO)
        for finding in others:
            more = min(rest, _stake(finding, currency) - given.setdefault(finding.id, ZERO))
            given[finding.id] += more
            rest -= more
        given[claimant.id] += rest
        for id, amount in given.items():
            if amount:
                shares[id][currency] = amount
    return shares


def _stake(finding: Finding, currency: str) -> Decimal:
    parts = (part for part in (*finding.excess, *finding.owed) if part.currency == currency)
    return sum((part.confirmed + part.possible for part in parts), ZERO)
