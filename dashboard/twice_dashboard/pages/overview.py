"""What went wrong in a case, what it cost, and since when."""

from collections.abc import Sequence
from functools import partial

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import rules_with
from twice_audit.model.summary import FindingGroup, Reruns, Summary
from twice_audit.model.wording import as_datetime, counted
from twice_dashboard.app.address import go_to
from twice_dashboard.app.components import (
    badge,
    empty,
    excess_text,
    notice,
    rule_title,
    section,
    table,
)
from twice_dashboard.app.markup import Content, joined, put, tag
from twice_dashboard.app.review_parts import review_totals
from twice_dashboard.app.theme import chart
from twice_dashboard.app.view import Links, View
from twice_dashboard.pages.overview_chart import findings_over_time
from twice_dashboard.pages.overview_figures import case_cards, key_figures
from twice_dashboard.pages.overview_worst import worst_threads
from twice_report.formats import cause_label, period, when

_MOST_GROUPS = 15
_MOST_RERUNS = 7


def show(view: View) -> None:
    totals, summary, links = view.index.totals(), view.index.summary(), view.links
    scope = (
        tag("a", counted(totals.threads, "thread"), href=links.to("threads")),
        tag("a", counted(totals.effects, "effect"), href=links.to("effects")),
        period(summary.first, summary.last),
    )
    put(
        case_cards(view) if len(view.cases) > 1 else None,
        tag("div.title", tag("h1", view.case.name), tag("p.lead", joined(" · ", scope))),
        _history_alone(links) if totals.checkpoints and not totals.spans else None,
        key_figures(totals, summary, links),
        review_totals(view),
        worst_threads(view),
    )
    if not summary.groups:
        seen = counted(totals.effects, "effect")
        evidence = tag("a", "See what was read", href=links.to("evidence"))
        put(empty("Nothing was found", f"It rests on {seen}. ", evidence))
        return
    if summary.groups[0].severity == "info":
        section("Worth knowing", "No warning, and nothing critical. By rule, node and cause.")
    else:
        section("Problems", "Findings with the same rule, node and cause are one problem.")
    put(_problems(summary.groups, links))
    left, right = st.columns((3, 2), gap="medium")
    with left:
        _over_time(summary, links)
    with right:
        section("Re-runs", "Work that was started again, by node and cause.")
        put(_reruns(summary.reruns, links))


def _history_alone(links: Links) -> Markup:
    return notice(
        "inconclusive",
        "Checkpoints alone",
        "They show state, approvals and some re-runs. They cannot show retries, killed "
        "processes, or any request that was sent. ",
        tag("a", "Browse the threads", href=links.to("threads")),
        ", or ",
        tag("a", "add evidence", href=links.to("evidence")),
        ".",
    )


def _problems(groups: Sequence[FindingGroup], links: Links) -> Content:
    has_money = any(group.excess for group in groups)

    def row(group: FindingGroup) -> tuple[Content, ...]:
        node, cause = group.node or "", group.cause or ""
        rows = partial(links.to, "findings", rule=group.rule, node=node, cause=cause)
        where = (node and ("in ", tag("code", node)), cause_label(cause))
        overpaid = tag("a", excess_text(group.excess), href=rows()) if group.excess else None
        return (
            badge(group.severity),
            (
                tag("a.strong", rule_title(group.rule), href=rows()),
                tag("div.quiet", joined(", ", where)),
            ),
            tag("a", group.count, href=rows()),
            *[overpaid] * has_money,
            tag("a.quiet.nowrap", when(group.first), href=rows(sort="oldest")),
            tag("a.quiet.nowrap", when(group.last), href=rows(sort="newest")),
        )

    headers = ("Severity", "What and where", "Findings", *["Overpaid"] * has_money, "First", "Last")
    shown = table(headers, map(row, groups[:_MOST_GROUPS]), numbers=("Findings", "Overpaid"))
    return shown, _more(len(groups) - _MOST_GROUPS, links.to("findings"))


def _over_time(summary: Summary, links: Links) -> None:
    section("Findings over time", "Select a bar to see its findings.")
    if not summary.over_time:
        put(empty("No finding has a time", tag("a", "See the findings", href=links.to("findings"))))
        return
    with st.container(key="over-time"):
        clicked = chart(findings_over_time(summary), key="findings-over-time")
    if clicked is not None and clicked < len(summary.over_time):
        interval = summary.over_time[clicked]
        since, before = (as_datetime(time).isoformat() for time in (interval.start, interval.end))
        go_to("findings", severity=interval.severity, since=since, before=before, case=links.case)


def _reruns(reruns: Sequence[Reruns], links: Links) -> Content:
    def bar(each: Reruns) -> Markup:
        return tag(
            "a.rerun",
            tag("span", tag("code", each.node), " ", cause_label(each.cause)),
            tag("b", each.count),
            tag("span.length", style=f"width: {each.count / reruns[0].count:.1%}"),
            href=links.to("threads", node=each.node, cause=each.cause),
        )

    if not reruns:
        return empty("No step ran twice", "Only spans show retries and killed processes.")
    more = _more(len(reruns) - _MOST_RERUNS, links.to("findings", rule=rules_with("reruns")[0]))
    return tag("div.card.reruns", map(bar, reruns[:_MOST_RERUNS]), more)


def _more(count: int, address: str) -> Markup | None:
    return tag("p.more", tag("a", f"and {count:,} more", href=address)) if count > 0 else None
