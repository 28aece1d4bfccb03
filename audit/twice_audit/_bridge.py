"""Where the money went: each finding's claim, and the bridge from the exports' total."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal

from twice_audit._index import payments
from twice_audit._reviews.overlay import Reviews
from twice_audit._scope import Scope
from twice_audit.model.base import Money
from twice_audit.model.bridges import ZERO, Bridge, Claim
from twice_audit.model.effects import Effect, Excess
from twice_audit.model.findings import Finding, worst_first
from twice_audit.model.provider import UNDATED, Record

# What tells one payment from the rest, and its record.
_Payment = tuple[object, Record]


class Reckoning:
    """The money of a scope, with the reviews' corrections and recoveries."""

    def __init__(self, scope: Scope, reviews: Reviews) -> None:
        self._scope, self._reviews = scope, reviews
        self._counts_implied = not payments.has_records(scope.index)
        priced = scope.findings() if scope.chosen else payments.priced_findings(scope.index)
        reviewed = (*reviews.corrected_findings, *reviews.findings.values())
        found = {finding.id: finding for finding in (*priced, *reviewed)}
        # Of every period, since a finding of one may claim a payment of another.
        self._findings = worst_first(map(reviews.as_corrected, found.values()))
        self._own = {id for id in found if scope.index.finding(id) and id in scope}
        claims = [claim for f in self._findings if f.id in self._own for claim in self._claims(f)]
        self.overpaid = [claim for claim in claims if not claim.finding.is_debt]
        self.owed = [claim for claim in claims if claim.finding.is_debt]

    def bridges(self) -> list[Bridge]:
        """In the order of the currencies' codes."""
        paid: dict[str, list[Decimal]] = defaultdict(list)
        for each in self._paid():
            paid[each.currency].append(abs(each.amount))
        shown, elsewhere = self._among_payments()
        claims: dict[str, list[Claim]] = defaultdict(list)
        for claim in self.overpaid:
            claims[claim.currency].append(claim)
        return [
            _bridge(code, paid[code], claims[code], shown[code], elsewhere[code])
            for code in sorted({*paid, *claims})
        ]

    def _claims(self, finding: Finding) -> Iterator[Claim]:
        settled = self._reviews.settled.get(finding.id, {})
        parts = {part.currency: part for part in (*finding.excess, *finding.owed)}
        for currency in sorted({*parts, *settled}):
            part = parts.get(currency, Excess(currency, ZERO, ZERO))
            yield Claim(
                finding=finding,
                standing=self._reviews.of(finding),
                currency=currency,
                confirmed=part.confirmed,
                possible=part.possible,
                settled=settled.get(currency, ZERO),
            )

    def _paid(self) -> Iterable[Money]:
        index = self._scope.index
        if not self._scope.chosen:
            return (money for _, money in index.paid())
        effects = (effect for t in self._scope.chosen for effect in index.thread(t).effects)
        own = dict(payment for effect in effects for payment in self._payments_of(effect))
        return (r.money for r in own.values() if r.money and index.period.has(r.time))

    def _among_payments(self) -> tuple[dict[str, Decimal], dict[str, Decimal]]:
        """How much of the payments the scope's own claims take, and how much others do.

        A claim takes the latest of its payments first, and no part of a payment is taken twice.
        """
        shown: dict[str, Decimal] = defaultdict(Decimal)
        elsewhere: dict[str, Decimal] = defaultdict(Decimal)
        taken: dict[object, Decimal] = defaultdict(Decimal)
        period = self._scope.index.period
        for finding in sorted(self._findings, key=lambda f: f.figure != "duplicates"):
            wanted = {part.currency: part.confirmed + part.possible for part in finding.excess}
            is_converted = finding.figure == "duplicates" and any(wanted.values())
            for key, record in self._claimed_by(finding) if wanted else ():
                assert record.money
                currency, amount = record.money.currency, abs(record.money.amount) - taken[key]
                if currency in wanted:
                    amount = min(amount, wanted[currency])
                    wanted[currency] -= amount
                elif not is_converted:
                    continue
                taken[key] += amount
                if period.has(record.time):
                    is_own = finding.id in self._own and currency in wanted
                    (shown if is_own else elsewhere)[currency] += amount
        return shown, elsewhere

    def _claimed_by(self, finding: Finding) -> list[_Payment]:
        """The latest first. Of duplicates, the first payment was due."""
        index = self._scope.index
        effect = index.effect(finding.effect) if finding.effect else None
        found = dict(self._payments_of(effect)) if effect else {}
        if finding.figure != "duplicates" and not self._scope.chosen:
            named = (payments.paid_records(index, id) for id in finding.about.provider_ids)
            found |= {(r.kind, r.id): r for records in named for r in records if r.money}
        oldest_first = sorted(found.items(), key=lambda payment: payment[1].time)
        return oldest_first[finding.figure == "duplicates" :][::-1]

    def _payments_of(self, effect: Effect) -> Iterator[_Payment]:
        for place, record in enumerate(match.record for match in effect.matches):
            is_implied = record.spread == UNDATED
            if (
                record.money
                and record.status == "done"
                and (self._counts_implied or not is_implied)
            ):
                is_named = record.has_id and not is_implied
                yield (record.kind, record.id) if is_named else (effect.id, place), record


def _bridge(
    currency: str, paid: list[Decimal], claims: list[Claim], shown: Decimal, elsewhere: Decimal
) -> Bridge:
    total = sum(paid, ZERO)
    overpaid = sum((claim.confirmed for claim in claims), ZERO)
    possible = sum((claim.possible for claim in claims), ZERO)
    return Bridge(
        currency=currency,
        payments=len(paid),
        paid=total,
        outside=overpaid + possible - shown,
        rightful=total - shown - elsewhere,
        elsewhere=elsewhere,
        possible=possible,
        overpaid=overpaid,
        unconfirmed=sum((max(claim.settled - claim.confirmed, ZERO) for claim in claims), ZERO),
        accepted=sum((claim.accepted for claim in claims), ZERO),
        written_off=sum((claim.written_off for claim in claims), ZERO),
        recovered=sum((claim.settled for claim in claims), ZERO),
        outstanding=sum((claim.outstanding for claim in claims), ZERO),
    )
