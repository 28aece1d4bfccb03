"""Telling an open page how fresh its audit is, and when to draw itself again.

The page asks over plain HTTP (see page.js). Streamlit's own timer will not do: a tick that crosses
a change of page is run as the old page's, which leaves the new one blank.
"""

import hashlib
import secrets
import time

import streamlit as st
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from twice_audit.model.wording import as_datetime
from twice_dashboard.app.cases import OpenCase, OpenCases
from twice_dashboard.app.components import badge
from twice_dashboard.app.markup import html, put, tag
from twice_dashboard.app.view import Links

# Only a page that was drawn knows it.
_PATH = f"pulse/{secrets.token_urlsafe()}"
_BEHIND_NANOSECONDS = 15 * 10**9


def pulse_route(cases: OpenCases) -> Route:
    def answer(request: Request) -> JSONResponse:
        case = cases.named(request.query_params.get("case"))
        cases.keep_up(case)
        told = {"state": _state(cases), "freshness": _freshness(case)}
        return JSONResponse(told, headers={"Cache-Control": "no-store"})

    return Route(f"/{_PATH}", answer)


def show_pulse(cases: OpenCases, case: OpenCase | None) -> None:
    """Call it before anything is read, so that no change goes unseen."""
    address = Links(case.name if case else None).to(_PATH)
    marks = {"data_pulse": address, "data_state": _state(cases), "data_run": secrets.token_hex(8)}
    put(tag("span.freshness", _freshness(case), **marks))
    # Hidden. The page presses it.
    st.button("Draw again", key="redraw")
    if case and case.is_busy:
        case.keep_up(0)


def _state(cases: OpenCases) -> str:
    return hashlib.sha256(ascii(cases.state()).encode()).hexdigest()[:16]


def _freshness(case: OpenCase | None) -> Markup:
    if not case or not case.revision:
        return html(None)
    if case.is_busy:
        return html("Updating")
    if case.failure:
        return badge("critical", "Out of date")
    if time.time_ns() - case.checked > _BEHIND_NANOSECONDS:
        return html(f"Updating · as of {as_datetime(case.checked):%b %d %H:%M} UTC")
    return html(f"As of {as_datetime(case.checked):%H:%M:%S} UTC")
