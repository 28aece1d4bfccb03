"""Files from a browser, made into a case that lasts until the dashboard stops."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import streamlit as st
from msgspec.structs import replace
from streamlit.runtime.uploaded_file_manager import UploadedFile

from twice_audit.cases import Case, ProviderLogSettings, Settings, refresh_in_child
from twice_audit.model.errors import AuditError
from twice_dashboard.app.address import go_to
from twice_dashboard.app.cases import OpenCase, OpenCases
from twice_dashboard.app.components import notice
from twice_dashboard.app.markup import prose, put, tag

# For each file. Streamlit holds an upload in memory.
MOST_MEGABYTES = 200
_SIDE_FILES = ("-wal", "-shm", "-journal")
_NOTHING = Case(
    name="upload",
    folder=None,
    settings=Settings(),
    checkpoints=(),
    journal=None,
    spans=(),
    provider_logs=(),
    ad_hoc=True,
)
Files = Sequence[UploadedFile]
_KINDS = {
    "Checkpoint database": "LangGraph's SQLite file. If a file of the same name ending in `-wal` "
    "lies beside it, add that too: it holds the newest steps.",
    "Spans": "The `.jsonl` files of a journal folder, which show every attempt and request, "
    "or another tracer's export in OTLP or Jaeger JSON.",
    "Provider log": "The provider's own list of what it did. It settles whether a request "
    "with no answer went through.",
}


def open_uploads(
    cases: OpenCases, beside: OpenCase | None, databases: Files, spans: Files, logs: Files
) -> OpenCase:
    """With `beside`, the new case reads that one's evidence too, and leaves it as it is."""
    if not (databases or spans or logs):
        raise AuditError("Choose at least one file.")
    if not (databases or spans or beside):
        raise AuditError(
            "A provider's log alone does not show what ran. Add a checkpoint database or spans."
        )
    folder = Path(cases.enter_context(tempfile.TemporaryDirectory(prefix="twice-upload-")))
    try:
        saved_databases = _save_databases(databases, folder)
        saved_spans = [_save(file, folder) for file in spans]
        saved_logs = [ProviderLogSettings(_save(file, folder)) for file in logs]

        def find() -> Case:
            base = beside.find() if beside else _NOTHING
            return replace(
                base,
                name=f"{beside.name}+upload" if beside else base.name,
                checkpoints=(*base.checkpoints, *saved_databases),
                spans=(*base.spans, *saved_spans),
                provider_logs=(*base.provider_logs, *saved_logs),
                ad_hoc=True,
            )

        return cases.add(find, refresh_in_child)
    except (AuditError, OSError) as error:
        shutil.rmtree(folder)
        where = re.escape(f"{folder.resolve()}{os.sep}") + r"\d+."
        raise AuditError(re.sub(where, "", str(error))) from error


def _save_databases(files: Files, folder: Path) -> list[str]:
    """SQLite finds a database's side files by name, so they go beside it."""
    by_name = {file.name: file for file in files}
    databases = [file for file in files if not file.name.endswith(_SIDE_FILES)]
    for name in by_name:
        if name.endswith(_SIDE_FILES) and (owner := name.rpartition("-")[0]) not in by_name:
            raise AuditError(f"{name} is only part of a database. Add {owner} too.")
    paths = [_save(database, folder) for database in databases]
    for database, path in zip(databases, paths, strict=True):
        for suffix in ("-wal", "-journal"):
            if side := by_name.get(database.name + suffix):
                Path(path + suffix).write_bytes(side.getbuffer())
    return paths


def _save(file: UploadedFile, folder: Path) -> str:
    """The name is the user's text: only enough of it is kept to recognise the file by."""
    place = folder.resolve() / str(len(os.listdir(folder)))
    place.mkdir()
    path = place / (re.sub(r"[^\w.() -]", "_", file.name)[-60:].strip(". ") or "file")
    path.write_bytes(file.getbuffer())
    return str(path)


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
