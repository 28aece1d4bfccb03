"""The gate in front of every route. Streamlit's own login guards only what a script draws."""

import json
from collections.abc import Mapping
from http.cookies import SimpleCookie
from urllib.parse import quote, unquote

from markupsafe import Markup
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.auth_util import get_cookie_with_chunks, get_origin_from_redirect_uri
from streamlit.user_info import generate_login_redirect_url
from streamlit.web.server.server_util import get_cookie_secret
from streamlit.web.server.starlette.starlette_app_utils import decode_signed_value
from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME

from twice_dashboard.app.access import Access

LOG_OUT = "/auth/logout"
_LOG_IN, _CALLBACK = "/login", "/oauth2callback"
_OPEN = ("/auth/login", LOG_OUT, "/_stcore/health")
_WANTED = "twice_wanted"
_SECONDS_TO_LOG_IN = 900
_UNSTORED = {"Cache-Control": "no-store"}
_PAGE = Markup(
    """<!doctype html><html lang="en"><meta charset="utf-8"><title>Twice</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<style>
:root {{ color-scheme: light dark; font: 1rem/1.5 system-ui, sans-serif }}
body {{ max-width: 32rem; margin: 18vh auto; padding: 0 1rem; overflow-wrap: anywhere }}
button {{ font: inherit; padding: .5rem 1.2rem; border: 0; border-radius: .5rem; cursor: pointer;
  color: white; background: #3b5fcb }}
</style>
<h1>{title}</h1><p>{why}</p>
<form action="{to}"><input type="hidden" name="wanted" value="{wanted}"><button>{do}</button></form>
</html>"""
)


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        # A cookie stays valid after a log-out, so only the logins listed here count.
        self._logins: set[bytes] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request, path = HTTPConnection(scope), scope["path"]
        login = _login_in(request.cookies)
        if path == LOG_OUT:
            self._logins.discard(login)
        if path in _OPEN:
            await self._app(scope, receive, send)
        elif path == _LOG_IN:
            await _start_login(request)(scope, receive, send)
        elif path == _CALLBACK:
            await (await self._end_login(request, receive))(scope, receive, send)
        elif not (refusal := self._refusal(request, login)):
            await self._admit(login, scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await refusal(scope, receive, send)

    def _refusal(self, request: HTTPConnection, login: bytes) -> Response | None:
        if login not in self._logins:
            why = "Your login has ended. " * bool(login) + "Log in to read this audit."
            path, query = request.scope["raw_path"], request.scope["query_string"]
            wanted = (path + b"?" * bool(query) + query).decode("latin-1")
            return _page(401, "Twice", why, "Log in", _LOG_IN, wanted)
        refusal = self._access.refusal(json.loads(login))
        return _page(403, "You may not enter", refusal, "Log out", LOG_OUT) if refusal else None

    async def _admit(self, login: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        async def until_log_out() -> Message:
            """Another tab's session would outlive it."""
            message = await receive()
            if scope["type"] == "websocket" and login not in self._logins:
                return {"type": "websocket.disconnect", "code": 1008}
            return message

        async def unstored(message: Message) -> None:
            if message["type"] == "http.response.start" and not scope["path"].startswith(
                "/static/"
            ):
                MutableHeaders(scope=message).update(_UNSTORED)
            await send(message)

        await self._app(scope, until_log_out, unstored)

    async def _end_login(self, request: HTTPConnection, receive: Receive) -> Response:
        """Streamlit answers with a redirect to `/` whatever happened, and a cookie if it worked."""
        cookies: list[str] = []

        async def note(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookies.extend(MutableHeaders(scope=message).getlist("set-cookie"))

        await self._app(request.scope, receive, note)
        given = {name: c.value for text in cookies for name, c in SimpleCookie(text).items()}
        wanted, answer = unquote(request.cookies.get(_WANTED, "/")), request.query_params
        response: Response = RedirectResponse("/", 302)
        if login := _login_in(given):
            self._logins.add(login)
            # After the origin and a slash, no text can lead to another site.
            response = RedirectResponse(f"{_origin()}/{wanted.lstrip('/')}", 302)
        elif "error" in answer or "code" in answer:
            why = "It could not be completed. The terminal that started the dashboard says why."
            if "error" in answer:
                why = f"The identity provider answered “{answer['error'][:60]}”."
            response = _page(401, "The login failed", why, "Log in", _LOG_IN, wanted)
        for cookie in cookies:
            response.headers.append("set-cookie", cookie)
        return response


def _start_login(request: HTTPConnection) -> Response:
    response = RedirectResponse(generate_login_redirect_url("default"), 302)
    wanted = quote(request.query_params.get("wanted", "/"), safe="")
    response.set_cookie(_WANTED, wanted, _SECONDS_TO_LOG_IN, httponly=True)
    return response


def _login_in(cookies: Mapping[str, str]) -> bytes:
    """The claims that Streamlit signed, as JSON. Empty if there are none."""

    def signed(name: str) -> bytes | None:
        value = cookies.get(name, "").encode()
        return decode_signed_value(get_cookie_secret(), name, value) if value else None

    return get_cookie_with_chunks(signed, USER_COOKIE_NAME) or b""


def _origin() -> str:
    """A login's cookies work only at the address that the identity provider returns to."""
    return get_origin_from_redirect_uri() or ""


def _page(status: int, title: str, why: str, do: str, to: str, wanted: str = "/") -> Response:
    page = _PAGE.format(title=title, why=why, do=do, to=_origin() + to, wanted=wanted)
    return HTMLResponse(page, status, _UNSTORED)
