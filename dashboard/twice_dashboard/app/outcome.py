"""What came of a form's callback, kept until the reader moves on."""

from collections.abc import Callable

import streamlit as st

from twice_audit.model.errors import AuditError
from twice_dashboard.app.components import notice
from twice_dashboard.app.markup import prose, put

_OUTCOME = "outcome"


def attempt(action: Callable[[], str], form: str = "") -> None:
    """`form` tells apart the forms of a page that shows an outcome beside each."""
    try:
        outcome = notice("clean", "Saved", action())
    except AuditError as error:
        outcome = notice("critical", "Not saved", prose(str(error)))
    st.session_state[_OUTCOME] = (st.query_params.to_dict(), form), outcome


def show_outcome(form: str = "") -> None:
    # Always there, so that what follows keeps its place and what is typed into it.
    with st.container():
        place, outcome = st.session_state.get(_OUTCOME, (None, None))
        if place == (st.query_params.to_dict(), form):
            put(outcome)
