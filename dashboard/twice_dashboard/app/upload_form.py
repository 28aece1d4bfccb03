"""The form for someone who has files and no terminal."""

import streamlit as st

from twice_audit.model.errors import AuditError
from twice_dashboard.app.address import go_to
from twice_dashboard.app.cases import OpenCase, OpenCases
from twice_dashboard.app.components import notice
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.app.uploads import open_uploads

_KINDS = {
    "Checkpoint database": "LangGraph's SQLite file. If a file of the same name ending in `-wal` "
    "lies beside it, add that too: it holds the newest steps.",
    "Spans": "The `.jsonl` files of a journal folder, which show every attempt and request, "
    "or another tracer's export in OTLP or Jaeger JSON.",
    "Provider log": "The provider's own list of what it did. It settles whether a request "
    "with no answer went through.",
}


def upload_form(cases: OpenCases, current: OpenCase | None) -> None:
    with st.form("upload", border=False):
        files = []
        for column, (kind, about) in zip(st.columns(3, border=True), _KINDS.items(), strict=True):
            with column:
                put(tag("h3", kind), tag("p.quiet.about-upload", prose(about)))
                files.append(
                    st.file_uploader(kind, accept_multiple_files=True, label_visibility="collapsed")
                )
        with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            sent = st.form_submit_button("Audit these files", type="primary")
            together = current and st.checkbox("Together with this case's evidence")
        put(
            tag(
                "p.quiet",
                "The files open as a new case, for everyone who "
                "uses this dashboard, and are deleted when it stops.",
            )
        )
    if sent:
        try:
            with st.spinner("Reading the evidence", show_time=True):
                added = open_uploads(cases, current if together else None, *files)
        except AuditError as error:
            put(notice("critical", "Not opened", prose(str(error))))
        else:
            go_to("", case=added.name)
