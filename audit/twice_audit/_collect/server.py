"""Where the collector listens, and serving until it is told to stop."""

import ipaddress
import os
import socket
from contextlib import ExitStack
from pathlib import Path

import uvicorn

from twice.formats import forwarding as protocol
from twice.formats.profiles import profiles_of_case
from twice_audit._collect.routes import Receiver
from twice_audit._collect.store import Store
from twice_audit._sources.pack.manifest import is_pack
from twice_audit.model.errors import AuditError

_STOP_SECONDS = 5


class Server:
    """It listens from the moment that it is made, and answers once `serve` is called."""

    def __init__(self, case: Path, host: str, port: int, port_flag: str = "--port") -> None:
        try:
            token = protocol.token()
        except ValueError as error:
            raise AuditError(f"{error}.") from None
        if is_pack(case):
            raise AuditError(f"{case} is a pack, which is never written to. Name another folder.")
        try:
            profiles = profiles_of_case(case)
        except (OSError, ValueError, RecursionError) as error:
            raise AuditError(f"{case / 'twice.toml'} cannot be used: {error}.") from None
        with ExitStack() as opened:
            self._socket = opened.enter_context(
                _listen(host, port, port_flag, has_token=bool(token))
            )
            store = Store(case)
            opened.callback(store.close)
            self._opened = opened.pop_all()
        self.folder = store.folder
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            Receiver(store, token, profiles),
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            # Longer than exporters keep an idle connection, so that none writes to a closed one.
            timeout_keep_alive=120,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        with self._opened:
            self._server.run([self._socket])

    def close(self) -> None:
        """Of one that is not to serve."""
        self._opened.close()

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(host: str, port: int, flag: str, *, has_token: bool) -> socket.socket:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        raise AuditError("--host takes an IP address, such as 127.0.0.1 or 0.0.0.0.") from None
    if not (address.is_loopback or has_token):
        raise AuditError(
            f"On {host} other machines could add to the evidence. "
            f"Set {protocol.TOKEN_VARIABLE} to a secret that the workers share."
        )
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise AuditError(
            f"Port {port} of {host} cannot be used: {reason}. Choose another with {flag}."
        ) from None
    # Or each answer would wait 40 ms between its headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
