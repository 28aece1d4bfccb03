"""Findings, their groups and their reviews, for every renderer. The words hold users' text."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from twice_audit.cases import Reviews
from twice_audit.model.base import Money, summed
from twice_audit.model.findings import Finding
from twice_audit.model.reviews import Closing, Review, SignOff, Standing
from twice_audit.model.summary import FindingGroup
from twice_audit.model.wording import as_time, in_words, listed, moment
from twice_report.formats import cause_label, rule_title
from twice_report.text import flowed


class FindingView(NamedTuple):
    # With its amount as corrected, so that these add up to the headline.
    finding: Finding
    standing: Standing | None

    @property
    def title(self) -> str:
        return rule_title(self.finding.rule)

    @property
    def status(self) -> str:
        return self.standing.status if self.standing else "open"

    @property
    def signer(self) -> str | None:
        """A sign-off lapses when new evidence reopens the finding."""
        standing = self.standing
        return (
            standing.sign_off.by
            if standing and standing.sign_off and not standing.changes
            else None
        )

    @property
    def awaits_sign_off(self) -> bool:
        return self.status not in ("open", "reopened") and not self.signer

    @property
    def review(self) -> str:
        """Empty if it has none."""
        if not (standing := self.standing):
            return ""
        words = review_words(standing.review, standing.recovered, standing.sign_off)
        if standing.changes:
            changed = "; ".join(standing.changes)
            return (
                f"Reopened by new evidence: {changed}. The earlier review no longer stands. {words}"
            )
        if (correction := standing.correction) and correction.review.id != standing.review.id:
            made = correction.review
            words = (
                f"Amount corrected to {in_words(correction.amounts)} by {made.by}: "
                f"“{flowed(made.why)}” {words}"
            )
        if standing.status == "benign" and not standing.is_excused:
            return f"{words} A critical finding counts until it is."
        return words


class GroupView(NamedTuple):
    group: FindingGroup
    title: str
    cause: str
    still_open: int
    reviewed: str


class ReviewView(NamedTuple):
    review: Review
    signed: SignOff | None
    # The findings for which it still stands.
    upheld: list[Finding]
    # All that it said had come back.
    recovered: tuple[Money, ...]


def finding_view(finding: Finding, reviews: Reviews) -> FindingView:
    return FindingView(reviews.as_corrected(finding), reviews.of(finding))


def advised_once(views: Iterable[FindingView]) -> Iterator[FindingView]:
    """A finding loses its advice if an earlier one gave the same."""
    given = set()
    for view in views:
        finding = view.finding
        advice = finding.fix.replace(f":{finding.subject}`", "`")
        yield view._replace(finding=replace(finding, fix="")) if advice in given else view
        given.add(advice)


def group_views(groups: Iterable[FindingGroup], reviews: Reviews) -> Iterator[GroupView]:
    progress = reviews.by_group()
    for group in groups:
        counts = progress[group.id]
        still_open = group.count - counts.total() + counts["reopened"]
        cause = cause_label(group.cause or "")
        yield GroupView(
            reviews.corrected_group(group),
            rule_title(group.rule),
            cause,
            still_open,
            counts_words(counts),
        )


def review_view(review: Review, reviews: Reviews) -> ReviewView:
    upheld, signed = reviews.upheld(review), reviews.sign_offs.get(review.id)
    claimed = summed(each for covered in review.covers for each in covered.recovered)
    return ReviewView(review, signed, upheld, claimed)


def upheld_words(view: ReviewView, reviews: Reviews) -> str:
    """The review, with only the money of the findings for which it still stands."""
    effects = {finding.id: finding.effect or finding.id for finding in view.upheld}
    covers = (covered for covered in view.review.covers if covered.finding in effects)
    once_each = {(effects[c.finding], amount) for c in covers for amount in c.recovered}
    return review_words(view.review, summed(amount for _, amount in once_each), view.signed)


def status_name(status: str) -> str:
    return status.replace("-", " ")


def counts_words(counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{count:,} {status_name(status)}" for status, count in counts.items() if count
    )


def stated(at: datetime) -> str:
    return moment(as_time(at))


def review_words(review: Review, recovered: tuple[Money, ...], signed: SignOff | None) -> str:
    amount = in_words(recovered) + " was recovered" * (review.status != "recovered")
    amount = f" ({amount})" if recovered else ""
    did = f"Marked {status_name(review.status)}{amount}"
    if corrected := corrected_words(review.covers[0].corrected):
        did = f"Amount corrected to {corrected}"
    sign_off = f"Signed off by {signed.by} on {stated(signed.at)}." if signed else "Not signed off."
    return f"{did} by {review.by} on {stated(review.at)}: “{flowed(review.why)}” {sign_off}"


def corrected_words(amounts: tuple[Money, ...] | None) -> str | None:
    """Completes "corrected to ...", for a review that is a correction."""
    return None if amounts is None else in_words(amounts) or "what was found"


def decision_name(review: Review) -> str:
    corrected = corrected_words(review.covers[0].corrected)
    return f"corrected to {corrected}" if corrected else status_name(review.status)


def closing_words(closing: Closing | None) -> str:
    if not closing:
        return "The case is not signed off."
    signed = closing.sign_off
    of = f" for {signed.period}" if signed.period else ""
    words = f"{signed.by} signed the case off{of} on {stated(signed.at)}"
    if closing.changed:
        return f"{words}. That no longer covers it: its {listed(closing.changed)} have changed."
    return f"{words}, and nothing has changed since."
