"""The frame around every page: the login, the menus, the case, its period, and its freshness."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

import streamlit as st
from markupsafe import Markup
from msgspec.structs import replace

from twice_audit.cases import Index, Reviews, period_of
from twice_audit.model.errors import AuditError
from twice_audit.model.periods import ALWAYS, Period
from twice_dashboard.app.access import Access
from twice_dashboard.app.address import follow_address, here
from twice_dashboard.app.cases import OpenCase, OpenCases
from twice_dashboard.app.components import empty, heading, notice
from twice_dashboard.app.login import LOG_OUT
from twice_dashboard.app.markup import Content, prose, put, tag
from twice_dashboard.app.pulse import show_pulse
from twice_dashboard.app.view import Links, View, Visit
from twice_dashboard.pages import PAGES, Page, new_case
from twice_dashboard.pages.set_up.status import why_failed
from twice_report.formats import when

_HERE = Path(__file__).parent
_MOST_QUARTERS = 8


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
    follow_address()
    name = st.query_params.get("case")
    case = cases.named(name)
    period, mistake = _period(case)
    visit = Visit(cases, case, Links.within(case, cases, period) if case else Links())
    _show_menus(page, visit)
    # Always there, so that a failure does not make Streamlit draw the page below anew.
    with st.container(key="banner"):
        st.html(f"<script>{_assets('app/page.js')}</script>", unsafe_allow_javascript=True)
        if st.user.get("is_logged_in"):
            put(_account(str(st.user.get("email"))))
        if mistake:
            put(notice("warning", "No period is set", mistake))
        if case and case.failure and case.revision and page.show and not case.is_busy:
            since = f"What follows is the audit as of {when(case.checked)}. "
            put(notice("critical", "Out of date", since, why_failed(case), " ", _to_set_up(visit)))
    try:
        if len(cases) and not case:
            put(empty(f"No case named “{name}” is open", "Choose one from the menu above."))
        elif page.without_audit:
            page.without_audit(visit)
        elif not case:
            new_case.show(visit)
        elif case.is_busy:
            put(empty("The audit is running", "This page appears when it is done."))
        elif not case.revision:
            put(empty("This case has no audit yet", _to_set_up(visit)))
        elif page.show:
            with case.read(period) as index:
                page.show(View(cases, case, index, _reviews(case, index)))
    except AuditError as error:
        put(empty("This cannot be shown", prose(str(error))))
    # Last, so that page.js knows all above it to be of this search. Quoted as JavaScript does.
    put(tag("span", data_searched=quote(st.query_params.get("q", ""), safe="!*'()")))


def _period(case: OpenCase | None) -> tuple[Period, str | None]:
    """With what is wrong with the one that the address asks for."""
    if not case:
        return ALWAYS, None
    try:
        return period_of(case.case, *(st.query_params.get(n) or None for n in ("from", "to"))), None
    except AuditError as error:
        return period_of(case.case), str(error)


def _show_menus(page: Page, visit: Visit) -> None:
    cases, case, links = visit.cases, visit.case, visit.links
    here = page.path if page.under is None else page.under
    with st.container(key="menu", horizontal=True, vertical_alignment="center", wrap=False):
        put(tag("header.menu", tag("a.brand", tag("span", "Twice"), href=links.to(""))))
        show_pulse(cases, case)
        periods = (
            period_menu(links.period, page.path, _extent(case)) if case and case.revision else None
        )
        put(tag("div.drops", periods, case_menu(visit, here) if len(cases) else None))
    offered = (each for each in PAGES if each.under is None and (len(cases) or each.needs_no_case))
    items = (link(p.title, links.to(p.path), is_current=p.path == here) for p in offered)
    with st.container(key="pages"):
        put(tag("nav.pages", items, aria_label="Pages"))


def _extent(case: OpenCase) -> list[int | None]:
    with suppress(AuditError), case.read(ALWAYS) as index:
        summary = index.summary()
        return [summary.first, summary.last, *(each.start for each in summary.over_time[-1:])]
    return []


def _to_set_up(visit: Visit) -> Markup:
    return tag("a", "Go to the case's set-up.", href=visit.links.to("setup"))


def _reviews(case: OpenCase, index: Index) -> Reviews:
    try:
        return case.reviews(index)
    except AuditError as error:
        put(notice("critical", "No review is shown", prose(str(error))))
        return Reviews((), index)


def _account(email: str) -> Markup:
    # Relative, so that the browser follows it and page.js does not.
    log_out = tag("a", "Log out", href=f".{LOG_OUT}")
    return tag("p.quiet.account", "Logged in as ", tag("strong", email), " · ", log_out)


@cache
def _assets(pattern: str) -> str:
    return "".join(file.read_text("utf-8") for file in sorted(_HERE.glob(pattern)))


def link(words: Content, address: str, *, is_current: bool) -> Markup:
    return tag("a", words, href=address, aria_current="true" if is_current else None)


def case_menu(visit: Visit, path: str) -> Markup:
    cases = (
        link(case.name, visit.links.of(case).to(path), is_current=case is visit.case)
        for case in visit.cases
    )
    new = tag("a.new", "New case", href=visit.links.to("new"))
    chosen = visit.case.name if visit.case else "none"
    return _drop("cases", "Case", chosen, tag("nav", cases, new, aria_label="Cases"))


def period_menu(period: Period, path: str, times: Iterable[int | None]) -> Markup:
    """It offers the quarters that lie between these times."""

    def address(other: Period) -> str:
        days = {"from": other.first, "to": other.last}
        return here(
            path, page=None, **{name: str(day) if day else None for name, day in days.items()}
        )

    def field(label: str, name: str, day: date | None) -> Markup:
        box = tag("input", type="date", name=name, value=str(day or ""), max="9999-12-31")
        return tag("label", label, box)

    days = sorted(period.day_of(time) for time in times if time)
    quarters = dict(_quarters(days[0], days[-1], period)) if days else {}
    offered = {"All dates": replace(ALWAYS, zone=period.zone), **quarters}
    links = (link(name, address(each), is_current=each == period) for name, each in offered.items())
    form = tag(
        "form",
        field("From", "from", period.first),
        field("To", "to", period.last),
        tag("p.quiet", f"Both days are included, in {period.zone}."),
        tag("button", "Set the period"),
        action=address(ALWAYS),
    )
    named = (name for name, each in offered.items() if each == period)
    chosen = next(named, f"{period.first or '…'} to {period.last or '…'}")
    return _drop("periods", "Period", chosen, tag("nav", links, form, aria_label="Periods"))


def _quarters(first: date, last: date, like: Period) -> Iterator[tuple[str, Period]]:
    """Newest first."""
    begin, end = (day.year * 4 + (day.month - 1) // 3 for day in (first, last))
    for number in range(end, begin - 1, -1)[:_MOST_QUARTERS]:
        start, after = (date(n // 4, n % 4 * 3 + 1, 1) for n in (number, number + 1))
        name = f"Q{number % 4 + 1} {number // 4}"
        yield name, replace(like, first=start, last=after - timedelta(1))


def _drop(name: str, label: str, chosen: str, content: Markup) -> Markup:
    return tag(
        f"details.drop.{name}", tag("summary", tag("span.quiet", f"{label} "), chosen), content
    )
