"""One checkpoint: who wrote what, and how it differs from its parent."""

from collections.abc import Sequence

from markupsafe import Markup

from twice_audit.model.history import Checkpoint
from twice_audit.model.state import FieldChange, Origin, StepDetail, TreeRow, Value, Write
from twice_audit.model.wording import counted, listed
from twice_dashboard.app.components import notice, table
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.charts.mark_labels import shortened
from twice_dashboard.pages.thread.address import Address
from twice_dashboard.pages.thread.whole_value import block
from twice_report import saved_state as words
from twice_report.story import START
from twice_report.timeline.facts import instant

_MOST_ROWS = 20
_MOST_LINES = 40
_LONGEST_GLIMPSE = 120
_SIGNS = {"+": "ins", "-": "del", "was": "del", "now": "ins"}
_REBUILT = "Put together from its writes, on the guess that its reducer is a usual one."


def show_step(row: TreeRow, step: StepDetail, address: Address) -> None:
    checkpoint = step.checkpoint
    changed = [change for change in step.fields if change.merge != "unchanged"]
    kept = [change for change in step.fields if change.merge == "unchanged"]
    here = Address(address.links, address.thread, address.tab, checkpoint.id, address.find)
    about = (
        instant(checkpoint.time),
        tag("code", checkpoint.id),
        address.mark_link(checkpoint.id, "in the timeline"),
    )
    title = joined(", ", (prose(words.made_by(row)), prose(words.place_of(row))))
    put(
        tag(
            "div.step",
            tag("div", tag("h2", f"Step {checkpoint.step}: ", title), _quiet(*about)),
            notice("inconclusive", "Unreadable", step.unreadable) if step.unreadable else None,
            _input(step.input, here) if step.input else None,
            (_change(change, here) for change in changed),
            None if changed or step.input else tag("p", "No field changed in this step."),
            _unchanged(kept, here) if kept else None,
            _what_next(checkpoint),
            _pending(step.pending) if step.pending else None,
        )
    )


def _quiet(*parts: Content) -> Markup:
    return tag("p.quiet", joined(" · ", parts))


def _input(value: Value, here: Address) -> Markup:
    whole = tag("a", "Whole value", href=here.url(field=START)) if value.is_cut else None
    title = tag("div.bar", tag("h3", "Input"), whole)
    return tag("section.card.field", title, block(words.in_full(value)))


def _change(change: FieldChange, here: Address) -> Markup:
    lines = words.difference(change)
    length = change.after.length if change.after else None
    links = (
        None if length is None else f"now {counted(length, 'item')}",
        tag("a", "Whole value", href=here.url(field=change.field)) if change.after else None,
        tag("a", "Follow", href=here.url(find=change.field), title="List the steps that wrote it"),
    )
    title = tag("h3", change.field, " ", tag("span.badge.note", change.summary))
    return tag(
        "section.card.field",
        tag("div.bar", title, _quiet(*links)),
        tag(
            "div.diff",
            (tag(_SIGNS[sign], tag("b", sign), text) for sign, text in lines[:_MOST_LINES]),
        ),
        _more(len(lines[_MOST_LINES:])),
        _authors(change, here),
        _quiet(_REBUILT) if change.is_rebuilt else None,
    )


def _authors(change: FieldChange, here: Address) -> Markup:
    """With what each wrote, where the difference does not show it."""
    writes = change.writes
    is_plain = len(writes) == 1 and change.merge not in ("added", "merged")
    wrote = [
        (
            prose(words.writer(write.origin)),
            None if is_plain else (": ", tag("code", write.value.line)),
        )
        for write in writes[:_MOST_ROWS]
    ]
    later = next((write.overwritten_by for write in writes if write.overwritten_by), None)
    return _quiet(
        ("Written by ", joined(", ", wrote), " …" * (len(writes) > _MOST_ROWS)) if wrote else None,
        ("replaces what ", _link(change.overwrote, here), " wrote") if change.overwrote else None,
        tag("span.toned.warn", "later overwritten by ", _link(later, here)) if later else None,
    )


def _link(origin: Origin, here: Address) -> Markup:
    return here.checkpoint_link(origin.checkpoint, prose(words.writer(origin)))


def _unchanged(changes: Sequence[FieldChange], here: Address) -> Markup:
    rows = (
        (
            tag("a.nowrap", change.field, href=here.url(field=change.field)),
            _glimpse(change.after) if change.after else None,
        )
        for change in changes
    )
    return table(("Unchanged", "Value"), rows)


def _glimpse(value: Value) -> Content:
    count = tag("span.quiet", counted(value.length, "item"), ": ") if value.length else None
    return count, tag("span.value", shortened(value.line, _LONGEST_GLIMPSE))


def _what_next(checkpoint: Checkpoint) -> Markup:
    begun = {task.node for task in checkpoint.tasks}
    idle = listed(f"`{node}`" for node in checkpoint.due if node not in {*begun, START})
    tasks = [task for task in checkpoint.tasks if task.node != START]
    told = [
        (tag("code", task.node), " ", words.task_course(task))
        for task in sorted(tasks, key=lambda task: not task.stops)[:_MOST_ROWS]
    ]
    rest = len(tasks[_MOST_ROWS:])
    parts = (
        *told,
        rest and f"{rest:,} more",
        idle and prose(f"{idle} was due, with nothing saved"),
    )
    if not any(parts):
        return _quiet(None if checkpoint.due else "Nothing was due to run from here.")
    return tag("p", tag("strong", "From here: "), joined("; ", parts), ".")


def _pending(writes: Sequence[Write]) -> Markup:
    rows = (
        (write.field, prose(words.writer(write.origin)), tag("span.value", write.value.line))
        for write in writes[:_MOST_ROWS]
    )
    headers = ("Written, not applied", "By", "Value")
    return tag("div", table(headers, rows), _more(len(writes[_MOST_ROWS:])))


def _more(count: int) -> Markup | None:
    return _quiet(f"and {count:,} more") if count else None
