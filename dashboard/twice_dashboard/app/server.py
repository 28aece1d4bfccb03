"""Serving the dashboard until it is told to stop."""

import os
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st

from twice_audit._errors import AuditError
from twice_dashboard.app.cases import OpenCases
from twice_dashboard.app.shell import show_app
from twice_dashboard.app.theme import STREAMLIT_THEME

_HOST = "127.0.0.1"
_USUAL_PORTS = range(8501, 8521)
_CONFIG = {
    "server.address": _HOST,
    "server.allowedHosts": [_HOST, "localhost"],
    "server.headless": True,
    "server.fileWatcherType": "none",
    "browser.gatherUsageStats": False,
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    **STREAMLIT_THEME,
}


def free_port(wanted: int | None) -> int:
    """The one wanted, else the first of the usual ones that is free. For 0, any."""
    for port in _USUAL_PORTS if wanted is None else (wanted,):
        try:
            with socket.create_server((_HOST, port)) as probe:
                return int(probe.getsockname()[1])
        except OSError as error:
            reason = os.strerror(error.errno or 0).lower()
    raise AuditError(f"Port {port} cannot be used: {reason}. Choose another with --port.")


def serve(cases: OpenCases, port: int, *, browser: bool) -> None:
    address = f"http://{_HOST}:{port}"

    @asynccontextmanager
    async def announce(_: st.App) -> AsyncIterator[None]:
        print(f"The dashboard is at {address} (Ctrl-C stops it).", flush=True)
        if browser and _has_screen():
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        yield

    st.App(lambda: show_app(cases), lifespan=announce).run(config={**_CONFIG, "server.port": port})


def _has_screen() -> bool:
    """Without one, Python would start a text browser in the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
