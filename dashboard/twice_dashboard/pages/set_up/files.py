"""The list of a case's files, and the place to drop more."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from twice_audit.model.base import Source
from twice_audit.model.errors import AuditError
from twice_audit.model.periods import ALWAYS
from twice_audit.model.wording import counted, listed
from twice_audit.set_up.files import CaseFile, Upload, add_files, remove_file
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import section
from twice_dashboard.app.markup import Content, joined, prose, put, tag
from twice_dashboard.app.view import Links
from twice_dashboard.pages.set_up.status import saving
from twice_report.formats import period

# For each file. Streamlit holds an upload in memory until it is saved.
MOST_MEGABYTES = 2000
_KINDS = {"checkpoints": "Checkpoint database", "spans": "Spans", "provider_log": "Export"}
_UNITS = {"checkpoints": "checkpoint", "spans": "line", "provider_log": "record"}
_LEAD = (
    "The app's checkpoint database and the provider's exports, as CSV, Excel, JSON or zip. If a "
    "file ending in `-wal` lies beside the database, add that too: it holds the newest steps."
)
_BATCHES = "batches-uploaded"


def show_files(case: OpenCase, folder: Path, files: Sequence[CaseFile], links: Links) -> None:
    section("Files", prose(_LEAD))
    sources: dict[str, Source] = {}
    noted: Sequence[str] = ()
    with suppress(AuditError), case.read(ALWAYS) as index:
        sources, noted = {s.location: s for s in index.sources()}, index.noted_databases()
    # A new key empties the box.
    batch = st.session_state.get(_BATCHES, 0)
    key = f"upload-{batch}-{folder.name}"

    def add() -> str:
        sent = st.session_state[key]
        uploads = [Upload(file.name, file.getvalue()) for file in sent]
        try:
            outcomes = add_files(folder, uploads, noted)
        finally:
            case.note_change()
            _forget([file.file_id for file in sent])
        st.session_state[_BATCHES] = batch + 1
        added = [name for name, why in outcomes.items() if not why]
        done = f"Added {listed(added)}." if added else ""
        if refused := [f"{name}: {why}" for name, why in outcomes.items() if why]:
            raise AuditError(" ".join((*refused, done)))
        return done

    st.file_uploader(
        "Add files",
        accept_multiple_files=True,
        key=key,
        on_change=saving,
        args=(case, add),
        label_visibility="collapsed",
    )
    for place, file in enumerate(files):
        _show_file(case, file, sources.get(str(file.path.resolve())), links, place)


def _forget(ids: Sequence[str]) -> None:
    """Streamlit would hold their bytes for as long as the tab is open."""
    if context := get_script_run_ctx():
        for id in ids:
            runtime.get_instance().uploaded_file_mgr.remove_file(context.session_id, id)  # type: ignore[attr-defined]


def _show_file(
    case: OpenCase, file: CaseFile, source: Source | None, links: Links, place: int
) -> None:
    def remove() -> str:
        remove_file(file)
        return f"Removed {file.name}."

    options = tag("a", "Columns and options", href=links.to("setup", file=file.id))
    about = joined(" · ", (*_facts(file, source, links), options if file.log else None))
    with st.container(border=True, horizontal=True, vertical_alignment="center", wrap=False):
        put(tag("div.file", tag("strong", file.name), tag("p.quiet", about)))
        if file.is_uploaded:
            on_click = partial(saving, case, remove, is_removal=True)
            st.button("Remove", key=f"remove-{file.id}-{place}", on_click=on_click)


def _facts(file: CaseFile, source: Source | None, links: Links) -> list[Content]:
    sides = [f"with its -{path.name.rpartition('-')[2]} file" for path in file.side_files]
    if not source:
        return [_KINDS[file.kind], *sides]
    rejected = tag("a", f"{source.rejected:,} rejected", href=links.to("evidence", view="rejected"))
    return [
        _KINDS[file.kind],
        *sides,
        source.controls.format if source.controls else None,
        counted(source.read, _UNITS[file.kind]),
        period(source.first, source.last),
        rejected if source.rejected and file.log else None,
    ]
