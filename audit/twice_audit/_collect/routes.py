"""OTLP/HTTP at /v1/traces, and the route that forwarders use."""

import asyncio
import gzip
import hmac
import io
import logging
import time
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Annotated

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from twice.formats import forwarding as protocol
from twice.formats.journal import SPANS_REFUSED, loss_mark
from twice.formats.profiles import Profiles
from twice_audit._collect import Refusal, encodings
from twice_audit._collect.encodings import JSON, PROTOBUF
from twice_audit._collect.store import Store
from twice_audit._collect.validation import screen_batch, screen_journal

log = logging.getLogger("twice.collect")

TRACES = "/v1/traces"
# What the OTLP specification recommends. It holds before and after decompression.
MAX_BODY_BYTES = 64 * 2**20
# Of all the requests under way together.
MAX_HELD_BYTES = 256 * 2**20
BODY_SECONDS = 60
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.METHOD_NOT_ALLOWED: {"Allow": "POST"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}


class _Place(msgspec.Struct):
    offset: Annotated[int, msgspec.Meta(ge=0)]
    progress: protocol.Progress


class Receiver:
    """An ASGI app."""

    def __init__(self, store: Store, token: str | None, profiles: Profiles) -> None:
        self._store = store
        self._token = token
        self._profiles = profiles
        self._bodies = _Bodies()
        self._last_told = ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self._admit(request)
            take = self._route(request)
            async with self._bodies.of(request) as body:
                response = await asyncio.to_thread(self._on_disk, take, request, body)
        except Refusal as refusal:
            self._tell(request, f"{refusal.status.value} {refusal}")
            is_too_large = refusal.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            if is_too_large and scope["path"] == TRACES:
                await asyncio.to_thread(self._note_refused_spans)
            encoding = PROTOBUF if _media_type(request) == PROTOBUF else JSON
            content = encodings.failure(refusal, encoding)
            response = Response(content, refusal.status, _HEADERS.get(refusal.status), encoding)
        await response(scope, receive, send)

    def _admit(self, request: Request) -> None:
        if self._token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(), self._token.encode())
            if not (is_right and scheme.lower() == "bearer"):
                raise Refusal(HTTPStatus.UNAUTHORIZED, "Send `Authorization: Bearer TOKEN`.")
        elif "origin" in request.headers:
            # Any page that is open in a browser on this machine can reach loopback.
            raise Refusal(HTTPStatus.FORBIDDEN, "Spans are not taken from web pages.")

    def _route(self, request: Request) -> Callable[[Request, bytes], Response]:
        path = request.scope["path"]
        if path != TRACES and not path.startswith(protocol.ROUTE):
            raise Refusal(HTTPStatus.NOT_FOUND, f"Only traces are taken, at {TRACES}.")
        if request.method != "POST":
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Use POST.")
        if path != TRACES:
            return self._take_journal
        if _media_type(request) not in (JSON, PROTOBUF):
            message = f"Content-Type must be {PROTOBUF} or {JSON}."
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message)
        return self._take_traces

    def _on_disk(
        self, take: Callable[[Request, bytes], Response], request: Request, body: bytes
    ) -> Response:
        try:
            return take(request, _unpacked(body, request))
        except OSError as error:
            message = f"The case cannot be written: {error.strerror or error}."
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from error

    def _take_traces(self, request: Request, body: bytes) -> Response:
        encoding = _media_type(request)
        batch = screen_batch(encodings.decode(body, encoding), self._profiles)
        if batch.line:
            self._store.add_batch(batch.line)
        if batch.rejected:
            self._tell(request, batch.why)
            self._note_refused_spans()
        return Response(encodings.success(batch.rejected, batch.why, encoding), media_type=encoding)

    def _take_journal(self, request: Request, lines: bytes) -> Response:
        name = request.scope["path"].removeprefix(protocol.ROUTE)
        if protocol.LOSS_NAME.fullmatch(name):
            self._store.add_loss(name)
            return JSONResponse({"size": 0})
        if not protocol.JOURNAL_NAME.fullmatch(name):
            raise Refusal(HTTPStatus.BAD_REQUEST, "That is not the name of a journal's file.")
        try:
            place = msgspec.convert(dict(request.query_params), _Place, strict=False)
        except ValueError:
            raise Refusal(HTTPStatus.BAD_REQUEST, "Give an offset and a progress.") from None
        screen_journal(place.offset, lines, ended=place.progress == "ended")
        size = self._store.extend_journal(name, place.offset, lines, place.progress)
        return JSONResponse({"size": size})

    def _note_refused_spans(self) -> None:
        """An exporter drops them, so the audit must hear that they are missing."""
        with suppress(OSError):
            day = time.strftime("%Y%m%d", time.gmtime())
            self._store.add_loss(loss_mark(f"{SPANS_REFUSED}-{day}"))

    def _tell(self, request: Request, what: str) -> None:
        """A sender that keeps trying is named once."""
        told = f"From {request.client.host if request.client else 'a sender'}: {what}"
        if told != self._last_told:
            self._last_told = told
            log.warning("%s", told)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class _Bodies:
    """Used from one event loop only."""

    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def of(self, request: Request) -> AsyncIterator[bytes]:
        """As it was sent. It counts as held until the block ends."""
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise _too_large("The body is")
        body = bytearray()
        try:
            await self._read(request, body)
            yield bytes(body)
        finally:
            self._held -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._held += len(chunk)
                    if len(body) > MAX_BODY_BYTES:
                        raise _too_large("The body is")
                    if self._held > MAX_HELD_BYTES:
                        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The collector is busy.")
        except (TimeoutError, ClientDisconnect):
            # Not 408, after which an OTLP exporter would drop the batch.
            message = "The body did not arrive whole."
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from None


def _unpacked(body: bytes, request: Request) -> bytes:
    compression = request.headers.get("content-encoding", "").strip().lower()
    if compression in ("", "identity", "none"):
        return body
    if compression != "gzip":
        raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Content-Encoding must be gzip or none.")
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal(HTTPStatus.BAD_REQUEST, "The body is not gzip, or is cut short.") from None
    if len(content) > MAX_BODY_BYTES:
        raise _too_large("The body unpacks to")
    return content


def _too_large(what: str) -> Refusal:
    return Refusal(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"{what} over {MAX_BODY_BYTES >> 20} MiB, the limit. Send smaller batches.",
    )
