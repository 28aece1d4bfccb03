"""The checkpoint browser: the history as a tree, beside the checkpoint that is selected in it."""

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import SavedState
from twice_audit.model.history import History
from twice_audit.model.state import TreeRow
from twice_audit.model.wording import listed
from twice_dashboard.app.address import search_box
from twice_dashboard.app.components import empty
from twice_dashboard.app.markup import joined, prose, put, tag
from twice_dashboard.pages.thread.address import Address, stepper
from twice_dashboard.pages.thread.step import show_step
from twice_dashboard.pages.thread.whole_value import show_whole_value
from twice_report import saved_state as words

# Rows of the tree that are shown at once.
_ROWS = 11
_DEEPEST = 6


def show(state: SavedState, _: History, address: Address) -> None:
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
            show_step(rows[place], state.step(ids[place]), address)
        else:
            show_whole_value(state, ids[place], address.field, address)


def _matches(row: TreeRow, state: SavedState, find: str) -> bool:
    checkpoint = row.checkpoint
    if not find or find == str(checkpoint.step):
        return True
    names = (words.made_by(row), row.subgraph or "", *state.fields_written(checkpoint))
    # A few digits are in nearly every id.
    is_id = len(find) >= 8 and find in checkpoint.id
    return is_id or any(find in name.casefold() for name in names)


def _row(row: TreeRow, state: SavedState, url: str, is_chosen: bool) -> Markup:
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
