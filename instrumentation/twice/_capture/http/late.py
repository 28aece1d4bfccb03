"""For the drill: the bytes of a request that timed out, sent later on a connection of their own."""

import socket
from collections.abc import Callable
from contextlib import closing

from twice._capture.http.request import HttpRequest

SECONDS = 10


def land(
    request: HttpRequest, connect: Callable[[], socket.socket], held: bytearray
) -> tuple[str, str | None]:
    from http.client import HTTPResponse

    with closing(connect()) as line:
        line.settimeout(SECONDS)
        line.sendall(held)
        with closing(HTTPResponse(line)) as response:
            response.begin()
            return request.judged(response.status, response.getheaders(), response.read())
