"""`http.client`, which also carries urllib, urllib3, requests and botocore."""

import copy
import io
import sys
import traceback
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import wrapt

from twice._capture.http.ahead import read_ahead
from twice._capture.http.late import land
from twice._capture.http.request import Answer, HttpRequest, begin_http, send_http
from twice._faults import connection_refused
from twice._off_loop import waited_for
from twice._patches import Args, Keywords, Patches, argument
from twice._spans import never_raises
from twice.formats.http.outgoing import Outgoing, RawHeaders, header_table

# The app calls `putrequest` and the rest itself, so any body is yet to come.
_BY_HAND = object()
_HUNG_UP = "Remote end closed connection without response"


@dataclass
class _Exchange:
    """How far one connection has got with its request."""

    method: str
    url: str
    headers: list[tuple[object, object]] = field(default_factory=list)
    request: HttpRequest | None = None
    head_sent: bool = False

    def __del__(self) -> None:
        # The app never asked for the response.
        if self.request:
            self.request.finish()


_exchanges: weakref.WeakKeyDictionary[Any, _Exchange] = weakref.WeakKeyDictionary()
_bodies: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()


def install(patches: Patches) -> None:
    patches.on_import(
        "http.client",
        {
            "HTTPConnection.request": _request,
            "HTTPConnection.putrequest": _putrequest,
            "HTTPConnection.putheader": _putheader,
            "HTTPConnection.endheaders": _endheaders,
            "HTTPConnection.send": _send,
            "HTTPConnection.getresponse": _getresponse,
        },
    )
    patches.on_import("urllib3.connection", {"HTTPConnection.request": _request})
    patches.on_import("urllib3.connectionpool", {"HTTPConnectionPool._make_request": _make_request})


def _request(wrapped: Any, connection: Any, args: Args, keywords: Keywords) -> Any:
    _bodies[connection] = argument(args, keywords, 2, "body")
    try:
        return wrapped(*args, **keywords)
    except BaseException as error:
        # urllib3 reads a streamed body between its calls of `send`, and that too can fail.
        _fail(connection, error)
        raise
    finally:
        _bodies.pop(connection, None)


def _putrequest(wrapped: Any, connection: Any, args: Args, keywords: Keywords) -> Any:
    result = wrapped(*args, **keywords)
    method, url = argument(args, keywords, 0, "method"), argument(args, keywords, 1, "url")
    _exchanges[connection] = _Exchange(method, url or "/")
    return result


def _putheader(wrapped: Any, connection: Any, args: Args, keywords: Keywords) -> Any:
    if len(args) > 1 and (exchange := _exchanges.get(connection)):
        exchange.headers.append((args[0], args[1]))
    return wrapped(*args, **keywords)


def _endheaders(wrapped: Any, connection: Any, args: Args, keywords: Keywords) -> Any:
    if (exchange := _exchanges.get(connection)) and not exchange.request:
        body = argument(args, keywords, 0, "message_body")
        body = _bodies.get(connection, _BY_HAND) if body is None else body
        exchange.request = send_http(lambda: _outgoing(connection, exchange, body))
        if exchange.request:
            _put_key(connection, exchange.request)
            _keep_from_leaving(connection, exchange.request)
    return wrapped(*args, **keywords)


def _put_key(connection: Any, request: HttpRequest) -> None:
    if header := request.key_header:
        name = f"{header[0].lower()}:".encode()
        others = [line for line in connection._buffer if not line.lower().startswith(name)]
        connection._buffer[:] = [*others, ": ".join(header).encode()]


def _keep_from_leaving(connection: Any, request: HttpRequest) -> None:
    if request.ticket and request.ticket.refusal:
        # The app may use the connection again.
        connection._buffer.clear()
        connection.close()
    if request.fault == "refused":
        connection.close()
        error = connection_refused()
        # urllib3 retries a POST only if it can tell that no connection was made.
        if hasattr(connection, "_new_conn"):
            message = f"Failed to establish a new connection: {error}"
            error = sys.modules["urllib3"].exceptions.NewConnectionError(connection, message)
        raise request.refused(error)
    if (answer := request.stand_in()) or request.fault == "landed-late":
        if connection.sock:
            connection.sock.close()
        connection.sock = _AnsweringSocket(answer)


def _send(wrapped: Any, connection: Any, args: Args, keywords: Keywords) -> Any:
    try:
        result = wrapped(*args, **keywords)
    except BaseException as error:
        _fail(connection, error)
        raise
    if (exchange := _exchanges.get(connection)) and exchange.request:
        _copy_sent(exchange, exchange.request, argument(args, keywords, 0, "data"))
    return result


def _getresponse(wrapped: Any, connection: Any, args: Args, keywords: Keywords) -> Any:
    exchange = _exchanges.pop(connection, None)
    if not exchange or not (request := exchange.request):
        return wrapped(*args, **keywords)
    exchange.request = None
    if request.is_streamed:
        request.sent(_dechunked if _is_chunked(exchange.headers) else bytes)
    if request.fault == "landed-late":
        held, twin = connection.sock.held, copy.copy(connection)
        connection.close()
        landing = partial(land, request, partial(_connected, twin), held)
        raise request.timed_out(landing, TimeoutError("timed out"))
    try:
        response = wrapped(*args, **keywords)
        if request.loses_answer:
            body = response.read()
            connection.close()
            hang_up = sys.modules["http.client"].RemoteDisconnected(_HUNG_UP)
            raise request.response_lost(response.status, response.getheaders(), body, hang_up)
        if request.is_kept:
            headers = response.getheaders()
            ahead = read_ahead(response) if request.reads_ahead(headers) else None
            waited_for(request.keep(response.status, headers, ahead))
    except BaseException as error:
        request.failed(error, sent=True)
        raise
    _watch(request, response)
    return response


def _connected(connection: Any) -> Any:
    connection.sock = None
    connection.connect()
    return connection.sock


def _make_request(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    """For HTTPS, urllib3 connects before the connection has heard of the request."""
    try:
        return wrapped(*args, **keywords)
    except BaseException as error:
        _record_unconnected(error, *args, **keywords)
        raise


@never_raises
def _record_unconnected(
    error: BaseException, /, conn: Any, method: str, url: str, *_: Any, **options: Any
) -> None:
    if any(_passed_through(cause, "_validate_conn") for cause in (error, error.__context__)):
        exchange = _Exchange(method, url, list((options.get("headers") or {}).items()))
        if request := begin_http(lambda: _outgoing(conn, exchange, options.get("body"))):
            request.failed(error, sent=False)


@never_raises
def _fail(connection: Any, error: BaseException) -> None:
    if (exchange := _exchanges.pop(connection, None)) and exchange.request:
        exchange.request.failed(error, sent=not _passed_through(error, "connect", "_tunnel"))


def _passed_through(error: BaseException | None, *functions: str) -> bool:
    """Each subclass connects in its own way, and fails with its own errors."""
    frames = traceback.walk_tb(error.__traceback__ if error else None)
    return any(frame.f_code.co_name in functions for frame, _ in frames)


@never_raises
def _copy_sent(exchange: _Exchange, request: HttpRequest, data: object) -> None:
    if not exchange.head_sent:
        # A proxy's CONNECT comes this way too.
        exchange.head_sent = isinstance(data, bytes) and not data.startswith(b"CONNECT ")
    elif isinstance(data, bytes | bytearray | memoryview):
        request.sending(bytes(data))
    else:
        request.lose_sight()


@never_raises
def _watch(request: HttpRequest, response: Any) -> None:
    unframe = _dechunked if response.chunked else bytes
    if request.responded(response, response.status, response.getheaders(), unframe):
        # urllib3 reads chunks from the file itself, past the response's own methods.
        response.fp = _CopiedFile(response.fp, request)


def _outgoing(connection: Any, exchange: _Exchange, body: object) -> Outgoing:
    host, port, target = connection.host, connection.port, exchange.url
    if connection._tunnel_host:
        host, port = connection._tunnel_host, connection._tunnel_port
    elif target.startswith(("http://", "https://")):
        url = urlsplit(target)
        host, target = url.hostname, f"{url.path}?{url.query}"
        port = url.port or (443 if url.scheme == "https" else 80)
    seen = _seen(body, exchange.headers)
    return Outgoing(exchange.method, host or "", port, target, exchange.headers, seen)


def _seen(body: object, headers: RawHeaders) -> bytes | None:
    if body is _BY_HAND:
        announced = header_table(headers).get("content-length", "0") != "0" or _is_chunked(headers)
        return None if announced else b""
    if isinstance(body, str):
        return body.encode(errors="replace")
    if isinstance(body, io.BytesIO):
        return body.getvalue()[body.tell() :]
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    return b"" if body is None else None


def _is_chunked(headers: RawHeaders) -> bool:
    return "chunked" in header_table(headers).get("transfer-encoding", "").lower()


def _dechunked(framed: bytes) -> bytes:
    source, body = io.BytesIO(framed), bytearray()
    # The app may have stopped reading anywhere.
    with suppress(ValueError, OverflowError):
        while size := int(source.readline().partition(b";")[0], 16):
            body += source.read(size)
            source.readline()
    return bytes(body)


class _AnsweringSocket:
    """Sends nothing, and may have an answer to read."""

    def __init__(self, answer: Answer | None) -> None:
        self._answer = answer
        self.held = bytearray()

    def sendall(self, data: bytes) -> None:
        if not self._answer:
            self.held += data

    def makefile(self, *_: object, **__: object) -> io.BytesIO:
        return io.BytesIO(bytes(self._answer or b""))

    def _nothing(self, *_: object) -> None:
        pass

    settimeout = shutdown = close = _nothing


class _CopiedFile(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """The socket's file, which `http.client` closes when the body has been read."""

    def __init__(self, file: Any, request: HttpRequest) -> None:
        super().__init__(file)
        self._self_request = request

    def read(self, *args: Any) -> Any:
        return self._copied(self.__wrapped__.read(*args))

    def read1(self, *args: Any) -> Any:
        return self._copied(self.__wrapped__.read1(*args))

    def readline(self, *args: Any) -> Any:
        return self._copied(self.__wrapped__.readline(*args))

    def readinto(self, buffer: Any) -> Any:
        count = self.__wrapped__.readinto(buffer)
        self._copied(bytes(memoryview(buffer).cast("B")[: count or 0]))
        return count

    def close(self) -> None:
        self._self_request.finish()
        self.__wrapped__.close()

    def _copied(self, chunk: bytes) -> bytes:
        self._self_request.received(chunk)
        return chunk
