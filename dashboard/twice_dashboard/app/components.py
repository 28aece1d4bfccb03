"""The parts that pages share. All take users' text as text; style.css gives them their look."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import streamlit as st
from markupsafe import Markup

from twice_audit.model.effects import Excess
from twice_audit.model.errors import AuditError
from twice_audit.model.wording import excess_words
from twice_dashboard.app.markup import Content, html, joined, prose, put, tag
from twice_dashboard.app.theme import GRADES
from twice_dashboard.app.view import Links
from twice_report.formats import grade_name

_MOST_THREAD_LINKS = 3
_OUTCOME = "outcome"
_NAME = "reviewer"


def heading(title: Content, *lead: Content) -> None:
    put(tag("h1", title), tag("p.lead", lead) if lead else None)


def section(title: Content, *lead: Content) -> None:
    put(tag("h2", title), tag("p.lead", lead) if lead else None)


def badge(grade: str, label: Content = None) -> Markup:
    """A verdict or a severity, as a shape and a word."""
    tone, shape = GRADES[grade]
    words = label or grade_name(grade)
    return tag(f"span.badge.{tone}", tag("span.shape", shape, aria_hidden="true"), words)


def notice(grade: str, title: Content, *text: Content) -> Markup:
    return tag(
        f"div.notice.{GRADES[grade].tone}",
        badge(grade, title),
        tag("p", text),
        role="alert" if grade == "critical" else "status",
    )


def empty(title: Content, *what_next: Content) -> Markup:
    return tag("div.empty", tag("strong", title), tag("p", what_next))


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Content]], numbers: Sequence[str] = ()
) -> Markup:
    """`numbers` names the columns that are set flush right. A row of one value spans them all."""
    styles = [".number" if header in numbers else "" for header in headers]

    def row(cell: str, values: Sequence[Content]) -> Markup:
        if len(values) == 1:
            return tag("tr", tag(cell, values, colspan=str(len(headers))))
        # A narrow screen sets each cell under its own heading.
        cells = zip(styles, values, headers, strict=True)
        return tag(
            "tr", (tag(cell + style, value, data_label=name) for style, value, name in cells)
        )

    body = tag("tbody", (row("td", values) for values in rows))
    return tag("div.table", tag("table", tag("thead", row("th", headers)), body))


def thread_links(threads: Sequence[str], links: Links) -> Markup:
    shown = threads[:_MOST_THREAD_LINKS]
    more = len(threads) - len(shown)
    anchors = (tag("a", thread, href=links.thread(thread)) for thread in shown)
    return joined(", ", (*anchors, f"and {more:,} more" if more else None))


def excess_text(excess: Sequence[Excess]) -> Markup:
    """A line for each currency, and another for what is only possible."""
    tones = {"confirmed": "div.toned.bad", "possible": "div.toned.warn"}
    return html(tag(tones[sure], words) for words, sure in excess_words(excess).items())


def block(text: str) -> Markup:
    """Text that keeps its lines."""
    return tag("div.lines", (tag("p", line.expandtabs(4)) for line in text.splitlines()))


def definitions(terms: Mapping[str, Content]) -> Markup:
    return tag(
        "dl", ((tag("dt", name), tag("dd", value)) for name, value in terms.items() if value)
    )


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


def _login() -> str | None:
    user = st.user
    return str(user.get("email") or user.get("sub")) if user.get("is_logged_in") else None


def reviewer() -> str:
    return _login() or str(st.session_state.get(_NAME, ""))


def ask_name() -> None:
    if login := _login():
        put(tag("p.quiet", "Your name, from your login"), tag("p", tag("strong", login)))
    else:
        st.text_input("Your name", key=_NAME)
