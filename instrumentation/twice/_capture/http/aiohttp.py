"""aiohttp's client."""

import socket
import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import wrapt

from twice._capture.http.ahead import read_ahead_async
from twice._capture.http.late import SECONDS, land
from twice._capture.http.request import HttpRequest, begin_http, send_http_async
from twice._capture.request import begun
from twice._faults import connection_refused
from twice._off_loop import awaited, in_the_background
from twice._patches import Args, Keywords, Patches, argument
from twice._spans import never_raises
from twice.formats.http.content import decompressed
from twice.formats.http.outgoing import Outgoing

# By aiohttp's request while it is sent, and then by its response.
_requests: weakref.WeakKeyDictionary[Any, HttpRequest] = weakref.WeakKeyDictionary()
# By the id of a response's reader, which allows no weak reference.
_reading: dict[int, HttpRequest] = {}


def install(patches: Patches) -> None:
    patches.on_import(
        "aiohttp",
        {
            "BaseConnector.connect": _connect,
            "ClientRequest.send": _send,
            "ClientRequest.write_bytes": _write_bytes,
            "ClientResponse.start": _start,
            "ClientResponse.read": _read,
            "ClientResponse.release": _close,
            "ClientResponse.close": _close,
            "StreamReader._read_nowait_chunk": _read_chunk,
        },
    )


async def _connect(wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    def begin() -> HttpRequest | None:
        return begin_http(lambda: _outgoing(argument(args, keywords, 0, "req")))

    try:
        return await wrapped(*args, **keywords)
    except BaseException as error:
        if isinstance(error, Exception):
            request = await begun(begin)
        else:
            # A task that is being cancelled is not kept waiting.
            with in_the_background():
                request = begin()
        if request:
            request.failed(error, sent=False)
        raise


async def _send(wrapped: Any, message: Any, args: Args, keywords: Keywords) -> Any:
    if message.method == "CONNECT" or not (
        request := await send_http_async(lambda: _outgoing(message))
    ):
        return await wrapped(*args, **keywords)
    if request.fault == "refused":
        failure = sys.modules["aiohttp"].ClientConnectorError
        raise request.refused(failure(message.connection_key, connection_refused()))
    if header := request.key_header:
        message.headers[header[0]] = header[1]
    if (answer := request.stand_in()) or request.fault == "landed-late":
        protocol = argument(args, keywords, 0, "conn").protocol
        protocol.transport = _MuteTransport(protocol.transport)
    _requests[message] = request
    try:
        response = await wrapped(*args, **keywords)
    except BaseException as error:
        request.failed(error, sent=True)
        raise
    if answer:
        protocol.data_received(bytes(answer))
    _requests[response] = request
    return response


async def _write_bytes(wrapped: Any, message: Any, args: Args, keywords: Keywords) -> Any:
    if args and (request := _requests.get(message)) and request.is_streamed:
        args = (_CopiedWriter(args[0], request), *args[1:])
    return await wrapped(*args, **keywords)


async def _start(wrapped: Any, response: Any, args: Args, keywords: Keywords) -> Any:
    request = _requests.get(response)
    try:
        if request and request.fault == "landed-late":
            mute = argument(args, keywords, 0, "connection").protocol.transport
            if response._writer:
                await response._writer
            timeout = sys.modules["aiohttp"].ServerTimeoutError("Timeout on reading from socket")
            raise request.timed_out(partial(land, request, _dialler(mute), mute.held), timeout)
        result = await wrapped(*args, **keywords)
        if request and request.loses_answer:
            body = await response.content.read()
            hang_up = sys.modules["aiohttp"].ServerDisconnectedError()
            raise request.response_lost(response.status, response.headers.items(), body, hang_up)
        if request and request.is_kept:
            await _keep(request, response)
    except BaseException as error:
        if request:
            request.failed(error, sent=True)
        raise
    if request:
        _watch(request, response)
    return result


def _dialler(transport: Any) -> Callable[[], socket.socket]:
    """Opens another connection to where this one goes."""
    family, peer = transport.get_extra_info("socket").family, transport.get_extra_info("peername")
    tls = transport.get_extra_info("ssl_object")

    def connect() -> socket.socket:
        line = socket.socket(family)
        line.settimeout(SECONDS)
        line.connect(peer)
        return tls.context.wrap_socket(line, server_hostname=tls.server_hostname) if tls else line

    return connect


async def _keep(request: HttpRequest, response: Any) -> None:
    headers = list(response.raw_headers)
    body = await read_ahead_async(response.content) if request.reads_ahead(headers) else None
    if body and decompressed(body, response.headers.get("content-encoding", "")) == body:
        # aiohttp has decompressed it.
        headers = [each for each in headers if each[0].lower() != b"content-encoding"]
    await awaited(request.keep(response.status, headers, body))


@never_raises
def _watch(request: HttpRequest, response: Any) -> None:
    if request.responded(response, response.status, response.headers.items()):
        reader = id(response.content)
        _reading[reader] = request
        request.span.before_end.append(lambda: _reading.pop(reader, None))


def _read_chunk(wrapped: Any, reader: Any, args: Args, keywords: Keywords) -> Any:
    chunk = wrapped(*args, **keywords)
    if request := _reading.get(id(reader)):
        request.received(chunk)
        if reader.at_eof():
            request.finish()
    return chunk


async def _read(wrapped: Any, response: Any, args: Args, keywords: Keywords) -> Any:
    try:
        return await wrapped(*args, **keywords)
    finally:
        _finish(response)


def _close(wrapped: Any, response: Any, args: Args, keywords: Keywords) -> Any:
    _finish(response)
    return wrapped(*args, **keywords)


def _finish(response: Any) -> None:
    if request := _requests.pop(response, None):
        request.finish()


def _outgoing(message: Any) -> Outgoing:
    url = message.url
    # A payload keeps what it was given, be that bytes, a file or a generator.
    body = getattr(message.body, "_value", message.body)
    is_whole = isinstance(body, bytes | bytearray | memoryview)
    return Outgoing(
        message.method,
        url.raw_host,
        url.port,
        url.raw_path_qs,
        message.headers.items(),
        bytes(body) if is_whole else None,
    )


class _MuteTransport(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, transport: Any) -> None:
        super().__init__(transport)
        self._self_held = bytearray()

    @property
    def held(self) -> bytearray:
        return self._self_held

    def write(self, data: bytes) -> None:
        self._self_held += data

    def writelines(self, chunks: Any) -> None:
        self.write(b"".join(chunks))


class _CopiedWriter(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, writer: Any, request: HttpRequest) -> None:
        super().__init__(writer)
        self._self_request = request

    async def write(self, chunk: bytes, **options: Any) -> None:
        self._self_request.sending(chunk)
        await self.__wrapped__.write(chunk, **options)

    async def write_eof(self, chunk: bytes = b"") -> None:
        self._self_request.sending(chunk)
        self._self_request.sent()
        await self.__wrapped__.write_eof(chunk)
