"""What came of a form's callback, kept until the reader moves on."""

from collections.abc import Callable

import streamlit as st

from twice_audit.model.errors import AuditError
from twice_dashboard.app.components import notice
from twice_dashboard.app.markup import prose, put

_OUTCOME = "outcome"


def attempt(action: Callable[[], str]) -> None:
    try:
        outcome = notice("clean", "Saved", action())
    except AuditError as error:
        outcome = notice("critical", "Not saved", prose(str(error)))
    st.session_state[_OUTCOME] = st.query_params.to_dict(), outcome


def show_outcome() -> None:
    # Always there, so that what follows keeps its place and what is typed into it.
    with st.container():
        place, outcome = st.session_state.get(_OUTCOME, (None, None))
        if place == st.query_params.to_dict():
            put(outcome)
