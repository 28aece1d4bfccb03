"""The frame around every page: styles, the menu, and the case that the address names."""

from functools import cache, partial
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from twice_audit._errors import AuditError
from twice_dashboard.app.cases import OpenCase, OpenCases
from twice_dashboard.app.components import empty
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.app.view import Links, View
from twice_dashboard.pages import PAGES, Page

_HERE = Path(__file__).parent


def show_app(cases: OpenCases) -> None:
    st.set_page_config(page_icon=_asset("icon.svg"), layout="wide")
    st.html(_styles())
    pages = [
        st.Page(
            partial(_show_page, page, cases),
            title=f"{page.title} · Twice",
            url_path=page.path or "overview",
            default=not page.path,
        )
        for page in PAGES
    ]
    st.navigation(pages, position="hidden").run()


def _show_page(page: Page, cases: OpenCases) -> None:
    menu = st.container(key="menu")
    case = None
    try:
        case = cases.named(st.query_params.get("case"))
        with case.read() as index:
            page.show(View(cases, case, index))
    except AuditError as error:
        put(empty("This cannot be shown", prose(str(error))))
    with menu:
        put(_menu(page, cases, case))


def _menu(current: Page, cases: OpenCases, case: OpenCase | None) -> Markup:
    links = Links.within(case, cases) if case else Links()
    here = current.under or current.path
    items = (
        tag("a", page.title, href=links.to(page.path), aria_current=_if(page.path == here))
        for page in PAGES
        if not page.under
    )
    others = (
        tag("a", other.name, href=Links(other.name).to(here), aria_current=_if(other is case))
        for other in cases
    )
    chosen = tag("summary", tag("span.quiet", "Case "), case.name if case else "none")
    return tag(
        "header.menu",
        tag("a.brand", "Twice", href=links.to("")),
        tag("nav", items, aria_label="Pages"),
        tag("details.cases", chosen, tag("nav", others, aria_label="Cases")),
    )


def _if(current: bool) -> str | None:
    return "true" if current else None


@cache
def _asset(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


@cache
def _styles() -> str:
    sheets = sorted(_HERE.parent.glob("*/*.css"))
    return f"<style>{''.join(sheet.read_text(encoding='utf-8') for sheet in sheets)}</style>"
