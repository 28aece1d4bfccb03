"""The frame around every page: the login, the menu, the case, and how fresh its audit is."""

import time
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from twice_audit.cases import Index, Reviews
from twice_audit.model.errors import AuditError
from twice_audit.model.wording import as_datetime
from twice_dashboard.app.access import Access
from twice_dashboard.app.cases import OpenCase, OpenCases
from twice_dashboard.app.components import badge, empty, heading, notice
from twice_dashboard.app.login import LOG_OUT
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.app.uploads import upload_form
from twice_dashboard.app.view import Links, View
from twice_dashboard.pages import PAGES, Page
from twice_report.formats import when

_HERE = Path(__file__).parent
# How often to look for new evidence, in the case being read and in the others.
_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_FOR_OTHERS = 20
_BEHIND_NANOSECONDS = 15 * 10**9
_WELCOME = (
    "Twice shows what a LangGraph app did twice, why, and what it cost. Upload what you have, or "
    "record a run with `twice run -- python app.py` and start the dashboard again."
)


def show_app(cases: OpenCases, access: Access) -> None:
    st.set_page_config(page_icon=_assets("app/icon.svg"), layout="wide")
    st.html(f"<style>{_assets('**/*.css')}</style>")
    pages = [
        st.Page(
            partial(_show_page, page, cases),
            title=f"{page.title} · Twice",
            url_path=page.path or "overview",
            default=not page.path,
        )
        for page in PAGES
    ]
    chosen = st.navigation(pages, position="hidden")
    # The gate has admitted them, but Streamlit knows a login only at the address that it is for.
    if access.allowed and not st.user.get("is_logged_in"):
        heading("Wrong address", prose("Open the dashboard at the address in its `redirect_uri`."))
    else:
        chosen.run()


def _show_page(page: Page, cases: OpenCases) -> None:
    name, drawn = st.query_params.get("case"), cases.state()
    case = cases.named(name)
    with st.container(key="menu", horizontal=True, vertical_alignment="center", wrap=False):
        links = Links.within(case, cases) if case else Links()
        put(_menu(page, (each for each in PAGES if len(cases) or each.without_case), links))
        if len(cases):
            _follow(cases, case, drawn)
            put(_case_menu(page, cases, case))
    # Always there, so that a failure does not make Streamlit draw the page below anew.
    with st.container(key="banner"):
        st.html(f"<script>{_assets('app/links.js')}</script>", unsafe_allow_javascript=True)
        if st.user.get("is_logged_in"):
            put(_account(str(st.user.get("email"))))
        if case and case.failure:
            since = f"What follows is the audit as of {when(case.checked)}. "
            put(notice("critical", "Out of date", since, prose(case.failure)))
    try:
        if case:
            with case.read() as index:
                page.show(View(cases, case, index, _reviews(case, index)))
        elif len(cases):
            put(empty(f"No case named “{name}” is open", "Choose one from the menu above."))
        elif page.without_case:
            page.without_case(links)
        else:
            heading("Open some evidence", prose(_WELCOME))
            upload_form(cases, None)
    except AuditError as error:
        put(empty("This cannot be shown", prose(str(error))))


def _reviews(case: OpenCase, index: Index) -> Reviews:
    try:
        return case.reviews(index)
    except AuditError as error:
        put(notice("critical", "No review is shown", prose(str(error))))
        return Reviews((), index)


@st.fragment(run_every=_SECONDS_BETWEEN_LOOKS)
def _follow(cases: OpenCases, current: OpenCase | None, drawn: object) -> None:
    for case in cases:
        case.keep_up(_SECONDS_BETWEEN_LOOKS if case is current else _SECONDS_FOR_OTHERS)
    if cases.state() != drawn:
        st.rerun()
    put(tag("span.freshness", _freshness(current) if current else None))


def _freshness(case: OpenCase) -> str:
    if case.failure:
        return badge("critical", "Out of date")
    if time.time_ns() - case.checked > _BEHIND_NANOSECONDS:
        return f"Updating · as of {as_datetime(case.checked):%b %d %H:%M} UTC"
    return f"As of {as_datetime(case.checked):%H:%M:%S} UTC"


def _menu(current: Page, pages: Iterable[Page], links: Links) -> Markup:
    here = current.under or current.path
    items = (
        tag("a", page.title, href=links.to(page.path), aria_current=_if(page.path == here))
        for page in pages
        if not page.under
    )
    return tag(
        "header.menu",
        tag("a.brand", "Twice", href=links.to("")),
        tag("nav", items, aria_label="Pages"),
    )


def _case_menu(page: Page, cases: OpenCases, current: OpenCase | None) -> Markup:
    here = page.under or page.path
    items = (
        tag("a", case.name, href=Links(case.name).to(here), aria_current=_if(case is current))
        for case in cases
    )
    chosen = tag("summary", tag("span.quiet", "Case "), current.name if current else "none")
    return tag("details.cases", chosen, tag("nav", items, aria_label="Cases"))


def _if(current: bool) -> str | None:
    return "true" if current else None


def _account(email: str) -> Markup:
    # Relative, so that the browser follows it and links.js does not.
    log_out = tag("a", "Log out", href=f".{LOG_OUT}")
    return tag("p.quiet.account", "Logged in as ", tag("strong", email), " · ", log_out)


@cache
def _assets(pattern: str) -> str:
    return "".join(file.read_text("utf-8") for file in sorted(_HERE.glob(pattern)))
