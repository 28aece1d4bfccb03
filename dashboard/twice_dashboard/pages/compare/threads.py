"""Two threads: where they part, who wrote what differs, and each step beside its counterpart."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import streamlit as st
from markupsafe import Markup

from twice_audit.model.comparisons import (
    Amounts,
    Held,
    Pair,
    Side,
    Step,
    ThreadComparison,
)
from twice_audit.model.phrases import amount_sent
from twice_dashboard.app.address import here, paged
from twice_dashboard.app.cards import follow_link, trace_block
from twice_dashboard.app.components import (
    badge,
    empty,
    notice,
    section,
    table,
)
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.app.view import Links
from twice_report import comparisons as words
from twice_report.story import grounds

_STEPS_A_PAGE = 50


class Shown(NamedTuple):
    side: Side
    links: Links

    @property
    def thread(self) -> str:
        return self.side.report.run.thread


def show_threads(comparison: ThreadComparison, left: Shown, right: Shown) -> None:
    put(
        tag("div.sides", (_thread_card(*each) for each in (left, right))),
        (notice("inconclusive", "Not seen", prose(limit)) for limit in comparison.limits),
    )
    if parting := comparison.parting:
        section(
            "Where they part", prose(words.parting_words(parting, left.side.name, right.side.name))
        )
        put(tag("div.parting", _steps([parting], left, right)))
    if traced := [amounts for amounts in comparison.amounts if any(amounts.traces)]:
        section("Behind the amounts")
        put(_amounts(amounts, left, right) for amounts in traced)
    section("What differs")
    left_out = words.left_out(comparison)
    put(_differences(comparison), tag("p.quiet.left-out", prose(left_out)) if left_out else None)
    pairs = comparison.pairs
    different = [pair for pair in pairs if pair.is_different]
    only = st.query_params.get("steps") == "different"
    switch = here("compare", steps=None if only else "different", page=None)
    link = tag("a.in-place", "Show all" if only else "Show only those", href=switch)
    count = f"{len(different):,} of {len(pairs):,} differ. "
    section("Step by step", count, link if 0 < len(different) < len(pairs) else None)
    shown, steps = paged("compare", different if only else pairs, _STEPS_A_PAGE)
    if shown:
        put(tag("div.aligned", _steps(shown, left, right)), steps)


def _thread_card(side: Side, links: Links) -> Markup:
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
        return empty("Nothing that was compared", words.NOTHING_DIFFERS)
    topics = groupby(comparison.differences, key=lambda difference: difference.topic)
    rows = (
        (tag("dt", topic), tag("dd", [tag("p", prose(each.text)) for each in found]))
        for topic, found in topics
    )
    return tag("dl.card.differences", rows)


def _amounts(amounts: Amounts, *both: Shown) -> Markup:
    cards = (
        tag(
            "section.card",
            tag("p.quiet", f"{shown.side.name} · {trace.path if trace else amounts.kind}"),
            tag("h3", amount_sent(request)),
            trace_block(trace, shown.links, shown.thread)
            if trace
            else tag("p.quiet", "The state that its node was given is not on record."),
        )
        for shown, request, trace in zip(both, amounts.requests, amounts.traces, strict=True)
    )
    return tag("div.sides.amounts", cards)


def _steps(pairs: Sequence[Pair], left: Shown, right: Shown) -> Markup:
    def rows(pair: Pair) -> Iterator[tuple[Content, ...]]:
        ours, theirs = pair.sides
        change = "+ Added" if not ours else "\u2212 Dropped" if not theirs else "≠ Differs"
        holders = () if pair.outside else pair.work.within
        unlisted = words.unlisted(pair)
        yield (
            tag("span.badge.note", change) if pair.is_different else tag("span.quiet", "Same"),
            (
                tag("span.quiet", (f"{holder} > " for holder in holders)),
                tag("strong", words.label(pair) if pair.outside else pair.work.node),
                tag("div.quiet", unlisted) if unlisted else None,
            ),
            _step(pair.left, ours, left),
            _step(pair.right, theirs, right),
        )
        for each in pair.values:
            yield None, tag("code", each.path), _value(each.left, left), _value(each.right, right)

    headers = ("Change", "Node", left.side.name, right.side.name)
    return table(headers, (row for pair in pairs for row in rows(pair)))


def _step(step: Step | None, is_there: bool, shown: Shown) -> Content:
    if not step:
        return None if is_there else tag("span.quiet", "—", aria_label="no such step")
    last = step.work.executions[-1]
    address = shown.links.to("thread", id=shown.thread, at=last.id)
    runs = tag("a.plain", "↻ " * bool(last.cause), words.runs_of(step), href=address)
    return runs, [tag("div.quiet", prose(line)) for line in words.requests_of(step)]


def _value(held: Held | None, shown: Shown) -> Content:
    if not held:
        return tag("span.quiet", "(none)")
    text, writer = tag("span.value", held.text), words.written_by(held)
    return (
        follow_link(shown.links, shown.thread, held.spot, text) if held.spot else text,
        tag("div.quiet", prose(writer)) if writer else None,
    )
