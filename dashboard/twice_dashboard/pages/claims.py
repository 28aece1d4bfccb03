"""The guard's open claims, or the one that `id` names with the forms to settle or release it."""

import streamlit as st
from markupsafe import Markup

from twice_audit import actions
from twice_audit.model.claims import OpenClaim
from twice_audit.model.errors import AuditError
from twice_audit.model.wording import counted
from twice_dashboard.app.address import PAGE_SIZE, paged
from twice_dashboard.app.components import (
    ask_name,
    attempt,
    badge,
    definitions,
    empty,
    heading,
    notice,
    reviewer,
    section,
    show_outcome,
    table,
)
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.app.view import View
from twice_report.claims import DECISION_COLUMNS, NONE_OPEN, claim_view, decided_words, decision_row

_LEAD = "Requests that the guard will not send again until a person says what became of them."


def show(view: View) -> None:
    id = st.query_params.get("id")
    heading("Claims", tag("a", "All claims", href=view.links.to("claims")) if id else _LEAD)
    show_outcome()
    try:
        found = view.index.open_claims()
        decided = actions.decided_claims(view.case.case) if id is None else []
    except AuditError as error:
        put(notice("info", "No ledger to read", str(error)))
        return
    if id is None:
        _show_all(view, found)
        if decided:
            section("Decided", f"The latest {PAGE_SIZE}." * (len(decided) > PAGE_SIZE))
            put(table(DECISION_COLUMNS, map(decision_row, decided[:PAGE_SIZE])))
    elif one := next((each for each in found if each.claim.id == id), None):
        put(_card(view, one, is_link=False))
        _forms(view, one)
    else:
        put(empty("This claim is not open", "It was answered, settled or released."))


def _show_all(view: View, found: list[OpenClaim]) -> None:
    if not found:
        put(empty("Nothing is waiting", prose(f"{NONE_OPEN} `twice run --guard` turns it on.")))
        return
    shown, pager = paged("claims", found, PAGE_SIZE)
    count = tag("div.pager", tag("span.count", counted(len(found), "open claim")))
    put(count, (_card(view, each, is_link=True) for each in shown), pager)


def _card(view: View, found: OpenClaim, *, is_link: bool) -> Markup:
    told = claim_view(found)
    address = view.links.to("claims", id=told.id)
    thread = tag("a", told.thread, href=view.links.thread(told.thread)) if found.effect else None
    return tag(
        "article.card.destination.claim",
        tag(
            "header",
            tag("h3", told.title),
            badge("warning" if found.claim.held else "info", told.status),
            tag("a.button", "Decide", href=address, aria_label=f"Decide on {told.id}")
            if is_link
            else None,
        ),
        definitions({"Claim": tag("code", told.id), "Thread": thread or told.thread, **told.facts}),
    )


def _forms(view: View, found: OpenClaim) -> None:
    told, case, state = claim_view(found), view.case.case, st.session_state
    id_key, answer_key = (f"{name}-{told.id}" for name in ("provider-id", "answer"))

    def settle() -> str:
        answer = state.get(answer_key, "").strip().encode() or None
        provider_id = state.get(id_key, "").strip() or None
        thread = actions.settle_claim(
            case, told.id, by=reviewer(), answer=answer, provider_id=provider_id
        )
        return decided_words(told.id, thread, "settled")

    def release() -> str:
        return decided_words(
            told.id, actions.release_claim(case, told.id, by=reviewer()), "released"
        )

    ask_name()
    section("Settle", told.settling)
    with st.form(f"settle-{told.id}", enter_to_submit=False):
        if not found.claim.has_answer:
            st.text_input("The provider's id for it", found.provider_id or "", key=id_key)
            st.text_area("The answer's body, if the app needs more than the id", key=answer_key)
        st.form_submit_button("Settle", type="primary", on_click=attempt, args=(settle,))
    section("Release", told.releasing)
    st.button("Release", on_click=attempt, args=(release,))
