"""The rows that add up to one of the overview's amounts."""

from typing import Literal, NamedTuple

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import AuditedCase
from twice_audit.model.base import Money, summed
from twice_audit.model.findings import Certainty, Finding, amounts
from twice_audit.model.wording import as_datetime, counted, listed, money
from twice_dashboard.app.address import PAGE_SIZE, choice, one_of, paged, search_box, tabs
from twice_dashboard.app.components import empty, heading, table, thread_links
from twice_dashboard.app.downloads import download_buttons
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.app.view import View
from twice_report.findings import FindingView, finding_view, status_name
from twice_report.formats import cause_label, rule_title, when
from twice_report.workbook import Sheet


class Figure(NamedTuple):
    title: str
    sort: Literal["excess", "owed"]
    certainty: Certainty
    meaning: str

    def of(self, told: FindingView) -> tuple[Money, ...]:
        return amounts(getattr(told.finding, self.sort), self.certainty)


class Row(NamedTuple):
    told: FindingView
    amount: Money


FIGURES = {
    "overpaid": Figure(
        "Overpaid", "excess", "confirmed", "Money that the evidence shows was paid too much."
    ),
    "perhaps-overpaid": Figure(
        "Perhaps overpaid",
        "excess",
        "possible",
        "Money that may have been paid too much, in addition.",
    ),
    "owed": Figure(
        "Owed to customers", "owed", "confirmed", "Refunds that were due and never paid."
    ),
    "perhaps-owed": Figure(
        "Perhaps owed", "owed", "possible", "Refunds that may never have been paid, in addition."
    ),
}
_HEADERS = ("For", "Amount", "What happened", "Date", "Review")
_COLUMNS = (
    *("finding", "date (UTC)", "customer", "order", "charge", "provider ids", "threads"),
    *("rule", "cause", "what happened", "amount", "currency"),
)


def show(view: View) -> None:
    name = one_of("view", FIGURES)
    figure = FIGURES[name]
    heading(figure.title, figure.meaning)
    put(tabs("amounts", {name: each.title for name, each in FIGURES.items()}, name))
    wide, narrow, buttons = st.columns((5, 2, 5), vertical_alignment="bottom")
    with wide:
        text = search_box("q", "Search", "Order, charge or customer")
    with narrow:
        parts = getattr(view.reviews.corrected(view.index.totals()), figure.sort)
        currency = choice("currency", "Currency", (part.currency for part in parts))
    rule, node, cause = map(st.query_params.get, ("rule", "node", "cause"))

    def search(index: AuditedCase) -> list[Row]:
        # A reviewer may have given an amount to a finding that had none.
        corrected = index.reviews.corrected_findings
        sort = figure.sort if all(getattr(each, figure.sort) for each in corrected) else None
        found = index.search_findings(
            text=text, rule=rule, node=node, cause=cause, amount=sort, order="oldest"
        )
        views = (finding_view(finding, index.reviews) for finding in found.rows())
        parts = ((told, part) for told in views for part in figure.of(told))
        return [Row(told, part) for told, part in parts if currency in (None, part.currency)]

    with buttons:
        download_buttons(
            view, name, lambda index: Sheet(figure.title, _COLUMNS, map(_cells, search(index)))
        )
    everything = tag("a", "Clear the filters", href=view.links.to("amounts", view=name))
    clear = everything if text or currency or rule else None
    if not (rows := search(view.index)):
        put(empty("No finding adds to this amount", clear))
        return
    total = listed(map(money, summed(row.amount for row in rows)))
    only = joined(" · ", (rule and rule_title(rule), node, cause and cause_label(cause)))
    shown, pager = paged("amounts", rows, PAGE_SIZE)
    count = tag("span.count", f"in {counted(len(rows), 'row')}", only and (" of: ", only))
    put(
        tag("div.pager", tag("span.figure.total", total), count, clear),
        table(_HEADERS, (_row(view, row) for row in shown), ("Amount",)),
        pager,
    )


def _row(view: View, row: Row) -> tuple[Content, ...]:
    told, finding = row.told, row.told.finding
    cause = cause_label(finding.cause) if finding.cause else None
    where = (rule_title(finding.rule), cause, thread_links(finding.threads, view.links))
    review = status_name(told.status).capitalize() if told.standing else "Review"
    return (
        _paid_for(view, finding),
        tag("span.toned", money(row.amount)),
        tag("div.words", prose(finding.what), tag("div.quiet", joined(" · ", where))),
        tag("span.quiet.nowrap", when(finding.date)),
        tag("a.nowrap", review, href=view.links.review(finding.id)),
    )


def _paid_for(view: View, finding: Finding) -> Markup:
    about, label = finding.about, joined(" · ", (finding.kind, finding.subject))
    names = filter(None, (about.order, about.charge, about.customer))
    rest = (tag("div.quiet", name) for name in dict.fromkeys(names) if name != finding.subject)
    address = view.links.to("effects", q=finding.subject, open=finding.effect)
    return tag(
        "div.id.about", tag("a.strong", label, href=address) if finding.effect else label, rest
    )


def _cells(row: Row) -> tuple[object, ...]:
    finding, part = row.told.finding, row.amount
    about = finding.about
    return (
        finding.id,
        as_datetime(finding.date) if finding.date else None,
        *(about.customer, about.order, about.charge, ", ".join(about.provider_ids)),
        ", ".join(finding.threads),
        *(finding.rule, finding.cause, finding.what, part.amount, part.currency),
    )
