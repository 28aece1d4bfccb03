"""The forms that write to the reviews.

Each acts in a callback. Streamlit calls the one from the run that drew the form, so a review is of
what was on the screen, and not of what the evidence has become since.
"""

from collections.abc import Callable, Sequence
from typing import get_args

import streamlit as st

from twice_audit import actions
from twice_audit.model.errors import AuditError
from twice_audit.model.reviews import Matter, Review, Status
from twice_audit.model.wording import counted
from twice_dashboard.app.components import notice
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.app.view import View
from twice_report.review_words import status_name

_OUTCOME = "review-outcome"
_NAME = "reviewer"


def show_outcome() -> None:
    # Always there, so that what follows keeps its place and what is typed into it.
    with st.container():
        place, outcome = st.session_state.get(_OUTCOME, (None, None))
        if place == st.query_params.to_dict():
            put(outcome)


def review_form(view: View, id: str, seen: Sequence[Matter]) -> None:
    if not _is_writable(view):
        return
    status, amount, why = (f"{name}-{view.case.name}-{id}" for name in ("status", "amount", "why"))
    state, case, findings = st.session_state, view.case.case, counted(len(seen), "finding")

    def save() -> str:
        if not state[status]:
            raise AuditError("Choose what to mark it as.")
        made = actions.review(
            case, seen, state[status], by=_reviewer(), why=state[why], amount=state[amount]
        )
        state[status], state[amount], state[why] = None, "", ""
        return f"{findings} marked {status_name(made.status)}. Someone else can now sign that off."

    with st.form(f"review-{id}", enter_to_submit=False):
        st.radio("Mark as", get_args(Status), None, status_name, key=status, horizontal=True)
        left, right = st.columns(2)
        with left:
            _ask_name()
        right.text_input(
            "Amount recovered so far",
            placeholder="If recovered, empty means all the confirmed excess",
            key=amount,
        )
        st.text_area("Why", key=why, height=68)
        st.form_submit_button(
            f"Save for {findings}", type="primary", on_click=_attempt, args=(save,)
        )


def sign_off_form(view: View, review: Review) -> None:
    if not _is_writable(view):
        return

    def sign() -> str:
        with view.case.read() as index:
            actions.sign_off(view.case.case, index, review.id, by=_reviewer())
        return "The review is signed off."

    with st.form(f"sign-off-{review.id}", enter_to_submit=False):
        _ask_name()
        st.form_submit_button("Sign off", type="primary", on_click=_attempt, args=(sign,))


def _attempt(action: Callable[[], str]) -> None:
    try:
        outcome = notice("clean", "Saved", action())
    except AuditError as error:
        outcome = notice("critical", "Not saved", prose(str(error)))
    st.session_state[_OUTCOME] = st.query_params.to_dict(), outcome


def _is_writable(view: View) -> bool:
    try:
        actions.writable_folder(view.case.case)
    except AuditError as error:
        put(notice("info", "Read only", str(error)))
        return False
    return True


def _login() -> str | None:
    user = st.user
    return str(user.get("email") or user.get("sub")) if user.get("is_logged_in") else None


def _reviewer() -> str:
    return _login() or str(st.session_state.get(_NAME, ""))


def _ask_name() -> None:
    if login := _login():
        put(tag("p.quiet", "Your name, from your login"), tag("p", tag("strong", login)))
    else:
        st.text_input("Your name", key=_NAME)
