"""What the audit rests on, what it lacks, and how to give it more."""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from twice_audit.model.base import Controls, Source, Tally
from twice_audit.model.findings import Finding
from twice_audit.model.wording import counted
from twice_dashboard.app.address import show_page
from twice_dashboard.app.components import badge, empty, heading, section, table, thread_links
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.app.uploads import upload_form
from twice_dashboard.app.view import View
from twice_report.formats import money, period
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
        "State, approvals and the trail cannot be seen. Upload the checkpoint database below.",
    ),
    "journal": Kind(
        "Spans",
        "line",
        "Every attempt at a step, and every request that it sent.",
        "Retries and what was sent cannot be seen. Record with `twice run -- python app.py`.",
    ),
    "provider-log": Kind(
        "Provider log",
        "record",
        "The provider's own account of what it did.",
        "A request with no answer stays unsettled. Export the provider's log and upload it below.",
    ),
}
# A journal has a file for each process, so there may be thousands.
_MOST_SOURCES = 100


def show(view: View) -> None:
    sources = view.index.sources()
    heading("Evidence", "What this audit rests on. Twice only reads it, and never changes it.")
    put(tag("div.kinds", (_kind(type, sources) for type in _KINDS)))
    section("Gaps", "What the evidence does not show. A gap is never taken as clean.")
    show_page(
        "evidence",
        view.index.search_findings(nature="gap"),
        "gap",
        lambda gaps: table(
            ("Where", "What is missing", "What would close it"), (_gap(view, gap) for gap in gaps)
        ),
        empty("No gaps", "Nothing that was read is damaged or points to something missing."),
    )
    section("Sources")
    put(_sources(sources))
    if logs := [(name, s.controls) for name, s in source_views(sources) if s.controls]:
        section("Control totals", "Where each row of a log went, with amounts summed unsigned.")
        put(_controls(logs[:_MOST_SOURCES]))
    section("Upload evidence")
    upload_form(view.cases, view.case)


def _kind(type: str, sources: Sequence[Source]) -> Markup:
    kind, own = _KINDS[type], [source for source in sources if source.type == type]
    if not own:
        header = tag("header", tag("h3", kind.title), badge("inconclusive", "Not given"))
        return tag("section.card", header, tag("p", prose(kind.if_absent)))
    total = sources_total(own)
    rejected = total.rejected
    state = badge("warning", f"{rejected:,} rejected") if rejected else badge("clean", "All read")
    return tag(
        "section.card",
        tag("header", tag("h3", kind.title), state),
        tag("span.figure", counted(total.read, kind.unit)),
        tag("p", period(total.first, total.last)),
        tag("p.quiet", kind.shows),
    )


def _sources(sources: Sequence[Source]) -> Content:
    def row(source: Source) -> tuple[Content, ...]:
        notes = (tag("div.quiet", prose(note)) for note in source.notes)
        return (
            tag("span.nowrap", _KINDS[source.type].title),
            (source.location, notes),
            source.read,
            tag("span.toned.warn" if source.rejected else "span.quiet", source.rejected),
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
        tag("span.id", thread_links(gap.threads, view.links) or "The whole case"),
        (prose(gap.what), tag("div.quiet", joined(", ", places))),
        prose(gap.fix),
    )
