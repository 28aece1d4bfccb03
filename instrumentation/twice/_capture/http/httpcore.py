"""httpcore and httpcore2, which carry httpx and httpx2.

OpenTelemetry's instrumentor wraps httpx's transports, and on leaving takes off whichever wrapper
is outermost. One level down, neither gets in the other's way.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import wrapt

from twice._capture.http.ahead import AheadStream
from twice._capture.http.request import HttpRequest, send_http, send_http_async
from twice._faults import connection_refused
from twice._off_loop import awaited, waited_for
from twice._patches import Args, Keywords, Patches, argument
from twice._spans import never_raises
from twice.formats.http.outgoing import Outgoing

_BEFORE_SENDING = {
    "ConnectError",
    "ConnectTimeout",
    "PoolTimeout",
    "ProxyError",
    "UnsupportedProtocol",
}


def install(patches: Patches) -> None:
    for module in ("httpcore", "httpcore2"):
        patches.on_import(
            module,
            {
                "ConnectionPool.handle_request": partial(_handle, module),
                "AsyncConnectionPool.handle_async_request": partial(_handle_async, module),
            },
        )


def _handle(core: str, wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    message = argument(args, keywords, 0, "request")
    request = send_http(lambda: _outgoing(message))
    with _sending(message, request):
        if request and request.fault == "landed-late":
            landing = partial(_land, request, partial(wrapped, *args, **keywords))
            raise request.timed_out(landing, sys.modules[core].ReadTimeout("timed out"))
        response = _unsent(core, request) or wrapped(*args, **keywords)
        if request and request.loses_answer:
            response.read()
            response.close()
            raise _disconnected(core, request, response)
        if request and request.is_kept:
            body = None
            if request.reads_ahead(response.headers):
                response.stream = AheadStream(response.stream)
                body = response.stream.read()
            waited_for(request.keep(response.status, response.headers, body))
    _watch(request, response)
    return response


async def _handle_async(core: str, wrapped: Any, _: Any, args: Args, keywords: Keywords) -> Any:
    message = argument(args, keywords, 0, "request")
    request = await send_http_async(lambda: _outgoing(message))
    with _sending(message, request):
        if request and request.fault == "landed-late":
            landing = partial(_land_async, request, partial(wrapped, *args, **keywords))
            raise request.timed_out(landing, sys.modules[core].ReadTimeout())
        response = _unsent(core, request) or await wrapped(*args, **keywords)
        if request and request.loses_answer:
            await response.aread()
            await response.aclose()
            raise _disconnected(core, request, response)
        if request and request.is_kept:
            await _keep(request, response)
    _watch(request, response)
    return response


async def _keep(request: HttpRequest, response: Any) -> None:
    body = None
    try:
        if request.reads_ahead(response.headers):
            response.stream = AheadStream(response.stream)
            body = await response.stream.aread()
        await awaited(request.keep(response.status, response.headers, body))
    except BaseException:
        await response.aclose()
        raise


def _land(request: HttpRequest, send: Callable[[], Any]) -> tuple[str, str | None]:
    response = send()
    return request.judged(response.status, response.headers, response.read())


async def _land_async(request: HttpRequest, send: Callable[[], Any]) -> tuple[str, str | None]:
    response = await send()
    return request.judged(response.status, response.headers, await response.aread())


def _unsent(core: str, request: HttpRequest | None) -> Any:
    """The response to a request that must not leave, or None."""
    if request and request.fault == "refused":
        raise request.refused(sys.modules[core].ConnectError(connection_refused()))
    if request and (answer := request.stand_in()):
        return sys.modules[core].Response(
            answer.status, headers=answer.headers, content=answer.body
        )
    return None


def _disconnected(core: str, request: HttpRequest, response: Any) -> Exception:
    message = "Server disconnected without sending a response."
    error: Exception = sys.modules[core].RemoteProtocolError(message)
    return request.response_lost(response.status, response.headers, response.content, error)


@contextmanager
def _sending(message: Any, request: HttpRequest | None) -> Iterator[None]:
    if request and (header := request.key_header):
        name, key = (each.encode() for each in header)
        others = [each for each in message.headers if each[0].lower() != name.lower()]
        message.headers = [*others, (name, key)]
    if request and request.is_streamed:
        message.stream = _CopiedStream(message.stream, request.sending, request.sent)
    try:
        yield
    except BaseException as error:
        if request:
            request.failed(error, sent=type(error).__name__ not in _BEFORE_SENDING)
        raise


@never_raises
def _watch(request: HttpRequest | None, response: Any) -> None:
    if request:
        stream = _CopiedStream(response.stream, request.received, request.finish, request.finish)
        if request.responded(stream, response.status, response.headers):
            response.stream = stream


def _outgoing(message: Any) -> Outgoing:
    url, stream = message.url, message.stream
    return Outgoing(
        message.method.decode("latin-1"),
        url.host.decode("latin-1"),
        url.port or (443 if url.scheme in (b"https", b"wss") else 80),
        url.target.decode("latin-1"),
        message.headers,
        # Any other stream may be good for one reading only.
        b"".join(stream) if type(stream).__name__ == "ByteStream" else None,
    )


class _CopiedStream(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(
        self,
        stream: Any,
        copy: Callable[[bytes], None],
        exhausted: Callable[[], None],
        closed: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(stream)
        self._self_copy, self._self_exhausted, self._self_closed = copy, exhausted, closed

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self.__wrapped__:
            self._self_copy(chunk)
            yield chunk
        self._self_exhausted()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self.__wrapped__)
        try:
            async for chunk in chunks:
                self._self_copy(chunk)
                yield chunk
        finally:
            if hasattr(chunks, "aclose"):
                await chunks.aclose()
        self._self_exhausted()

    def close(self) -> None:
        self._self_closed()
        # An answer that stands in has nothing to close.
        if hasattr(self.__wrapped__, "close"):
            self.__wrapped__.close()

    async def aclose(self) -> None:
        self._self_closed()
        if hasattr(self.__wrapped__, "aclose"):
            await self.__wrapped__.aclose()
