"""The card that says what is behind the selected mark."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from twice_audit.model.history import History
from twice_dashboard.app.components import badge
from twice_dashboard.app.markup import Content, prose, tag
from twice_dashboard.charts.mark_labels import alert
from twice_dashboard.pages.thread.address import Address, stepper
from twice_report.timeline.facts import facts
from twice_report.timeline.marks import Mark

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
    title = tag("h3", mark.title, " ", badge(grade, alert(mark)) if mark.flag else None)
    return tag(
        "section.card.evidence",
        tag("div.bar", tag("div", title, tag("p.quiet", _MEANINGS[mark.kind])), steps),
        tag("div.halves", definitions({"Outcome": mark.outcome, **told}), definitions(references)),
    )


def definitions(terms: Mapping[str, Content]) -> Markup:
    return tag(
        "dl", ((tag("dt", name), tag("dd", value)) for name, value in terms.items() if value)
    )


def _told(name: str, value: str) -> Content:
    return prose(value) if name == "Ran again because" else value
