"""Downloads: a report of the case, or of the threads that `thread` names."""

import io
import re
from functools import partial

import streamlit as st

from twice_audit.cases import Scope, read_reviews
from twice_audit.model.wording import listed
from twice_dashboard.app.components import heading, notice
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.app.view import View
from twice_report.documents import KINDS
from twice_report.documents.contents import Contents
from twice_report.text import one_line

# The rest can be typed.
_MOST_OFFERED = 500


def show(view: View) -> None:
    heading("Report", "Something to hand over: of the whole case, or of some threads.")
    threads = _chosen_threads(view)
    # Refuses an unknown thread or damaged reviews now: a download has no way to say why it failed.
    linked = Scope(view.index, threads).linked()
    read_reviews(view.case.case, view.index)
    name = re.sub(r"[^\w-]+", "-", "-".join((view.case.name, *threads[:1])))[:80].strip("-")
    for column, (suffix, kind) in zip(
        st.columns(len(KINDS), border=True), KINDS.items(), strict=True
    ):
        with column:
            put(tag("h3", kind.title), tag("p.quiet.about-report", prose(kind.about)))
            st.download_button(
                f"Download {suffix}",
                partial(_file, view, threads, suffix),
                f"{name or 'report'}{suffix}",
                kind.mime,
                on_click="ignore",
                disabled=suffix == ".zip" and view.case.case.pack is not None,
            )
    if linked:
        shared = f"A pack will also hold {listed(linked)}, for an effect or finding that is shared."
        put(notice("info", "Linked threads", shared))


def _chosen_threads(view: View) -> list[str]:
    """They live in the address, so that a thread's page can link here."""
    key, chosen = "report-threads", st.query_params.get_all("thread")
    st.session_state[key] = chosen

    def write() -> None:
        st.query_params["thread"] = st.session_state[key]

    offered = (summary.thread for summary in view.index.threads(_MOST_OFFERED))
    st.multiselect(
        "Threads",
        list(dict.fromkeys((*offered, *chosen))),
        format_func=one_line,
        placeholder="The whole case",
        accept_new_options=True,
        key=key,
        on_change=write,
    )
    return chosen


def _file(view: View, threads: list[str], suffix: str) -> io.BytesIO:
    """Made only when its button is pressed."""
    out = io.BytesIO()
    with view.case.read() as index:
        KINDS[suffix].write(Contents.of(view.case.case, index, threads), out)
    return out
