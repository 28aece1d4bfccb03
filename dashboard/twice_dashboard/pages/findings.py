"""Every finding: the rows behind the overview's problems and its chart."""

import streamlit as st

from twice_audit.model.findings import SEVERITIES
from twice_audit.model.report import FindingOrder
from twice_audit.model.wording import as_time
from twice_dashboard.app.address import choice, here, moment_in, order_choice, search_box, show_page
from twice_dashboard.app.cards import also_found, finding_cards
from twice_dashboard.app.components import empty, heading
from twice_dashboard.app.markup import put, tag
from twice_dashboard.app.view import View
from twice_report.formats import cause_label, grade_name, period, rule_title

_ORDERS: dict[FindingOrder, str] = {
    "worst": "Worst first",
    "oldest": "Oldest first",
    "newest": "Newest first",
}


def show(view: View) -> None:
    groups = view.index.summary().groups
    heading("Findings", "What happened, why, and how to fix it.")
    columns = iter(st.columns((3.6, 3.4, 2, 2.5, 2.5, 2.2)))
    with next(columns):
        text = search_box("q", "Search", "Order, charge or customer")
    with next(columns):
        rule = choice("rule", "Rule", (group.rule for group in groups), rule_title)
    with next(columns):
        severity = choice("severity", "Severity", SEVERITIES, grade_name)
    with next(columns):
        node = choice("node", "Node", (group.node for group in groups))
    with next(columns):
        cause = choice("cause", "Cause", (group.cause for group in groups), cause_label)
    with next(columns):
        order = order_choice(_ORDERS)
    since, before = (as_time(at) if at else None for at in map(moment_in, ("since", "before")))
    if since or before:
        always = tag("a", "Any time", href=here("findings", since=None, before=None, page=None))
        put(tag("p", f"Only {period(since, before)}. ", always))
    put(also_found(view, text, "findings"))
    found = view.index.search_findings(
        text=text,
        rule=rule,
        severity=severity,
        node=node,
        cause=cause,
        since=since,
        before=before,
        order=order,
    )
    scope = "period" if view.period else "case"
    evidence = tag("a", "See what was read", href=view.links.to("evidence"))
    show_page(
        "findings",
        found,
        "finding",
        lambda findings: finding_cards(findings, view),
        None if groups else empty(f"Nothing was found in this {scope}", evidence),
    )
