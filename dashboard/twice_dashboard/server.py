"""Serving the dashboard until it is told to stop."""

import os
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.middleware import Middleware

from twice_audit.model.errors import AuditError
from twice_dashboard.app.access import Access
from twice_dashboard.app.cases import OpenCases
from twice_dashboard.app.login import Gate
from twice_dashboard.app.own_account import OwnAccount, can_tell_accounts
from twice_dashboard.app.pulse import pulse_route
from twice_dashboard.app.theme import STREAMLIT_THEME
from twice_dashboard.pages.set_up.files import MOST_MEGABYTES
from twice_dashboard.shell import show_app

_USUAL_PORTS = range(8501, 8521)
# These outrank a Streamlit configuration that the user keeps for other apps.
_CONFIG = {
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": MOST_MEGABYTES,
    "browser.gatherUsageStats": False,
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    **STREAMLIT_THEME,
}


class Server:
    """Making one refuses what cannot be served, before any evidence is read."""

    def __init__(self, access: Access, port: int | None) -> None:
        self._access = access
        self.port = _free_port(access.host, port)
        self.config = {
            **_CONFIG,
            "server.address": access.host,
            "server.allowedHosts": access.host_names(),
            "server.port": self.port,
        }

    def serve(self, cases: OpenCases, *, browser: bool) -> None:
        host = f"[{self._access.host}]" if ":" in self._access.host else self._access.host
        address = f"http://{host}:{self.port}"

        @asynccontextmanager
        async def announce(_: st.App) -> AsyncIterator[None]:
            print(f"The dashboard is at {address} (Ctrl-C stops it).", flush=True)
            if browser and _has_screen():
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            yield

        app = st.App(
            lambda: show_app(cases, self._access),
            lifespan=announce,
            routes=[pulse_route(cases)],
            middleware=self._gates(),
        )
        app.run(config=self.config)

    def _gates(self) -> list[Middleware]:
        if self._access.allowed:
            return [Middleware(Gate, self._access)]
        if self._access.no_login or not can_tell_accounts():
            return []
        # Uvicorn would otherwise let a header say which connection a request came by.
        os.environ["FORWARDED_ALLOW_IPS"] = ""
        return [Middleware(OwnAccount)]


def _free_port(host: str, wanted: int | None) -> int:
    """The one wanted, else the first of the usual ones that is free. For 0, any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in _USUAL_PORTS if wanted is None else (wanted,):
        try:
            with socket.create_server((host, port), family=family) as probe:
                return int(probe.getsockname()[1])
        except OSError as error:
            reason = os.strerror(error.errno or 0).lower()
    raise AuditError(f"Port {port} of {host} cannot be used: {reason}. Choose another with --port.")


def _has_screen() -> bool:
    """Without one, Python would start a text browser in the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
