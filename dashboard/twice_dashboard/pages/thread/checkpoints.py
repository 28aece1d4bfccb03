"""The checkpoint browser: the history as a tree, beside the checkpoint that is selected in it."""

from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import ThreadState
from twice_audit.model.history import Checkpoint, History
from twice_audit.model.state import FieldChange, Origin, TreeRow, Value, Write
from twice_audit.model.wording import counted, listed
from twice_dashboard.app.address import search_box
from twice_dashboard.app.components import block, empty, notice, table
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.pages.thread.address import Address, stepper
from twice_report import saved_state as words
from twice_report.formats import instant
from twice_report.saved_state import in_full
from twice_report.text import shortened
from twice_report.timeline.marks import START

# Rows of the tree that are shown at once.
_ROWS = 11
_DEEPEST = 6
_MOST_ROWS = 20
_MOST_LINES = 40
_LONGEST_GLIMPSE = 120
_SIGNS = {"+": "ins", "-": "del", "was": "del", "now": "ins"}
_REBUILT = "Put together from its writes, on the guess that its reducer is a usual one."
_CHARACTERS_A_PAGE = 20_000


def show(state: ThreadState, _: History, address: Address) -> None:
    find = (address.find or "").strip().casefold()
    rows = [row for row in state.tree() if _matches(row, state, find)]
    ids = [row.checkpoint.id for row in rows]
    latest = next((row for row in reversed(rows) if not (row.branch or row.depth)), None)
    chosen = address.at if address.at in ids else latest.checkpoint.id if latest else None
    place = ids.index(chosen) if chosen else 0

    put(tag("p.quiet", "LangGraph saves the thread's state after each step: a checkpoint."))
    left, right = st.columns([1, 2.1], gap="medium")
    with left:
        search_box("find", "Filter the checkpoints", "A node, a field, a step or an id")
        if not rows:
            put(empty("No checkpoint matches", "Try a node, a field, a step's number or an id."))
            return

        def url(to: int) -> str:
            return address.url(at=ids[to], field=None)

        first = max(min(place - _ROWS // 2, len(rows) - _ROWS), 0)
        shown = range(len(rows))[first : first + _ROWS]
        put(
            stepper(f"{place + 1:,} of {len(rows):,}", place, len(rows), url, keys=True),
            tag("nav.tree", (_row(rows[n], state, url(n), n == place) for n in shown)),
        )
    with right:
        if address.field is None:
            show_step(state, rows[place], address)
        else:
            show_whole_value(state, ids[place], address.field, address)


def _matches(row: TreeRow, state: ThreadState, find: str) -> bool:
    checkpoint = row.checkpoint
    if not find or find == str(checkpoint.step):
        return True
    names = (words.made_by(row), row.subgraph or "", *state.fields_written(checkpoint))
    # A few digits are in nearly every id.
    is_id = len(find) >= 8 and find in checkpoint.id
    return is_id or any(find in name.casefold() for name in names)


def _row(row: TreeRow, state: ThreadState, url: str, is_chosen: bool) -> Markup:
    checkpoint = row.checkpoint
    stops = [
        tag("span.toned.warn", f"then {task.node} {'failed' if task.error else 'paused'}")
        for task in checkpoint.tasks
        if task.stops or task.error
    ]
    notes = (prose(words.place_of(row)), listed(state.fields_written(checkpoint)), *stops[:2])
    return tag(
        "a" + ".side" * bool(row.branch),
        [tag("span.rail")] * min(row.indent, _DEEPEST),
        tag("span.dot"),
        tag("div", tag("p", prose(words.made_by(row))), tag("p.quiet", joined(" · ", notes))),
        tag("span.quiet.nowrap", f"step {checkpoint.step}"),
        href=url,
        aria_current="true" if is_chosen else None,
    )


def show_step(state: ThreadState, row: TreeRow, address: Address) -> None:
    checkpoint, step = row.checkpoint, state.step(row.checkpoint.id)
    changed = [change for change in step.fields if change.merge != "unchanged"]
    kept = [change for change in step.fields if change.merge == "unchanged"]
    here = Address(address.links, address.thread, address.tab, checkpoint.id, address.find)
    about = (
        instant(checkpoint.time),
        tag("code", checkpoint.id),
        address.mark_link(checkpoint.id, "in the timeline"),
    )
    missing = words.missing_steps(row)
    title = joined(", ", (prose(words.made_by(row)), prose(words.place_of(row))))
    put(
        tag(
            "div.step",
            tag("div", tag("h2", f"Step {checkpoint.step}: ", title), _quiet(*about)),
            notice("inconclusive", "Unreadable", step.unreadable) if step.unreadable else None,
            notice("inconclusive", "Steps are missing", missing) if missing else None,
            _input(step.input, here) if step.input else None,
            (_change(state, checkpoint, change, here) for change in changed),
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


def _change(state: ThreadState, at: Checkpoint, change: FieldChange, here: Address) -> Markup:
    def line(each: words.Line) -> Markup:
        name: Content = each.path and tag("span", each.path)
        if each.path and each.sign in ("+", "now"):
            name = here.follow_link(at.id, each.path, each.path)
        return tag(_SIGNS[each.sign], tag("b", each.sign), name, tag("span", each.text))

    lines = words.difference(state, at, change)
    length = change.after.length if change.after else None
    links = (
        None if length is None else f"now {counted(length, 'item')}",
        tag("a", "Whole value", href=here.url(field=change.field)) if change.after else None,
        tag(
            "a", "Its steps", href=here.url(find=change.field), title="List the steps that wrote it"
        ),
        here.follow_link(at.id, change.field, "Follow") if change.after else None,
    )
    title = tag("h3", change.field, " ", tag("span.badge.note", change.summary))
    return tag(
        "section.card.field",
        tag("div.bar", title, _quiet(*links)),
        tag(
            "div.diff",
            map(line, lines[:_MOST_LINES]),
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
        ("replaces what ", _origin_link(change.overwrote, here), " wrote")
        if change.overwrote
        else None,
        tag("span.toned.warn", "later overwritten by ", _origin_link(later, here))
        if later
        else None,
    )


def _origin_link(origin: Origin, here: Address) -> Markup:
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


def show_whole_value(state: ThreadState, checkpoint: str, field: str, address: Address) -> None:
    back = tag("a", "← Back to the step", href=address.url(field=None))
    put(tag("div.step.bar", tag("h2", "Input" if field == START else field), back))
    with st.spinner("Reading the value"):
        value = state.value(checkpoint, field)
    if value is None:
        put(empty("This checkpoint has no such field"))
        return
    text = in_full(value)
    part, steps = address.page(len(text), _CHARACTERS_A_PAGE)
    put(steps and tag("div.bar", tag("p.quiet", "Characters"), steps), block(text[part]))
    # Made only when it is asked for. Secrets are masked in it, as on the page.
    st.download_button(
        "Download", lambda: text.encode(errors="backslashreplace"), "value.txt", on_click="ignore"
    )
