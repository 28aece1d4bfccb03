"""A field's whole value, a page at a time."""

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import ThreadState
from twice_dashboard.app.components import empty
from twice_dashboard.app.markup import put, tag
from twice_dashboard.pages.thread.address import Address
from twice_report.saved_state import in_full
from twice_report.story import START

_CHARACTERS_A_PAGE = 20_000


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


def block(text: str) -> Markup:
    """Text that keeps its lines."""
    return tag("div.lines", (tag("p", line.expandtabs(4)) for line in text.splitlines()))
