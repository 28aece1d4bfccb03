"""Reviews: the groups, one finding or review, and the forms to decide and sign off."""

from collections.abc import Callable, Sequence
from typing import get_args

import streamlit as st

from twice_audit import actions
from twice_audit.cases import closing_of
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Finding
from twice_audit.model.reviews import Matter, Review, Status
from twice_audit.model.summary import FindingGroup
from twice_audit.model.wording import counted, in_words
from twice_dashboard.app.address import PAGE_SIZE, show_page
from twice_dashboard.app.cards import finding_cards, group_place, review_totals
from twice_dashboard.app.components import (
    ask_name,
    attempt,
    badge,
    empty,
    heading,
    notice,
    reviewer,
    section,
    show_outcome,
    table,
)
from twice_dashboard.app.markup import Content, joined, put, tag
from twice_dashboard.app.view import View
from twice_report.findings import (
    GroupView,
    closing_words,
    decision_name,
    group_views,
    review_view,
    stated,
    status_name,
    upheld_words,
)
from twice_report.formats import rule_title
from twice_report.overview import headline, unfinished_words
from twice_report.text import lines_of

_MOST_ROWS = 200
_SAVED = "reviews-saved"


def show(view: View) -> None:
    id = st.query_params.get("id")
    if id is None:
        _show_all(view)
    elif group := view.index.group_named(id):
        _show_group(view, group)
    elif review := view.reviews.named(id):
        _show_review(view, review)
    elif (finding := view.index.finding(id)) or view.reviews.history(id):
        _show_finding(view, id, finding)
    else:
        back = tag("a", "See all groups", href=view.links.to("reviews"))
        put(empty("No finding, group or review has that id", back))


def _show_all(view: View) -> None:
    reviews, groups = view.reviews, view.index.summary().groups
    heading("Reviews", "What people decided about the findings. A second person signs each off.")
    show_outcome()
    put(review_totals(headline(view.index.totals(), reviews), view.links))
    if waiting := reviews.awaiting_sign_off():
        section("Waiting for a sign-off")
        put(_log(view, [review for review, _ in waiting]))
    section("Groups", "Findings with the same rule, node and cause can be reviewed at once.")

    def row(told: GroupView) -> tuple[Content, ...]:
        title = tag("a.strong", told.title, href=view.links.review(told.group.id))
        name = (title, tag("div.quiet", group_place(told)))
        return badge(told.group.severity), name, told.group.count, told.still_open, told.reviewed

    headers = ("Severity", "What and where", "Findings", "Open", "Reviewed")
    rows = table(headers, map(row, group_views(groups, reviews)), numbers=("Findings", "Open"))
    put(rows if groups else empty("Nothing was found", "So there is nothing to review."))
    _show_closing(view)
    if reviews.all:
        section("History", "Newest first. A review is never changed or removed.")
        put(_log(view, reviews.all[::-1]))


def _show_closing(view: View) -> None:
    section("The whole case", "A second person signs off its evidence and reviews as they are.")
    closing = closing_of(view.index, view.reviews)
    if closing and not closing.changed:
        put(notice("clean", "Signed off", closing_words(closing)))
        return
    if closing:
        put(notice("warning", "Changed since its sign-off", closing_words(closing)))
    put(tag("p.quiet", unfinished_words(view.index.totals(), view.reviews)))
    case_sign_off_form(view)


def _show_group(view: View, group: FindingGroup) -> None:
    found = view.index.members(group)
    (told,) = group_views([group], view.reviews)
    heading(told.title, joined(" · ", (counted(group.count, "finding"), group_place(told))))
    show_outcome()
    review_form(view, group.id, list(view.index.matters(found.rows())))
    show_page("reviews", found, "finding", lambda some: finding_cards(some, view))


def _show_finding(view: View, id: str, finding: Finding | None) -> None:
    heading(rule_title(finding.rule) if finding else "The evidence no longer gives this finding")
    show_outcome()
    if finding:
        put(finding_cards([finding], view))
        (seen,) = view.index.matters([finding])
        if "correct" in st.query_params:
            correction_form(view, seen)
            put(tag("p", tag("a", "Mark it instead", href=view.links.review(id))))
        else:
            review_form(view, id, [seen])
            if finding.nature == "harm" and not view.case.case.pack:
                link = view.links.to("reviews", id=id, correct="amount")
                put(tag("p", tag("a", "Correct the amount", href=link)))
    if history := view.reviews.history(id):
        section("History", "Newest first.")
        put(_log(view, [review for review, _ in reversed(history)]))


def _show_review(view: View, review: Review) -> None:
    told = review_view(review, view.reviews)
    upheld, signed = told.upheld, told.signed
    stands = f"It stands for {len(upheld):,} of its {counted(len(review.covers), 'finding')}."
    heading(f"Review {review.id}", stands)
    show_outcome()
    put(tag("p.card", upheld_words(told, view.reviews)))
    if upheld and not signed:
        sign_off_form(view, review)
    rest = len(upheld[PAGE_SIZE:])
    put(
        finding_cards(upheld[:PAGE_SIZE], view),
        tag("p.more", f"and {rest:,} more") if rest else None,
    )


def _log(view: View, reviews: Sequence[Review]) -> Content:
    def row(review: Review) -> tuple[Content, ...]:
        _, signed, upheld, recovered = review_view(review, view.reviews)
        link, amount = view.links.review(review.id), in_words(recovered)
        can_sign = not view.case.case.pack and upheld
        unsigned = tag("a.nowrap", "Sign off", href=link) if can_sign else tag("span.quiet", "no")
        return (
            tag("a.nowrap", stated(review.at), href=link),
            tag("span.id", review.by),
            (tag("span.nowrap", decision_name(review)), tag("div.quiet.nowrap", amount)),
            len(review.covers),
            [tag("div", line) for line in lines_of(review.why)],
            tag("span.id", signed.by) if signed else unsigned,
        )

    headers = ("When", "Who", "Marked", "Findings", "Why", "Signed off by")
    rest = len(reviews[_MOST_ROWS:])
    more = tag("p.more", f"and {rest:,} more, which the workpaper has") if rest else None
    return table(headers, map(row, reviews[:_MOST_ROWS]), numbers=("Findings",)), more


def review_form(view: View, id: str, seen: Sequence[Matter]) -> None:
    if not _is_writable(view):
        return
    form, status, amount, why = _keys(view, id, "review", "status", "amount", "why")
    state, case, findings = st.session_state, view.case.case, counted(len(seen), "finding")

    def save() -> str:
        if not state[status]:
            raise AuditError("Choose what to mark it as.")
        made = actions.review(
            case, seen, state[status], by=reviewer(), why=state[why], amount=state[amount]
        )
        return f"{findings} marked {status_name(made.status)}. Someone else can now sign that off."

    with st.form(form, enter_to_submit=False):
        st.radio("Mark as", get_args(Status), None, status_name, key=status, horizontal=True)
        left, right = st.columns(2)
        with left:
            ask_name()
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
        made = actions.correct_amount(case, seen, state[amount], by=reviewer(), why=state[why])
        return f"The amount is {decision_name(made)}. Someone else can now sign that off."

    with st.form(form, enter_to_submit=False):
        left, right = st.columns(2)
        with left:
            ask_name()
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
            actions.sign_off(view.case.case, index, review.id, by=reviewer())
        return "The review is signed off."

    with st.form(_keys(view, review.id, "sign-off")[0], enter_to_submit=False):
        ask_name()
        _submit("Sign off", sign)


def case_sign_off_form(view: View) -> None:
    if not _is_writable(view):
        return
    case, period = view.case.case, view.period
    seen = actions.case_state(case, view.index)

    def sign() -> str:
        with view.case.read(period) as index:
            actions.sign_off_case(case, index, by=reviewer(), seen=seen)
        return f"The case is signed off for {period}."

    with st.form(_keys(view, "case", "sign-off")[0], enter_to_submit=False):
        ask_name()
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
