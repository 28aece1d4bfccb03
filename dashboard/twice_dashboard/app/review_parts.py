"""What other pages show of reviews."""

from markupsafe import Markup

from twice_audit.model.findings import Finding
from twice_audit.model.wording import in_words
from twice_dashboard.app.components import finding_card
from twice_dashboard.app.markup import joined, tag
from twice_dashboard.app.view import View
from twice_report.review_words import counts_words, standing_words

_TONES = {"reopened": "warn", "confirmed": "bad", "written-off": "note"}


def reviewed_card(finding: Finding, view: View, *, with_threads: bool = True) -> Markup:
    """A finding's card, with its review and the way to make one."""
    standing, links = view.reviews.of(finding), view.links
    actions = [tag("a", "Review again" if standing else "Review", href=links.review(finding.id))]
    if standing and not (standing.sign_off or standing.changes):
        actions.insert(0, tag("a", "Sign off", href=links.review(standing.review.id)))
    tone = _TONES.get(standing.status, "good") if standing else "open"
    line = tag(
        f"p.review.{tone}",
        tag("span", standing_words(standing)) if standing else None,
        None if view.case.case.pack else tag("span.nowrap", joined(" · ", actions)),
    )
    return finding_card(finding, links if with_threads else None, line)


def review_totals(view: View) -> Markup | None:
    counts, recovered = view.reviews.counts(), view.reviews.recovered()
    parts = (
        tag("span.toned.good", f"Recovered {in_words(recovered)}") if recovered else None,
        tag("a", f"Reviewed: {counts_words(counts)}", href=view.links.to("reviews")),
    )
    return tag("p.reviewed", joined(" · ", parts)) if counts else None
