"""What went wrong in a case, what it cost, and since when."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import rules_with
from twice_audit.model.base import Money
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Finding, amounts
from twice_audit.model.periods import ALWAYS, Period
from twice_audit.model.report import Totals
from twice_audit.model.summary import FindingGroup, Reruns, Summary
from twice_audit.model.wording import as_datetime, counted, listed, money
from twice_dashboard.app.address import go_to
from twice_dashboard.app.cards import group_place, review_totals
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import badge, empty, notice, section, table
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.app.theme import GRADES, chart
from twice_dashboard.app.view import Links, View
from twice_dashboard.charts.over_time import findings_over_time
from twice_dashboard.pages.amounts import FIGURES
from twice_report.findings import GroupView, group_views
from twice_report.formats import cause_label, period, verdict_count, when
from twice_report.overview import AuditTestView, Headline, audit_test_views, headline, worst_threads

_MOST_GROUPS = 15
_MOST_RERUNS = 7


def show(view: View) -> None:
    totals, summary, links = view.index.totals(), view.index.summary(), view.links
    told = headline(totals, view.reviews)
    scope = (
        tag("a", counted(totals.threads, "thread"), href=links.to("threads")),
        tag("a", counted(totals.effects, "effect"), href=links.to("effects")),
        str(view.period) if view.period else period(summary.first, summary.last),
    )
    put(
        _case_cards(view) if len(view.cases) > 1 else None,
        tag(
            "div.title",
            tag("h1", view.case.name),
            tag("p.lead", joined(" · ", scope)),
            _search(links),
        ),
        _history_alone(view) if {s.type for s in view.index.sources()} == {"checkpoints"} else None,
        _key_figures(told, summary, links),
        *(tag("p.limits.quiet", prose(limit)) for limit in view.index.limits()),
        tag("p.toned.warn", note) if (note := _left_out(told)) else None,
        _kept(told.kept, links),
        review_totals(told, links),
        _outside(view),
        _worst(view),
        _tests(view),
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
    put(_problems(summary.groups, view))
    left, right = st.columns((3, 2), gap="medium")
    with left:
        _over_time(summary, links)
    with right:
        section("Re-runs", "Work that was started again, by node and cause.")
        put(_reruns(summary.reruns, links))


def _search(links: Links) -> Markup:
    words = "Order, charge or customer"
    box = tag("input", type="search", name="q", placeholder=words, aria_label=words)
    return tag("form.find", box, tag("button", "Find"), action=links.to("effects"), role="search")


def _outside(view: View) -> Markup | None:
    """So that a quiet period is not taken for a quiet case."""
    if not view.period or view.case.case.pack:
        return None
    with view.case.read(ALWAYS) as whole:
        more = whole.totals().severities["critical"] - view.index.totals().severities["critical"]
    always = tag("a", "See all dates", href=replace(view.links, period=ALWAYS).to(""))
    told = f"Outside this period the case has {counted(more, 'more critical finding')}. "
    return tag("p.more.quiet", told, always) if more else None


def _tests(view: View) -> Content:
    settle = None if view.case.case.pack else tag("a.nowrap", "Set-up", href=view.links.to("setup"))

    def row(told: AuditTestView) -> tuple[Content, ...]:
        test, address = told.test, view.links.to("findings", rule=told.test.rule)
        return (
            tag(
                "div.words",
                tag("strong", told.title),
                told.needs and tag("div.quiet", prose(told.needs), " ", settle),
            ),
            tag("span.nowrap" if test.ran else "span.nowrap.toned.warn", told.extent),
            tag("a", told.outcome, href=address) if test.findings else told.outcome,
        )

    if not (tests := audit_test_views(view.index.tests())):
        return None
    rows = table(("Test", "Extent", "Found"), map(row, tests), numbers=("Found",))
    lead = tag("p.lead", "Rows are counted over all dates.") if view.period else None
    return tag("section.tests", tag("h2", "Tests"), lead, rows)


def _history_alone(view: View) -> Markup:
    add = tag("a", "add the provider's export", href=view.links.to("setup"))
    return notice(
        "inconclusive",
        "Checkpoints alone",
        "They show state, approvals and some re-runs. They cannot show retries, killed "
        "processes, or what the provider really paid. ",
        tag("a", "Browse the threads", href=view.links.to("threads")),
        None if view.case.case.pack else (", or ", add),
        ".",
    )


def _problems(groups: Sequence[FindingGroup], view: View) -> Content:
    has_money, links = any(view.reviews.corrected_group(g).excess for g in groups), view.links

    def row(told: GroupView) -> tuple[Content, ...]:
        group = told.group
        which = {"rule": group.rule, "node": group.node or "", "cause": group.cause or ""}
        rows = partial(links.to, "findings", **which)
        overpaid = [
            tag(
                f"a.toned.amount.{tone}",
                f"{perhaps}{money(each)}",
                href=links.to("amounts", view=name, currency=each.currency, **which),
            )
            for name, tone, perhaps in (
                ("overpaid", "bad", ""),
                ("perhaps-overpaid", "warn", "perhaps "),
            )
            for each in amounts(group.excess, FIGURES[name].certainty)
        ]
        return (
            badge(group.severity),
            (
                tag("a.strong", told.title, href=rows()),
                tag("div.quiet", group_place(told)),
            ),
            tag("a", group.count, href=rows()),
            *[overpaid] * has_money,
            tag("a.quiet.nowrap", when(group.first), href=rows(sort="oldest")),
            tag("a.quiet.nowrap", when(group.last), href=rows(sort="newest")),
        )

    headers = ("Severity", "What and where", "Findings", *["Overpaid"] * has_money, "First", "Last")
    rows = map(row, group_views(groups[:_MOST_GROUPS], view.reviews))
    shown = table(headers, rows, numbers=("Findings", "Overpaid"))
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
        go_to("findings", severity=interval.severity, since=since, before=before, **links.kept)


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


def _case_cards(view: View) -> Markup:
    """The open cases, side by side."""

    def card(case: OpenCase) -> Markup:
        return tag(
            "a.card",
            _glance(case, view.period),
            href=view.links.of(case).to(""),
            aria_current="true" if case is view.case else None,
        )

    return tag("nav.case-cards", map(card, view.cases), aria_label="Open cases")


def _key_figures(told: Headline, summary: Summary, links: Links) -> Markup:
    unsafe_rule = rules_with("unsafe-threads")[0]
    sure, unsure, nothing = told.overpaid, told.perhaps, told.nothing.figure
    unsafe = summary.threads_by_rule.get(unsafe_rule, 0)
    parked = _count(unsafe, "thread", links.to("threads", rule=unsafe_rule))
    none_found = "None found" if told.totals.effects else nothing
    missing = _count(told.totals.gaps, "gap", links.to("evidence"))
    owed = [
        *_amounts(amounts(told.totals.owed, "confirmed"), "owed", links),
        *_amounts(amounts(told.totals.owed, "possible"), "perhaps-owed", links, "perhaps "),
    ]
    perhaps = _amounts(unsure, "perhaps-overpaid", links)
    return tag(
        "div.figures",
        _tile("bad", "Overpaid", _amounts(sure, "overpaid", links), nothing, "Confirmed"),
        _tile("warn", "Perhaps overpaid", perhaps, nothing, "Possible, in addition"),
        _tile("warn", "Owed to customers", owed, none_found, "Due, and never paid"),
        _tile("warn", "Unsafe to resume", parked, none_found, "Parked, and would send again"),
        _tile("note", "Missing evidence", missing, "None", "A gap may hide a duplicate"),
        tag("section.card", tag("h3", "Threads by verdict"), _verdicts(told.totals, links)),
    )


def _kept(words: str, links: Links) -> Markup | None:
    if not words:
        return None
    return tag(
        "p.reviewed",
        tag("span.toned.good", words),
        " · ",
        tag("a", "Claims", href=links.to("claims")),
    )


def _left_out(told: Headline) -> str:
    """Gaps have a tile of their own."""
    if not (told.totals.unpriced or told.totals.wrong_amounts):
        return told.unbounded
    return told.caveat if told.totals.excess else f"{told.nothing.sentence} {told.caveat}".strip()


def _tile(tone: str, label: str, figures: Sequence[Markup], none: str, note: str) -> Markup:
    shown: Content = figures or tag("span.figure.quiet", none)
    return tag(f"section.card.{tone}", tag("h3", label), shown, tag("p.quiet", note))


def _amounts(sums: Sequence[Money], figure: str, links: Links, before: str = "") -> list[Markup]:
    address = partial(links.to, "amounts", view=figure)
    return [
        tag("a.figure.toned", before, money(each), href=address(currency=each.currency))
        for each in sums
    ]


def _count(count: int, noun: str, address: str) -> list[Markup]:
    return [tag("a.figure.toned", counted(count, noun), href=address)] if count else []


def _verdicts(totals: Totals, links: Links) -> Markup:
    shares = (
        tag(f"span.{GRADES[verdict].tone}", style=f"flex: {count}")
        for verdict, count in totals.verdicts.items()
        if count
    )
    counts = (
        tag(
            f"a.plain.{GRADES[verdict].tone}" + ".zero" * (not count),
            tag("span.toned.shape", GRADES[verdict].shape, aria_hidden="true"),
            verdict_count(verdict, count),
            href=links.to("threads", verdict=verdict),
        )
        for verdict, count in totals.verdicts.items()
    )
    return tag("div.verdicts", tag("div.shares", shares), counts)


def _glance(case: OpenCase, period: Period) -> Content:
    name = tag("strong", case.name)
    if not case.revision:
        return tag("header", name), badge("inconclusive", "No audit yet")
    try:
        with case.read(period) as index:
            told = headline(index.totals(), case.reviews(index))
    except AuditError:
        return tag("header", name), badge("critical", "Cannot be read")
    badges = [
        badge(verdict, verdict_count(verdict, count)) for verdict, count in told.verdicts.items()
    ]
    if told.totals.gaps:
        badges.append(badge("inconclusive", counted(told.totals.gaps, "gap")))
    if case.failure:
        badges = [badge("critical", "Out of date")]
    return tag("header", name), _overpaid(told), tag("div.badges", badges)


def _overpaid(told: Headline) -> Markup:
    if told.overpaid:
        return tag("p.toned.bad", f"Overpaid {listed(map(money, told.overpaid))}")
    if told.perhaps:
        return tag("p.toned.warn", f"Perhaps overpaid {listed(map(money, told.perhaps))}")
    return tag("p.quiet", told.nothing.line)


def _worst(view: View) -> Content:
    cards = [_card(view, *each) for each in worst_threads(view.index).items()]
    return (tag("h2", "Worst threads"), tag("div.worst", cards)) if cards else None


def _card(view: View, thread: str, findings: Sequence[Finding]) -> Markup:
    return tag(
        f"article.card.finding.{GRADES[findings[0].severity].tone}",
        tag(
            "header",
            tag("a.thread", thread, href=view.links.thread(thread)),
            tag("span.elsewhere", _elsewhere(view, thread)),
        ),
        map(_told, findings),
    )


def _told(finding: Finding) -> Markup:
    words = tag("p", tag("strong", prose(finding.what)), " ", prose(finding.why))
    return tag("div.told", tag("span", badge(finding.severity)), words)


def _elsewhere(view: View, thread: str) -> Iterator[Markup]:
    """How a thread of the same id fared in the other open cases."""
    for case in view.cases:
        if case is view.case or case.failure:
            continue
        with suppress(AuditError), case.read(view.period) as index:
            for twin in index.search_threads(id=thread).rows():
                address = view.links.of(case).thread(thread)
                yield tag("a.plain", f"In {case.name} ", badge(twin.verdict), href=address)
                both = view.links.to("compare", id=thread, other_case=case.name)
                yield tag("a", "Compare", href=both)
