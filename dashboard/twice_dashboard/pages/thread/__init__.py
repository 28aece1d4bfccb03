"""One thread: its story, and the evidence for it."""

import streamlit as st

from twice_dashboard.app.components import badge, empty, notice
from twice_dashboard.app.markup import joined, prose, put, tag
from twice_dashboard.app.view import Links, View
from twice_dashboard.pages.thread import checkpoints, run, tabs, value
from twice_dashboard.pages.thread.address import Address, follow_links_in_place
from twice_report.formats import period
from twice_report.story import ThreadView, thread_view

_STATE_TABS = {
    "checkpoints": checkpoints.show,
    "trail": tabs.show_trail,
    "conversation": tabs.show_conversation,
    "approvals": tabs.show_approvals,
}
_VALUE_TAB = "value"
_MOST_GAPS = 3


def show(view: View) -> None:
    if "id" not in st.query_params:
        put(empty("No thread is named", "Open one from a finding, or add ?id= to the address."))
        return
    report = view.index.thread(st.query_params["id"])
    told, history = thread_view(report, view.reviews), report.run.history
    address = Address.current(view.links, (*_STATE_TABS, _VALUE_TAB))
    _show_story(told, view.links)
    titles: dict[str | None, str] = {None: "What ran"}
    titles.update((tab, tab.capitalize()) for tab in _STATE_TABS)
    titles[_VALUE_TAB] = "Follow a value"
    put(tag("nav.tabs", (address.tab_link(tab, title) for tab, title in titles.items())))
    # A container for each tab, so that nothing of one lingers while another is drawn.
    with st.container(key=f"thread-{address.tab or 'run'}"):
        if address.tab is None:
            run.show(view, told, address)
        elif history.checkpoints:
            with view.index.saved_state(history) as state:
                if address.tab == _VALUE_TAB:
                    value.show(state, report, address)
                else:
                    _STATE_TABS[address.tab](state, history, address)
        else:
            way_out = "If the graph has a checkpointer, name its database with `--checkpoints`."
            put(empty("No saved state is on record", prose(way_out)))
    follow_links_in_place()


def _show_story(told: ThreadView, links: Links) -> None:
    summary = told.report.summary
    version = ("code version ", tag("code", summary.version)) if summary.version else None
    ways = (
        tag("a.button", "Compare this thread", href=links.to("compare", id=summary.thread)),
        tag("a.button", "Report this thread", href=links.to("report", thread=summary.thread)),
    )
    about = joined(" · ", (told.grounds, period(summary.first, summary.last), version))
    put(
        tag("div.bar", tag("h1", summary.thread), tag("div.ways", ways)),
        tag("p.lead", badge(summary.verdict), " ", tag("span.standing", about)),
    )
    gaps = (
        notice("inconclusive", "Gap", prose(what), " ", tag("span.quiet", prose(fix)))
        for what, fix in told.gaps[:_MOST_GAPS]
    )
    put(tag("p.story", prose(told.story)), gaps)
