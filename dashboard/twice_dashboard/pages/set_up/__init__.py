"""A case's files and settings, or the one export that `file` names."""

from pathlib import Path

import streamlit as st

from twice_audit import actions
from twice_audit.model.errors import AuditError
from twice_audit.set_up.files import files_of
from twice_audit.set_up.kept_cases import can_be_copied, can_be_deleted
from twice_audit.set_up.settings import settings_in
from twice_dashboard.app.address import go_to
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import empty, heading, notice, show_outcome
from twice_dashboard.app.markup import put, tag
from twice_dashboard.app.view import Visit
from twice_dashboard.pages import new_case
from twice_dashboard.pages.set_up.export import show_export
from twice_dashboard.pages.set_up.files import show_files
from twice_dashboard.pages.set_up.policies import show_limits, show_state
from twice_dashboard.pages.set_up.status import show_status


def show(visit: Visit) -> None:
    case, links, id = visit.case, visit.links, st.query_params.get("file")
    if not case:
        new_case.show(visit)
    elif refusal := _why_fixed(case):
        heading("Set-up")
        start = " that begins with this one's evidence" * can_be_copied(case.case)
        new = tag("a", f"Make a case{start}", href=links.to("new"))
        put(notice("info", "Read only", refusal, " ", new, "."))
    elif id is None:
        _show_all(visit, case, _folder(case))
    elif file := next((f for f in files_of(_folder(case)) if f.log and f.id == id), None):
        show_export(case, file, links)
    else:
        put(
            empty(
                "That file is not in the case",
                tag("a", "See those that are", href=links.to("setup")),
            )
        )


def _show_all(visit: Visit, case: OpenCase, folder: Path) -> None:
    files, settings = files_of(folder), settings_in(folder)
    heading(f"Set-up of {case.name}", "Each change is saved with the case, and audited at once.")
    with st.container():
        show_status(case, files, visit.links)
    show_outcome()
    with st.container():
        show_files(case, folder, files, visit.links)
    with st.container():
        show_limits(case, folder, settings.approval)
    show_state(case, folder, settings.state)
    if case.is_kept and can_be_deleted(folder) and st.button("Delete this empty case"):
        visit.cases.delete(case)
        go_to("")


def _folder(case: OpenCase) -> Path:
    return Path(case.case.folder or "")


def _why_fixed(case: OpenCase) -> str | None:
    if case.case.ad_hoc and not case.case.pack:
        return "This case's files were named when the dashboard was started."
    try:
        actions.settings_file(case.case)
    except AuditError as error:
        return str(error)
    return None
