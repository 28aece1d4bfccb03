"""With no login, loopback is open to every account of a machine. Linux says whose a socket is."""

import os
import platform
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

Address = tuple[str, int]
_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
# A table is not read at one instant, so a row can slip past while others come and go.
_TRIES = 3
_REFUSAL = (
    "This dashboard answers only the account that started it. To let others in, start it with"
    " --allow EMAIL, or with --no-login.\n"
)


class OwnAccount:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # Root can read the evidence anyway, and the browser of whoever ran sudo is not root's.
        self._accounts = {"0", str(os.geteuid()), os.environ.get("SUDO_UID", "0")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] == "lifespan"
            or scope["path"] == "/_stcore/health"
            or await run_in_threadpool(_owner, scope["client"], scope["server"]) in self._accounts
        ):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await PlainTextResponse(_REFUSAL, 403)(scope, receive, send)


def can_tell_accounts() -> bool:
    """Under WSL, the user's own browser is no process of Linux's."""
    if sys.platform != "linux" or "microsoft" in platform.release().lower():
        return False
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as client,
    ):
        return _owner(client.getsockname(), client.getpeername()) == str(os.geteuid())


def _owner(client: Address | None, server: Address | None) -> str | None:
    """The user id of the client's socket."""
    if not (client and server):
        return None
    for table in _TABLES * _TRIES:
        ends = [_spelled(*each, is_v6=table.name == "tcp6") for each in (client, server)]
        with suppress(OSError), table.open(encoding="ascii") as rows:
            for row in map(str.split, rows):
                # A socket that was closed has no inode, and is listed as root's.
                if row[1:3] == ends and row[9] != "0":
                    return row[7]
    return None


def _spelled(host: str, port: int, *, is_v6: bool) -> str:
    """As the kernel prints an address: in words of its own byte order."""
    address = ip_address(f"::ffff:{host}" if is_v6 and ":" not in host else host)
    words = (f"{word:08X}" for (word,) in struct.iter_unpack("=I", address.packed))
    return f"{''.join(words)}:{port:04X}"
