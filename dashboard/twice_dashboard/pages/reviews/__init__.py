"""Reviewing: all groups, or the one group, finding or review that `id` names."""

from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from twice_audit.model.base import summed
from twice_audit.model.findings import Finding
from twice_audit.model.reviews import Review
from twice_audit.model.summary import FindingGroup
from twice_audit.model.wording import counted, in_words
from twice_dashboard.app.address import PAGE_SIZE, show_page
from twice_dashboard.app.components import badge, empty, heading, rule_title, section, table
from twice_dashboard.app.markup import Content, joined, put, tag
from twice_dashboard.app.review_parts import review_totals, reviewed_card
from twice_dashboard.app.view import View
from twice_dashboard.pages.reviews.forms import review_form, show_outcome, sign_off_form
from twice_report.formats import cause_label
from twice_report.review_words import counts_words, review_words, stated, status_name

_MOST_ROWS = 200


def show(view: View) -> None:
    id = st.query_params.get("id")
    if id is None:
        _show_all(view)
    elif group := view.index.group_named(id):
        _show_group(view, group)
    elif review := view.reviews.named(id):
        _show_review(view, review)
    elif (finding := view.index.finding(id)) or view.reviews.history(id):
        _show_finding(view, id, finding)
    else:
        back = tag("a", "See all groups", href=view.links.to("reviews"))
        put(empty("No finding, group or review has that id", back))


def _show_all(view: View) -> None:
    reviews, groups = view.reviews, view.index.summary().groups
    heading("Reviews", "What people decided about the findings. A second person signs each off.")
    put(review_totals(view))
    if waiting := reviews.awaiting_sign_off():
        section("Waiting for a sign-off")
        put(_log(view, [review for review, _ in waiting]))
    section("Groups", "Findings with the same rule, node and cause can be reviewed at once.")
    progress = reviews.by_group()

    def row(group: FindingGroup) -> tuple[Content, ...]:
        counts = progress[group.id]
        title = tag("a.strong", rule_title(group.rule), href=view.links.review(group.id))
        still_open = group.count - counts.total() + counts["reopened"]
        name = (title, tag("div.quiet", _where(group)))
        return badge(group.severity), name, group.count, still_open, counts_words(counts)

    headers = ("Severity", "What and where", "Findings", "Open", "Reviewed")
    rows = table(headers, map(row, groups), numbers=("Findings", "Open"))
    put(rows if groups else empty("Nothing was found", "So there is nothing to review."))
    if reviews.all:
        section("History", "Newest first. A review is never changed or removed.")
        put(_log(view, reviews.all[::-1]))


def _show_group(view: View, group: FindingGroup) -> None:
    found = view.index.members(group)
    heading(rule_title(group.rule), joined(" · ", (counted(group.count, "finding"), _where(group))))
    show_outcome()
    review_form(view, group.id, list(view.index.matters(found.rows())))
    show_page("reviews", found, "finding", lambda some: _cards(view, some))


def _show_finding(view: View, id: str, finding: Finding | None) -> None:
    heading(rule_title(finding.rule) if finding else "The evidence no longer gives this finding")
    show_outcome()
    if finding:
        put(reviewed_card(finding, view))
        review_form(view, id, list(view.index.matters([finding])))
    if history := view.reviews.history(id):
        section("History", "Newest first.")
        put(_log(view, [review for review, _ in reversed(history)]))


def _show_review(view: View, review: Review) -> None:
    upheld, signed = view.reviews.upheld(review), view.reviews.sign_offs.get(review.id)
    recovered = view.reviews.recovered({finding.id for finding in upheld})
    stands = f"It stands for {len(upheld):,} of its {counted(len(review.covers), 'finding')}."
    heading(f"Review {review.id}", stands)
    show_outcome()
    put(tag("p.card", review_words(review, recovered, signed)))
    if upheld and not signed:
        sign_off_form(view, review)
    rest = len(upheld[PAGE_SIZE:])
    put(_cards(view, upheld[:PAGE_SIZE]), tag("p.more", f"and {rest:,} more") if rest else None)


def _cards(view: View, findings: Sequence[Finding]) -> list[Markup]:
    return [reviewed_card(finding, view) for finding in findings]


def _log(view: View, reviews: Sequence[Review]) -> Content:
    def row(review: Review) -> tuple[Content, ...]:
        signed = view.reviews.sign_offs.get(review.id)
        amount = in_words(summed(each for c in review.covers for each in c.recovered))
        link = view.links.review(review.id)
        can_sign = not view.case.case.pack and view.reviews.upheld(review)
        unsigned = tag("a.nowrap", "Sign off", href=link) if can_sign else tag("span.quiet", "no")
        return (
            tag("a.nowrap", stated(review.at), href=link),
            tag("span.id", review.by),
            (tag("span.nowrap", status_name(review.status)), tag("div.quiet.nowrap", amount)),
            len(review.covers),
            review.why,
            tag("span.id", signed.by) if signed else unsigned,
        )

    headers = ("When", "Who", "Marked", "Findings", "Why", "Signed off by")
    rest = len(reviews[_MOST_ROWS:])
    more = tag("p.more", f"and {rest:,} more, which the workpaper has") if rest else None
    return table(headers, map(row, reviews[:_MOST_ROWS]), numbers=("Findings",)), more


def _where(group: FindingGroup) -> Markup:
    node = group.node and ("in ", tag("code", group.node))
    return joined(", ", (node, cause_label(group.cause or "")))
