"""The bridge, the lists of money and the approval register, for every renderer."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from twice_audit.model.accounts import RegisterEntry
from twice_audit.model.base import Money, summed
from twice_audit.model.bridges import Bridge, Claim
from twice_audit.model.wording import counted, listed, money
from twice_report.findings import FindingView, status_name
from twice_report.formats import cause_label

# Each field of a `Bridge`, its words, its sign, and whether it is shown when it is nothing.
_FROM_EXPORTS = (
    ("paid", "Paid, by the provider's exports", 0, True),
    ("rightful", "Less rightful: no test faults the amount", -1, True),
    ("elsewhere", "Less counted in another period or currency", -1, False),
    ("outside", "Plus found beyond these payments", 1, False),
    ("possible", "Less perhaps overpaid, not yet settled", -1, True),
)
_TO_OUTSTANDING = (
    ("overpaid", "Overpaid", 0, True),
    ("unconfirmed", "Plus recovered beyond the confirmed amount", 1, False),
    ("recovered", "Less recovered", -1, True),
    ("accepted", "Less accepted as benign", -1, False),
    ("written_off", "Less written off", -1, False),
    ("outstanding", "Outstanding", 0, True),
)


class BridgeLine(NamedTuple):
    label: str
    # Each total is the sum of the one before it and the lines between.
    is_total: bool
    # One for each currency, with its sign.
    amounts: list[Money]


class ClaimView(NamedTuple):
    claim: Claim

    @property
    def view(self) -> FindingView:
        return FindingView(self.claim.finding, self.claim.standing)

    @property
    def order(self) -> str | None:
        finding = self.claim.finding
        return finding.about.order or finding.about.charge or finding.subject

    @property
    def cause(self) -> str:
        finding = self.claim.finding
        if not finding.cause:
            return self.view.title
        label = cause_label(finding.cause)
        return label.capitalize() if finding.is_debt else f"{self.view.title}: {label}"

    @property
    def status(self) -> str:
        """With a correction's author and reason."""
        standing = self.claim.standing
        words = status_name(self.view.status)
        if standing and (correction := standing.correction):
            return f"{words}; corrected by {correction.review.by}: {correction.review.why}"
        return words

    def amount(self, name: str) -> Money:
        return Money(getattr(self.claim, name), self.claim.currency)


def bridge_lines(bridges: Sequence[Bridge]) -> Iterator[BridgeLine]:
    """With no export, it starts at what was overpaid."""
    has_exports = any(bridge.payments for bridge in bridges)
    for field, label, sign, is_always in _FROM_EXPORTS * has_exports + _TO_OUTSTANDING:
        amounts = [Money(getattr(b, field) * (sign or 1) + 0, b.currency) for b in bridges]
        if is_always or any(each.amount for each in amounts):
            yield BridgeLine(label, not sign, amounts)


def claim_totals(claims: Iterable[Claim], name: str) -> tuple[Money, ...]:
    return summed(Money(getattr(claim, name), claim.currency) for claim in claims)


def overpaid_words(bridges: Sequence[Bridge]) -> Iterator[str]:
    """A sentence for each currency in which anything was found, the confirmed first."""
    for b in sorted(bridges, key=lambda bridge: not bridge.overpaid):
        said = {
            name: money(Money(getattr(b, name), b.currency))
            for name in ("paid", "overpaid", "possible", "recovered", "outstanding")
        }
        is_within = b.payments and not b.outside
        of = f"Of {said['paid']} in {counted(b.payments, 'payment')}, " if is_within else ""
        if b.overpaid:
            more = f", and perhaps {said['possible']} more" * bool(b.possible)
            back = said["recovered"] if b.recovered else "None of it"
            left = said["outstanding"] if b.outstanding else "nothing"
            yield (
                f"{of}{said['overpaid']} was overpaid{more}. "
                f"{back} has been recovered, and {left} is outstanding."
            )
        elif b.possible:
            yield f"{of}{said['possible']} may have been overpaid, which is not confirmed."


def owed_words(claims: Sequence[Claim]) -> str:
    """Empty if nothing is."""
    sure, unsure = (
        listed(money(each) for each in claim_totals(claims, name) if each.amount)
        for name in ("outstanding", "possible")
    )
    if sure:
        return f"Customers are still owed {sure}{f', and perhaps {unsure} more' * bool(unsure)}."
    return f"Customers may be owed {unsure}." * bool(unsure)


def is_overpaid(entry: RegisterEntry) -> bool:
    """Whether more was paid than the approver let through."""
    paid, approved = entry.paid, entry.approved
    if not paid or not paid.amount or entry.decision == "unclear":
        return False
    if entry.decision in ("rejected", "waiting"):
        return True
    return bool(approved and approved.currency == paid.currency and paid.amount > approved.amount)
