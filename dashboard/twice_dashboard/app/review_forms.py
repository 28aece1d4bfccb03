"""The forms of the Reviews page.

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
from twice_dashboard.app.markup import put, tag
from twice_dashboard.app.outcome import attempt
from twice_dashboard.app.view import View
from twice_report.findings import decision_name, status_name

_NAME = "reviewer"
_SAVED = "reviews-saved"


def review_form(view: View, id: str, seen: Sequence[Matter]) -> None:
    if not _is_writable(view):
        return
    form, status, amount, why = _keys(view, id, "review", "status", "amount", "why")
    state, case, findings = st.session_state, view.case.case, counted(len(seen), "finding")

    def save() -> str:
        if not state[status]:
            raise AuditError("Choose what to mark it as.")
        made = actions.review(
            case, seen, state[status], by=_reviewer(), why=state[why], amount=state[amount]
        )
        return f"{findings} marked {status_name(made.status)}. Someone else can now sign that off."

    with st.form(form, enter_to_submit=False):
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
        _submit(f"Save for {findings}", save)


def correction_form(view: View, seen: Matter) -> None:
    if not _is_writable(view):
        return
    form, amount, why = _keys(view, seen.finding.id, "correction", "corrected", "reason")
    state, case = st.session_state, view.case.case

    def save() -> str:
        made = actions.correct_amount(case, seen, state[amount], by=_reviewer(), why=state[why])
        return f"The amount is {decision_name(made)}. Someone else can now sign that off."

    with st.form(form, enter_to_submit=False):
        left, right = st.columns(2)
        with left:
            _ask_name()
        right.text_input(
            "Amount really owed" if seen.finding.is_debt else "Amount really overpaid",
            placeholder=f"Such as 30.00; 0 for none; {actions.AS_FOUND} to undo",
            key=amount,
        )
        st.text_area("Why", key=why, height=68)
        _submit("Correct the amount", save)


def sign_off_form(view: View, review: Review) -> None:
    if not _is_writable(view):
        return

    def sign() -> str:
        with view.case.read() as index:
            actions.sign_off(view.case.case, index, review.id, by=_reviewer())
        return "The review is signed off."

    with st.form(_keys(view, review.id, "sign-off")[0], enter_to_submit=False):
        _ask_name()
        _submit("Sign off", sign)


def case_sign_off_form(view: View) -> None:
    if not _is_writable(view):
        return
    case, period = view.case.case, view.period
    seen = actions.case_state(case, view.index)

    def sign() -> str:
        with view.case.read(period) as index:
            actions.sign_off_case(case, index, by=_reviewer(), seen=seen)
        return f"The case is signed off for {period}."

    with st.form(_keys(view, "case", "sign-off")[0], enter_to_submit=False):
        _ask_name()
        _submit(f"Sign off the case for {period}", sign)


def _keys(view: View, id: str, *names: str) -> list[str]:
    """New ones after each save. That empties the form, and a late second click finds no button."""
    saved = st.session_state.get(_SAVED, 0)
    return [f"{name}-{view.case.name}-{id}-{saved}" for name in names]


def _submit(label: str, action: Callable[[], str]) -> None:
    saved = st.session_state.get(_SAVED, 0)

    def counted_action() -> str:
        outcome = action()
        st.session_state[_SAVED] = saved + 1
        return outcome

    def once() -> None:
        # A second click can come before the form is drawn anew.
        if st.session_state.get(_SAVED, 0) == saved:
            attempt(counted_action)

    st.form_submit_button(label, type="primary", on_click=once)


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
