"""Each fault as each client really meets it.

These wrappers go on before capture's, and so lie beneath them: the journal sees a fault as it
would see a real one, and so do the retries of an SDK above.
"""

import errno
import http.client
import io
import sys
import weakref
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import wrapt

from twice import _faults
from twice._capture.request import HttpRequest, Request, due
from twice._faults import Fault, os_error
from twice._patches import Args, Keywords, Patches, argument
from twice.formats.http.outgoing import RawHeaders

E = TypeVar("E", bound=BaseException)

_BODY = b'{"error": {"message": "Service Unavailable"}}'
_HEADERS = [
    (b"Content-Type", b"application/json"),
    (b"Content-Length", b"%d" % len(_BODY)),
    (b"Connection", b"close"),
]
_UNAVAILABLE = b"\r\n".join(
    [b"HTTP/1.1 503 Service Unavailable", *map(b": ".join, _HEADERS), b"", _BODY]
)


@dataclass(frozen=True)
class Strike:
    """A fault that one request is due."""

    fault: Fault
    request: Request

    def truth(self, outcome: str, provider_id: str | None) -> None:
        _faults.injector.struck(self.request.span, outcome, provider_id)

    def refused(self, error: E) -> E:
        self.truth("refused", None)
        self.request.failed(error, sent=False)
        return error

    def unavailable(self) -> None:
        self.truth("refused", None)

    def lost(self, status: int, headers: RawHeaders, body: bytes, error: E) -> E:
        assert isinstance(self.request, HttpRequest)
        self.truth(*self.request.meaning(status, headers, body))
        self.request.failed(error, sent=True)
        return error


# By connection or response, between a request's sending and its answer.
_unanswered: weakref.WeakKeyDictionary[Any, Strike] = weakref.WeakKeyDictionary()


def install(patches: Patches) -> None:
    patches.on_import(
        "http.client",
        {"HTTPConnection.endheaders": _endheaders, "HTTPConnection.getresponse": _getresponse},
    )
    for core in ("httpcore", "httpcore2"):
        patches.on_import(
            core,
            {
                "ConnectionPool.handle_request": partial(_handle, core),
                "AsyncConnectionPool.handle_async_request": partial(_handle_async, core),
            },
        )
    patches.on_import("aiohttp", {"ClientRequest.send": _send, "ClientResponse.start": _start})
    patches.on_import("smtplib", {"SMTP.data": _data})


def _take() -> Strike | None:
    request = due.get()
    due.set(None)
    return Strike(request.fault, request) if request and request.fault else None


def _endheaders(wrapped: Any, connection: Any, args: Args, keywords: Keywords) -> Any:
    strike = _take()
    if strike and strike.fault == "refused":
        connection.close()
        error = os_error(errno.ECONNREFUSED)
        # urllib3 retries a POST only if it can tell that no connection was made.
        if hasattr(connection, "_new_conn"):
            message = f"Failed to establish a new connection: {error}"
            error = sys.modules["urllib3"].exceptions.NewConnectionError(connection, message)
        raise strike.refused(error)
    if strike and strike.fault == "503":
        strike.unavailable()
        if connection.sock:
            connection.sock.close()
        connection.sock = _UnavailableSocket()
    elif strike:
        _unanswered[connection] = strike
    return wrapped(*args, **keywords)


def _getresponse(wrapped: Any, connection: Any, args: Args, keywords: Keywords) -> Any:
    strike = _unanswered.pop(connection, None)
    response = wrapped(*args, **keywords)
    if not strike:
        return response
    body = response.read()
    connection.close()
    error = http.client.RemoteDisconnected("Remote end closed connection without response")
    raise strike.lost(response.status, response.getheaders(), body, error)


class _UnavailableSocket:
    """Sends nothing, and has a 503 to read."""

    def makefile(self, *_: object, **__: object) -> io.BytesIO:
        return io.BytesIO(_UNAVAILABLE)

    def _nothing(self, *_: object) -> None:
        pass

    sendall = settimeout = shutdown = close = _nothing


def _handle(core: str, wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    if not (strike := _take()):
        return wrapped(*args, **keywords)
    if strike.fault in ("refused", "503"):
        return _unsent(core, strike)
    response = wrapped(*args, **keywords)
    response.read()
    response.close()
    raise _disconnected(core, strike, response)


async def _handle_async(core: str, wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    if not (strike := _take()):
        return await wrapped(*args, **keywords)
    if strike.fault in ("refused", "503"):
        return _unsent(core, strike)
    response = await wrapped(*args, **keywords)
    await response.aread()
    await response.aclose()
    raise _disconnected(core, strike, response)


def _unsent(core: str, strike: Strike) -> Any:
    if strike.fault == "refused":
        raise strike.refused(sys.modules[core].ConnectError(os_error(errno.ECONNREFUSED)))
    strike.unavailable()
    return sys.modules[core].Response(503, headers=_HEADERS, content=_BODY)


def _disconnected(core: str, strike: Strike, response: Any) -> Exception:
    message = "Server disconnected without sending a response."
    error: Exception = sys.modules[core].RemoteProtocolError(message)
    return strike.lost(response.status, response.headers, response.content, error)


async def _send(wrapped: Any, message: Any, args: Args, keywords: Keywords) -> Any:
    if not (strike := _take()):
        return await wrapped(*args, **keywords)
    if strike.fault == "refused":
        failure = sys.modules["aiohttp"].ClientConnectorError
        raise strike.refused(failure(message.connection_key, os_error(errno.ECONNREFUSED)))
    if strike.fault != "503":
        response = await wrapped(*args, **keywords)
        _unanswered[response] = strike
        return response
    strike.unavailable()
    protocol = argument(args, keywords, 0, "conn").protocol
    protocol.transport = _MuteTransport(protocol.transport)
    response = await wrapped(*args, **keywords)
    protocol.data_received(_UNAVAILABLE)
    return response


async def _start(wrapped: Any, response: Any, args: Args, keywords: Keywords) -> Any:
    result = await wrapped(*args, **keywords)
    if not (strike := _unanswered.pop(response, None)):
        return result
    body = await response.content.read()
    error = sys.modules["aiohttp"].ServerDisconnectedError()
    raise strike.lost(response.status, response.headers.items(), body, error)


class _MuteTransport(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def write(self, _: object) -> None:
        pass

    writelines = write


def _data(wrapped: Any, client: Any, args: Args, keywords: Keywords) -> Any:
    if not (strike := _take()):
        return wrapped(*args, **keywords)
    if strike.fault == "refused":
        client.rset()
        raise strike.refused(os_error(errno.ECONNREFUSED))
    if strike.fault == "503":
        strike.unavailable()
        return 451, b"4.3.0 Try again later"
    code, _ = wrapped(*args, **keywords)
    strike.truth("applied" if code == 250 else "refused", None)
    client.close()
    raise sys.modules["smtplib"].SMTPServerDisconnected("Connection unexpectedly closed")
