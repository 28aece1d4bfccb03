"""Reviews, in the words that terminals, pages and reports share. They hold users' text."""

from collections.abc import Mapping
from datetime import datetime

from twice_audit.model.base import Money
from twice_audit.model.reviews import Review, SignOff, Standing
from twice_audit.model.wording import as_time, in_words, moment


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


def standing_words(standing: Standing) -> str:
    words = review_words(standing.review, standing.recovered, standing.sign_off)
    if standing.changes:
        return f"Reopened by new evidence: {'; '.join(standing.changes)}. Before that: {words}"
    if standing.status == "benign" and not standing.is_excused:
        return f"{words} A critical finding counts until it is."
    return words
