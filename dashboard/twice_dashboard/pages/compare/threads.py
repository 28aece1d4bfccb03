"""Two threads: what differs, then each step beside its counterpart."""

from collections.abc import Sequence
from itertools import groupby

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import compare_threads
from twice_audit.model.comparisons import Pair, Side, Step, ThreadComparison
from twice_dashboard.app.address import here, paged
from twice_dashboard.app.components import badge, empty, notice, section, table
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.app.view import Links
from twice_report.comparisons import requests_of, runs_of
from twice_report.story import grounds

_STEPS_A_PAGE = 50


def show(left: Side, right: Side, links: tuple[Links, Links]) -> None:
    comparison = compare_threads(left, right)
    put(
        tag("div.sides", map(_card, (left, right), links)),
        (notice("inconclusive", "Not seen", limit) for limit in comparison.limits),
    )
    section("What differs")
    put(_differences(comparison))
    pairs = comparison.pairs
    different = [pair for pair in pairs if pair.is_different]
    only = st.query_params.get("steps") == "different"
    switch = here("compare", steps=None if only else "different", page=None)
    link = tag("a.in-place", "Show all" if only else "Show only those", href=switch)
    count = f"{len(different):,} of {len(pairs):,} differ. "
    section("Step by step", count, link if 0 < len(different) < len(pairs) else None)
    shown, steps = paged("compare", different if only else pairs, _STEPS_A_PAGE)
    if shown:
        put(tag("div.aligned", _steps(shown, links, left, right)), steps)


def _card(side: Side, links: Links) -> Markup:
    summary = side.report.summary
    version = ("version ", tag("code", summary.version)) if summary.version else None
    name = tag("a.strong", summary.thread, href=links.thread(summary.thread))
    return tag(
        "section.card",
        tag("header", tag("h3", name, links.case and f" in {links.case}"), badge(summary.verdict)),
        tag("p.quiet", joined(" · ", (grounds(side.report).capitalize(), version))),
    )


def _differences(comparison: ThreadComparison) -> Markup:
    if not comparison.differences:
        return empty("Nothing that was compared", "Steps, re-runs, effects, keys and checkpoints.")
    topics = groupby(comparison.differences, key=lambda difference: difference.topic)
    rows = (
        (tag("dt", topic), tag("dd", [tag("p", prose(each.text)) for each in found]))
        for topic, found in topics
    )
    return tag("dl.card.differences", rows)


def _steps(pairs: Sequence[Pair], links: tuple[Links, Links], left: Side, right: Side) -> Markup:
    def cell(step: Step | None, side: Side, within: Links) -> Content:
        if not step:
            return tag("span.quiet", "—", aria_label="no such step")
        last = step.work.executions[-1]
        address = within.to("thread", id=side.report.run.thread, at=last.id)
        runs = tag("a.plain", "↻ " * bool(last.cause), runs_of(step), href=address)
        return runs, [tag("div.quiet", prose(line)) for line in requests_of(step)]

    def row(pair: Pair) -> tuple[Content, ...]:
        change = "+ Added" if not pair.left else "\u2212 Dropped" if not pair.right else "≠ Differs"
        holders = tag("span.quiet", (f"{holder} > " for holder in pair.work.within))
        return (
            tag("span.badge.note", change) if pair.is_different else tag("span.quiet", "Same"),
            (holders, tag("strong", pair.work.node)),
            cell(pair.left, left, links[0]),
            cell(pair.right, right, links[1]),
        )

    return table(("Change", "Node", left.name, right.name), map(row, pairs))
