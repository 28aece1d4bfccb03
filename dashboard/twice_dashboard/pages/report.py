"""Downloads: a report of the case, or of the threads that `thread` names."""

import io
import re
from functools import partial
from pathlib import Path

import streamlit as st

from twice_audit.cases import Scope, read_reviews
from twice_audit.model.periods import Period
from twice_audit.model.wording import listed
from twice_dashboard.app.address import offered_threads
from twice_dashboard.app.components import heading, notice
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.app.view import View
from twice_report.documents import KINDS, kind_of, pack
from twice_report.documents.contents import Contents
from twice_report.text import one_line

_UNMASKED = "report-unmasked"


def show(view: View) -> None:
    period = view.period
    heading("Report", f"Something to hand over: of the case or some threads, for {period}.")
    threads = _chosen_threads(view)
    # Refuses an unknown thread or damaged reviews now: a download has no way to say why it failed.
    linked = Scope(view.index, threads).linked()
    read_reviews(view.case.case, view.index)
    days = (str(day) for day in (period.first, period.last) if day)
    name = re.sub(r"[^\w-]+", "-", "-".join((view.case.name, *threads[:1], *days)))[:80].strip("-")
    unmasked = st.session_state.get(_UNMASKED, False)
    can_pack = not (view.case.case.pack or view.case.failure)
    for column, (suffix, kind) in zip(
        st.columns(len(KINDS), border=True), KINDS.items(), strict=True
    ):
        with column:
            put(tag("h3", kind.title), tag("p.quiet.about-report", prose(kind.about)))
            st.download_button(
                f"Download {suffix}",
                partial(
                    _file, view, period, threads, suffix, masked=not (unmasked and suffix == ".zip")
                ),
                f"{name or 'report'}{suffix}",
                kind.mime,
                on_click="ignore",
                disabled=suffix == ".zip" and not can_pack,
            )
    if can_pack:
        st.checkbox("Pack the raw rows, unmasked", key=_UNMASKED)
        put(
            notice("warning", "Unmasked", pack.UNMASKED)
            if unmasked
            else notice("info", "The pack is masked", pack.MASKED)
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

    st.multiselect(
        "Threads",
        list(dict.fromkeys((*offered_threads(view.index), *chosen))),
        format_func=one_line,
        placeholder="The whole case",
        accept_new_options=True,
        filter_mode="contains",
        select_all=False,
        key=key,
        on_change=write,
    )
    return chosen


def _file(
    view: View, period: Period, threads: list[str], suffix: str, *, masked: bool
) -> io.BytesIO:
    """Made only when its button is pressed."""
    out, case = io.BytesIO(), view.case
    # Taken before the index is opened, so that the report is never dated later than its audit.
    checked, is_stale = case.checked, bool(case.failure)
    with case.read(period) as index:
        contents = Contents.of(case.case, index, threads, checked, is_stale)
        kind_of(Path(f"report{suffix}"), masked=masked).write(contents, out)
    return out
