"""What ran: the timeline, the evidence for what is selected in it, and what the audit concluded."""

from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from twice_audit.model.base import Pointer
from twice_audit.model.history import History
from twice_audit.model.phrases import amount_sent
from twice_audit.model.report import ThreadReport
from twice_dashboard.app.cards import delivered_badge, finding_card, requests_and_records
from twice_dashboard.app.components import badge, definitions, section
from twice_dashboard.app.markup import Content, prose, put, tag
from twice_dashboard.app.theme import GRADES, chart
from twice_dashboard.app.view import View
from twice_dashboard.charts.graph import graph_source
from twice_dashboard.charts.timeline import timeline_figure
from twice_dashboard.pages.thread.address import Address, stepper
from twice_report.effects import EffectView
from twice_report.findings import FindingView
from twice_report.story import ThreadView
from twice_report.timeline.facts import facts
from twice_report.timeline.flow import flow
from twice_report.timeline.layout import STRETCH, stretch
from twice_report.timeline.marks import Mark, marks_at

_FINDINGS_A_PAGE = 12
_EFFECTS_A_PAGE = 10
_MOST_EVIDENCE = 8
# Graphviz takes too long over more, and no one could read them.
_MOST_NODES = 150
_MEANINGS = {
    "invocation": "One call of the graph",
    "execution": "One attempt at a node",
    "call": "A call that is no effect",
    "request": "One try at an effect",
    "record": "A row of the provider's own log",
    "checkpoint": "The state, as it was saved",
    "trail entry": "A line that the graph noted in its trail",
}
# What leads to the evidence itself, and is set apart to be copied.
_REFERENCES = (
    *("Source line", "Span", "Journal line", "Log row"),
    *("Checkpoint", "Parent", "Namespace", "Task"),
)


def show(view: View, told: ThreadView, address: Address) -> None:
    report, marks = told.report, told.marks
    if marks:
        show_timeline(report, marks, address, report.run.history)
    if report.findings:
        section("Findings")
        part, steps = address.page(len(report.findings), _FINDINGS_A_PAGE, "findings")
        put((_finding(view, finding, marks, address) for finding in told.findings[part]), steps)
    if report.effects:
        section(
            "Effects", "Each change that the thread meant to make outside, and every try at it."
        )
        effects = sorted(
            told.effects, key=lambda e: (e.effect.delivered.max < 2, not e.effect.excess)
        )
        part, steps = address.page(len(effects), _EFFECTS_A_PAGE, "effects")
        put((_effect(effect, marks, address) for effect in effects[part]), steps)
    ran = flow(report)
    if len(ran.runs) > _MOST_NODES:
        section("The graph as it was run", f"Its {len(ran.runs):,} nodes are too many to draw.")
    elif ran.runs:
        section(
            "The graph as it was run",
            "Each node with its number of runs. A loop's next lap is no re-run.",
        )
        st.graphviz_chart(graph_source(ran))


def show_timeline(
    report: ThreadReport, marks: list[Mark], address: Address, browsable: History
) -> None:
    """With the evidence for the selected mark, which links to the `browsable` checkpoints."""
    selected = _selected(report, marks, address.at)
    _show_chart(marks, selected, address)
    put(evidence_card(marks, selected, browsable, address))


def _selected(report: ThreadReport, marks: list[Mark], at: str | None) -> int | None:
    """The mark that is named; else the culprit of the finding that is, or of the worst."""
    places = {mark.id: place for place, mark in enumerate(marks)}
    if at in places:
        return places[at]
    named = [finding for finding in report.findings if finding.id == at]
    worst = [finding for finding in report.findings[:1] if finding.severity != "info"]
    behind = marks_at(marks, [pointer for each in named or worst for pointer in each.evidence])
    # Only what the app itself did has a source line.
    culprits = [mark for mark in behind if mark.kind != "record"] or behind
    return places[culprits[-1].id] if culprits else None


def _show_chart(marks: list[Mark], selected: int | None, address: Address) -> None:
    number, stretches = (selected or 0) // STRETCH, (len(marks) - 1) // STRETCH + 1
    words = f"part {number + 1:,} of {stretches:,}"
    parts = stepper(words, number, stretches, lambda to: address.url(at=marks[to * STRETCH].id))
    hint = "Time runs to the right, with long waits folded and short steps widened."
    put(tag("div.bar", tag("p.quiet", hint), parts if stretches > 1 else None))
    shown, at = stretch(marks, number), None if selected is None else marks[selected].id
    # A new key forgets the last click, which would outlast a selection made by a link.
    clicked = chart(timeline_figure(shown, at), key=f"timeline-{selected}")
    if clicked is not None and shown[clicked].id != at:
        st.query_params["at"] = shown[clicked].id
        st.rerun()


def _finding(view: View, told: FindingView, marks: Sequence[Mark], address: Address) -> Markup:
    finding = told.finding
    card = finding_card(told, view, with_threads=len(finding.threads) > 1)
    tone = GRADES[finding.severity].tone
    return tag(f"div.traced.{tone}", card, _evidence(marks, finding.evidence, address))


def _effect(told: EffectView, marks: Sequence[Mark], address: Address) -> Markup:
    name = tag("h3", told.title)
    title = tag("div.bar", name, tag("p", tag("span.quiet", "Happened: "), delivered_badge(told)))
    pointers = [request.pointer for request in told.effect.requests]
    details = tag("div.tries", requests_and_records(told, address.links))
    source = tag(
        "a.to-top",
        "Who wrote the amount?",
        href=Address(address.links, address.thread, "value").url(),
    )
    is_priced = any(map(amount_sent, told.effect.requests))
    evidence = _evidence(marks, pointers, address), tag("p.traces", source) if is_priced else None
    return tag("section.card.effect", title, details, evidence)


def _evidence(marks: Sequence[Mark], pointers: Sequence[Pointer], address: Address) -> Content:
    links = [
        address.mark_link(mark.id, _name(mark), f" ({mark.flag})" if mark.flag else None)
        for mark in marks_at(marks, pointers)[-_MOST_EVIDENCE:]
    ]
    return tag("p.traces", tag("b", "Evidence"), links) if links else None


def _name(mark: Mark) -> str:
    """The finding has said which effect or node it is about."""
    detail = mark.outcome if mark.kind in ("request", "execution") else mark.title
    return f"{mark.kind.capitalize()}: {detail}"


def evidence_card(
    marks: Sequence[Mark], selected: int | None, history: History, address: Address
) -> Markup:
    place = -1 if selected is None else selected
    words = f"{len(marks):,} in all" if selected is None else f"{place + 1:,} of {len(marks):,}"
    steps = stepper(words, place, len(marks), lambda to: address.url(at=marks[to].id), keys=True)
    if selected is None:
        hint = "Select a bar or a point to see its evidence, or step with the arrow keys."
        return tag("section.card.evidence", tag("div.bar", tag("p.quiet", hint), steps))
    mark = marks[selected]
    found = facts(mark, {mark.id: mark for mark in marks})
    saved = {checkpoint.id for checkpoint in history.checkpoints}
    told = {name: _told(name, value) for name, value in found.items() if name not in _REFERENCES}
    references = {
        name: address.checkpoint_link(value, code) if value in saved else code
        for name in _REFERENCES
        if (value := found.get(name)) and (code := tag("code", value))
    }
    if mark.kind == "checkpoint" and mark.id in saved:
        told["State"] = address.checkpoint_link(mark.id, "See what changed here")
    grade = "critical" if mark.flag == "duplicate" else "warning"
    title = tag("h3", mark.title, " ", badge(grade, mark.alert) if mark.flag else None)
    return tag(
        "section.card.evidence",
        tag("div.bar", tag("div", title, tag("p.quiet", _MEANINGS[mark.kind])), steps),
        tag("div.halves", definitions({"Outcome": mark.outcome, **told}), definitions(references)),
    )


def _told(name: str, value: str) -> Content:
    return prose(value) if name == "Ran again because" else value
