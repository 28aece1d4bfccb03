"""Finding a thread."""

import streamlit as st

from twice_audit.cases import Listing
from twice_audit.model.findings import VERDICTS
from twice_audit.model.report import ThreadOrder, ThreadSummary
from twice_audit.model.wording import counted
from twice_dashboard.app.address import choice, order_choice, search_box, show_page
from twice_dashboard.app.cards import also_found
from twice_dashboard.app.components import badge, heading, table
from twice_dashboard.app.markup import Content, put, tag
from twice_dashboard.app.view import View
from twice_report.formats import cause_label, grade_name, rule_title, when

_ORDERS: dict[ThreadOrder, str] = {
    "worst": "Worst first",
    "newest": "Last active first",
    "oldest": "First begun first",
    "reruns": "Most re-runs first",
    "name": "By name",
}
_STATES = {"interrupted": "Waiting", "open": "Unfinished", "closed": "Left early"}
_WIDTHS = (5, 3.4, 5, 5.4)
_NUMBERS = ("Effects", "Re-runs", "Gaps")
_HEADERS = ("Thread", "Verdict", "Worst finding", "State", *_NUMBERS, "Last active")


def show(view: View) -> None:
    heading("Threads", "Each is one job or conversation, from its first step to its last.")
    show_page(
        "threads",
        _filtered(view),
        "thread",
        lambda threads: table(_HEADERS, (_row(view, thread) for thread in threads), _NUMBERS),
    )


def _filtered(view: View) -> Listing[ThreadSummary]:
    summary = view.index.summary()
    with st.container(gap="xsmall"):
        columns = iter((*st.columns(_WIDTHS), *st.columns(_WIDTHS)))
    with next(columns):
        text = search_box("q", "Search", "Order, charge, customer, thread or key")
    with next(columns):
        verdict = choice("verdict", "Verdict", VERDICTS, grade_name)
    with next(columns):
        rule = choice("rule", "Rule", (group.rule for group in summary.groups), rule_title)
    with next(columns):
        order = order_choice(_ORDERS)
    with next(columns):
        node = choice("node", "With a finding in node", (group.node for group in summary.groups))
    with next(columns):
        cause = choice("cause", "Cause of re-run", (r.cause for r in summary.reruns), cause_label)
    with next(columns):
        version = choice("version", "Code version", summary.versions)
    put(also_found(view, text, "threads"))
    return view.index.search_threads(
        text=text,
        verdict=verdict,
        rule=rule,
        node=node,
        cause=cause,
        version=version,
        order=order,
    )


def _row(view: View, thread: ThreadSummary) -> tuple[Content, ...]:
    rules = view.index.rules_of(thread.thread)
    others = sum(rules.values()) - 1
    worst = (
        rule_title(next(iter(rules))) if rules else tag("span.quiet", "None"),
        tag("span.quiet.nowrap", f" +{others:,}", title=counted(others, "other finding"))
        if others > 0
        else None,
    )
    reruns = thread.reruns
    # So that the rows add up to the overview's count for that cause.
    if cause := st.query_params.get("cause"):
        reruns = view.index.reruns_of(thread.thread, cause, st.query_params.get("node"))
    counts = (thread.effects, reruns, thread.gaps)
    return (
        tag("a.strong.id.about", thread.thread, href=view.links.thread(thread.thread)),
        badge(thread.verdict),
        worst,
        tag("span.nowrap", _STATES.get(thread.state, thread.state.capitalize())),
        *(count or tag("span.quiet", 0) for count in counts),
        tag("span.quiet.nowrap", when(thread.last)),
    )
