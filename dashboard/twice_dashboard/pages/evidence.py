"""What the audit rests on, what it lacks, and how to give it more."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from twice_audit.model.base import Controls, Source, Tally
from twice_audit.model.findings import Finding
from twice_audit.model.provider import RejectedRow
from twice_audit.model.wording import counted, money
from twice_audit.set_up.files import UPLOADS
from twice_dashboard.app.address import PAGE_SIZE, one_of, paged, show_page, tabs
from twice_dashboard.app.components import badge, empty, heading, section, table, thread_links
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.app.view import View
from twice_report.formats import period
from twice_report.overview import source_views, sources_total


class Kind(NamedTuple):
    title: str
    unit: str
    shows: str
    if_absent: str


_KINDS = {
    "checkpoints": Kind(
        "Checkpoints",
        "checkpoint",
        "The state that was saved after each step.",
        "State, approvals and the trail cannot be seen. Add the checkpoint database.",
    ),
    "journal": Kind(
        "Spans",
        "line",
        "Every attempt at a step, and every request that it sent.",
        "Retries and what was sent cannot be seen. An app has spans only if its engineers "
        "run it with Twice or another tracer.",
    ),
    "provider-log": Kind(
        "Provider log",
        "record",
        "The provider's own account of what it did.",
        "A request with no answer stays unsettled. Add the provider's export.",
    ),
}
# A journal has a file for each process, so there may be thousands.
_MOST_SOURCES = 100


def show(view: View) -> None:
    sources, rejected = view.index.sources(), view.index.rejected_rows()
    add = tag("a", "Add or remove files.", href=view.links.to("setup"))
    lead = "What this audit rests on. Twice only reads it, and never changes it. "
    heading("Evidence", lead, None if view.case.case.pack else add)
    put(tag("div.kinds", (_kind(type, sources, view) for type in _KINDS)))
    titles = {"gaps": "Gaps", "rejected": "Rejected rows"}
    shown = one_of("view", titles)
    put(tabs("evidence", titles, shown))
    if shown == "gaps":
        _show_gaps(view)
    else:
        _show_rejected(rejected, sources)
    section("Sources", "Each file as a whole, whatever the period." if view.period else None)
    put(_sources(sources, view))
    if logs := [(name, s.controls) for name, s in source_views(sources) if s.controls]:
        section("Control totals", "Where each row of a log went, with amounts summed unsigned.")
        put(_controls(logs[:_MOST_SOURCES]))


def _show_gaps(view: View) -> None:
    put(tag("p.lead", "What the evidence does not show. A gap is never taken as clean."))
    show_page(
        "evidence",
        view.index.search_findings(nature="gap"),
        "gap",
        lambda gaps: table(
            ("Where", "What is missing", "What would close it"), (_gap(view, gap) for gap in gaps)
        ),
        empty("No gaps", "Nothing that was read is damaged or points to something missing."),
        count=view.index.totals().gaps,
    )


def _show_rejected(rejected: Sequence[RejectedRow], sources: Sequence[Source]) -> None:
    def row(each: RejectedRow) -> tuple[Content, ...]:
        return (
            tag("span.id", each.pointer.at),
            tag("div.words", prose(each.reason)),
            each.subject and tag("span.id", each.subject),
            money(each.money) if each.money else None,
        )

    if rejected:
        shown, pager = paged("evidence", rejected, PAGE_SIZE)
        count = f"{counted(len(rejected), 'row')} of the exports could not be read."
        put(
            tag("div.pager", tag("span.count", count, " Several rows may make one gap.")),
            table(("Row", "Why", "Order or charge", "Amount"), map(row, shown), ("Amount",)),
            pager,
        )
    else:
        put(empty("No row of an export was rejected"))
    if others := sum(source.rejected for source in sources if not source.controls):
        put(tag("p.quiet", f"Rejected spans and checkpoints: {others:,}. Gaps gives the reasons."))


def _reasons(view: View, source: Source) -> str:
    return view.links.to("evidence", view="rejected" if source.type == "provider-log" else None)


def _kind(type: str, sources: Sequence[Source], view: View) -> Markup:
    kind, own = _KINDS[type], [source for source in sources if source.type == type]
    if not own:
        header = tag("header", tag("h3", kind.title), badge("inconclusive", "Not given"))
        return tag("section.card", header, tag("p", prose(kind.if_absent)))
    total = sources_total(own)
    rejected = total.rejected
    why = tag("a.in-place", badge("warning", f"{rejected:,} rejected"), href=_reasons(view, total))
    state = why if rejected else badge("clean", "All read")
    return tag(
        "section.card",
        tag("header", tag("h3", kind.title), state),
        tag("span.figure", counted(total.read, kind.unit)),
        tag("p", period(total.first, total.last)),
        tag("p.quiet", kind.shows),
    )


def _sources(sources: Sequence[Source], view: View) -> Content:
    uploads = f"{Path(view.case.case.folder or '', UPLOADS)}{os.sep}"

    def row(source: Source) -> tuple[Content, ...]:
        notes = (tag("div.quiet", prose(note)) for note in source.notes)
        return (
            tag("span.nowrap", _KINDS[source.type].title),
            tag("div.words", source.location.removeprefix(uploads), notes),
            source.read,
            tag("a.toned.warn", source.rejected, href=_reasons(view, source))
            if source.rejected
            else tag("span.quiet", 0),
            tag("span.quiet.nowrap", period(source.first, source.last)),
        )

    ordered = sorted(sources, key=lambda s: (not s.rejected, s.type == "journal", -(s.last or 0)))
    headers = ("Type", "Location", "Read", "Rejected", "Period")
    more = len(sources) - _MOST_SOURCES
    return (
        table(headers, map(row, ordered[:_MOST_SOURCES]), numbers=("Read", "Rejected")),
        tag("p.more.quiet", f"and {more:,} more, counted above") if more > 0 else None,
    )


def _controls(logs: Sequence[tuple[str, Controls]]) -> Markup:
    def cell(tally: Tally) -> Content:
        rows = tag("div" if tally.rows else "div.quiet", counted(tally.rows, "row"))
        return rows, [tag("div.quiet", money(amount)) for amount in tally.sums]

    parts = [name.capitalize() for name in logs[0][1].tallies]
    rows = (
        (
            (tag("span.id", name), tag("div.quiet", controls.format)),
            *map(cell, controls.tallies.values()),
        )
        for name, controls in logs
    )
    return table(("Log", *parts), rows, numbers=parts)


def _gap(view: View, gap: Finding) -> tuple[Content, ...]:
    places = dict.fromkeys(
        pointer.at
        for pointer in gap.evidence
        if pointer.type != "checkpoint" and pointer.at not in gap.what
    )
    return (
        tag("span.id.about", thread_links(gap.threads, view.links) or "The whole case"),
        tag("div.words", prose(gap.what), tag("div.quiet", joined(", ", places))),
        tag("div.words", prose(gap.fix)),
    )
