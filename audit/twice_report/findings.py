"""Findings, their groups and their reviews, for every renderer. The words hold users' text."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from twice_audit.cases import Reviews
from twice_audit.model.base import Money, summed
from twice_audit.model.findings import Finding
from twice_audit.model.reviews import Review, SignOff, Standing
from twice_audit.model.summary import FindingGroup
from twice_audit.model.wording import as_time, in_words, moment
from twice_report.formats import cause_label, rule_title


class FindingView(NamedTuple):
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
            return f"Reopened by new evidence: {'; '.join(standing.changes)}. Before that: {words}"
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
    return FindingView(finding, reviews.of(finding))


def advised_once(views: Iterable[FindingView]) -> Iterator[FindingView]:
    """A finding loses its advice if an earlier one of its group gave the same."""
    given = set()
    for view in views:
        finding = view.finding
        advice = finding.group, finding.fix.replace(f":{finding.subject}`", "`")
        yield view._replace(finding=replace(finding, fix="")) if advice in given else view
        given.add(advice)


def group_views(groups: Iterable[FindingGroup], reviews: Reviews) -> Iterator[GroupView]:
    progress = reviews.by_group()
    for group in groups:
        counts = progress[group.id]
        still_open = group.count - counts.total() + counts["reopened"]
        cause = cause_label(group.cause or "")
        yield GroupView(group, rule_title(group.rule), cause, still_open, counts_words(counts))


def review_view(review: Review, reviews: Reviews) -> ReviewView:
    upheld, signed = reviews.upheld(review), reviews.sign_offs.get(review.id)
    claimed = summed(each for covered in review.covers for each in covered.recovered)
    return ReviewView(review, signed, upheld, claimed)


def upheld_words(view: ReviewView, reviews: Reviews) -> str:
    """The review, with only the money of the findings for which it still stands."""
    back = reviews.recovered({finding.id for finding in view.upheld})
    return review_words(view.review, back, view.signed)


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
    sign_off = f"Signed off by {signed.by} on {stated(signed.at)}." if signed else "Not signed off."
    return (
        f"Marked {status_name(review.status)}{amount} by {review.by} on {stated(review.at)}: "
        f"“{review.why}” {sign_off}"
    )
