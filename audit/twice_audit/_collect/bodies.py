"""Reading requests' bodies, within limits."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from starlette.requests import ClientDisconnect, Request

from twice_audit._collect import Refusal

# What the OTLP specification recommends. It holds before and after decompression.
MAX_BODY_BYTES = 64 * 2**20
# Of all the requests under way together.
MAX_HELD_BYTES = 256 * 2**20
BODY_SECONDS = 60


class Bodies:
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


def unpacked(body: bytes, request: Request) -> bytes:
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
