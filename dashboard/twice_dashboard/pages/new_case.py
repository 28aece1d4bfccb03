"""Making a case. It is also what a dashboard with none shows."""

import streamlit as st

from twice_audit.model.errors import AuditError
from twice_audit.set_up.kept_cases import LONGEST_NAME, can_be_copied
from twice_dashboard.app.address import go_to
from twice_dashboard.app.components import heading, notice
from twice_dashboard.app.markup import put, tag
from twice_dashboard.app.view import Visit

_LEAD = (
    "Twice shows what a LangGraph app paid or sent twice, why, and what it cost. Name a case, then "
    "add the app's checkpoint database and the provider's exports."
)


def show(visit: Visit) -> None:
    cases, case = visit.cases, visit.case
    heading("New case", _LEAD)
    with st.container(key="enter-submits"), st.form("new-case", width=640):
        name = st.text_input(
            "Name of the case", max_chars=LONGEST_NAME, placeholder="Refunds, first quarter"
        )
        can_copy = case and not case.is_kept and can_be_copied(case.case)
        is_copy = can_copy and st.checkbox("Begin with the open case's evidence and settings")
        is_sent = st.form_submit_button("Make the case", type="primary")
    put(
        tag(
            "p.quiet",
            f"It is kept in {cases.home}, and is there again when the dashboard is next started. "
            "Everyone who can open this dashboard can read it.",
        )
    )
    if is_sent:
        try:
            made = cases.make(name, case.case if case and is_copy else None)
        except AuditError as error:
            put(notice("critical", "Not made", str(error)))
        else:
            go_to("setup", case=made.name)
