"""The span of one HTTP request, whichever client sends it."""

import sys
import time
import weakref
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

from twice import _faults, _spans
from twice._capture.callers import is_called_by
from twice._capture.http import sdk_keys
from twice._capture.http.hosted import record_hosted_calls
from twice._capture.request import Request, admitted, admitted_async, begun, current_sink, is_wanted
from twice._faults import FAULTS
from twice._guard import books
from twice._guard.tickets import Ticket
from twice._patches import E
from twice._spans import never_raises
from twice.formats import attributes as names
from twice.formats import claims
from twice.formats.http.content import MAX_BODY, Fields, decompressed, response_fields
from twice.formats.http.outgoing import Outgoing, RawHeaders, header_table
from twice.formats.http.reading import Reading

MAX_RESPONSE = 2**20
_FRAMING = (b"content-length", b"transfer-encoding", b"connection", b"keep-alive")
_ENDLESS = ("text/event-stream", "application/x-ndjson")


class Answer(NamedTuple):
    """A response that a client is given in place of sending. Its body is whole and unframed."""

    status: int
    reason: bytes
    content_headers: list[tuple[bytes, bytes]]
    body: bytes

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        framing = [(b"Content-Length", b"%d" % len(self.body)), (b"Connection", b"close")]
        return self.content_headers + framing

    def __bytes__(self) -> bytes:
        start = b"HTTP/1.1 %d %s" % (self.status, self.reason)
        return b"\r\n".join([start, *map(b": ".join, self.headers), b"", self.body])


_UNAVAILABLE = Answer(
    503,
    b"Service Unavailable",
    [(b"Content-Type", b"application/json")],
    b'{"error": {"message": "Service Unavailable"}}',
)


class HttpRequest(Request):
    """Its end waits for the app to read the response, since reading ahead could block."""

    channel = "http"
    faults = (*FAULTS, "landed-late")

    def __init__(self, sink: _spans.Recorder, reading: Reading, ticket: Ticket | None) -> None:
        super().__init__(sink, reading.attributes(), ticket)
        self._reading = reading
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._body = bytearray()
        self._heard_at: int | None = None
        self._unframe: Callable[[bytes], bytes] = bytes
        self._streamed = bytearray() if reading.request.body is None else None

    @property
    def is_streamed(self) -> bool:
        return self._streamed is not None

    @never_raises
    def sending(self, chunk: bytes) -> None:
        """Copy a piece of a body that could not be seen beforehand."""
        if self._streamed is not None:
            self._streamed += chunk
            if len(self._streamed) > MAX_BODY:
                self.lose_sight()

    def lose_sight(self) -> None:
        """Part of the body cannot be copied, so its content stays unknown."""
        self._streamed = None

    @never_raises
    def sent(self, unframe: Callable[[bytes], bytes] = bytes) -> None:
        """The whole of a streamed body has left, so the end record can say what it was."""
        if self._streamed is not None and not self.span.ended:
            before, body, self._streamed = self._reading, unframe(bytes(self._streamed)), None
            request = before.request.with_body(body)
            self._reading = Reading(request, before.profiles, before.declared_key, before.sdk_keys)
            self.span.set(self._reading.attributes())

    @never_raises
    def responded(
        self,
        response: object,
        status: int,
        headers: RawHeaders,
        unframe: Callable[[bytes], bytes] = bytes,
    ) -> bool:
        """Whether the body is wanted: then pass it to `received`, and call `finish` after it."""
        self._status, self._headers, self._unframe = status, header_table(headers), unframe
        self._heard_at = time.time_ns()
        empty = status == 204 or self._headers.get("content-length") == "0"
        if empty or not 200 <= status < 300 or self._reading.role == "read":
            self.finish()
            return False
        weakref.finalize(response, self.finish)
        if self.span.parent:
            self.span.parent.before_end.append(_weakly(self.finish))
        return True

    @never_raises
    def received(self, chunk: bytes) -> None:
        if chunk and not self.span.ended:
            self._heard_at = time.time_ns()
            # A tool's call may come anywhere in a model's answer.
            most = MAX_BODY if self._reading.hosts_tools else MAX_RESPONSE
            self._body += chunk[: most - len(self._body)]
            if len(self._body) >= most:
                self.finish()

    @never_raises
    def finish(self) -> None:
        """End with what is known by now."""
        if self.span.ended:
            return
        if self._status is None:
            self.end("unknown")
            return
        body = self._plain_body() or b""
        fields = never_raises(response_fields)(body) or Fields()
        if self._reading.role == "model":
            record_hosted_calls(self.span, body, self._reading)
        outcome = self._reading.outcome(self._status, self._headers, fields)
        # OpenTelemetry's conventions make an error of any 4xx or 5xx answer.
        error = str(self._status) if self._status >= 400 else None
        self.span.set({names.STATUS: self._status, names.ERROR_TYPE: error})
        # A refusal may have an id too, under which the provider's log lists it as failed.
        if self._status < 300 or outcome in ("applied", "replayed"):
            self.span.set(self._reading.answer(self._headers, fields))
        self.end(outcome, at=self._heard_at)

    def stand_in(self) -> Answer | None:
        """The answer that the client must get with nothing sent, if there is one."""
        if self.ticket and self.ticket.refusal:
            self.failed(self.ticket.refusal, sent=False)
        if stored := self.stored_answer():
            reason = next((s.phrase for s in HTTPStatus if s == stored.status), "OK").encode()
            return Answer(stored.status, reason, stored.headers, stored.body)
        if self.fault != "503":
            return None
        self.withheld()
        return _UNAVAILABLE

    @property
    def key_header(self) -> tuple[str, str] | None:
        """The header that the guard puts in, in place of any of that name."""
        ticket = self.ticket
        return (ticket.key_header, ticket.key) if ticket and ticket.key else None

    def reads_ahead(self, headers: RawHeaders) -> bool:
        """Whether to read up to `MAX_ANSWER` of the body for `keep`, before the app has any."""
        return not header_table(headers).get("content-type", "").startswith(_ENDLESS)

    @property
    def is_kept(self) -> bool:
        return self.ticket is not None and self.ticket.goes

    def keep(self, status: int, headers: RawHeaders, body: bytes | None) -> Callable[[], None]:
        """Tell the guard of the response. The app gets it only after the job that is returned."""
        assert self.ticket
        table = header_table(headers)
        fields = response_fields(decompressed(body or b"", table.get("content-encoding", "")))
        outcome = self._reading.outcome(status, table, fields)
        found = self._reading.answer(table, fields).get(names.PROVIDER_ID)
        pairs = [(_bytes(name), _bytes(value)) for name, value in headers]
        kept = [(name, value) for name, value in pairs if name.lower() not in _FRAMING]
        self.ticket.close(
            # Whatever the redirect meant, a re-run can follow it too.
            "applied" if status == 302 else outcome,
            None if body is None else claims.Answer(status, kept, body),
            error=f"HTTP {status}",
            provider_id=str(found) if found else None,
            is_declined=status < 300 or status == 402,
        )
        return self.ticket.keep

    def response_lost(self, status: int, headers: RawHeaders, body: bytes, error: E) -> E:
        return self.lost(*self.judged(status, headers, body), error)

    def judged(self, status: int, headers: RawHeaders, body: bytes) -> tuple[str, str | None]:
        """The outcome and the provider's id, from a response that the app never sees."""
        table = header_table(headers)
        fields = response_fields(decompressed(body, table.get("content-encoding", "")))
        found = self._reading.answer(table, fields).get(names.PROVIDER_ID)
        outcome = self._reading.outcome(status, table, fields)
        return outcome, str(found) if found else None

    @never_raises
    def _plain_body(self) -> bytes:
        body, self._body = self._unframe(bytes(self._body)), bytearray()
        return decompressed(body, self._headers.get("content-encoding", ""))


def send_http(describe: Callable[[], Outgoing]) -> HttpRequest | None:
    """Call before a byte leaves. None if this request is not one to record."""
    return begin_http(describe, admitted(_ticket(describe)) if books.current else None)


async def send_http_async(describe: Callable[[], Outgoing]) -> HttpRequest | None:
    ticket = await admitted_async(lambda: _ticket(describe)) if books.current else None
    return await begun(lambda: begin_http(describe, ticket))


@never_raises
def begin_http(
    describe: Callable[[], Outgoing], ticket: Ticket | None = None
) -> HttpRequest | None:
    """By itself, for a request that has already failed to leave."""
    sink, reading = current_sink(), _read(describe)
    return HttpRequest(sink, reading, ticket) if sink and reading else None


@never_raises
def _ticket(describe: Callable[[], Outgoing]) -> Ticket | None:
    if not (reading := _read(describe)) or not reading.writes:
        return None
    return HttpRequest.ask_guard(reading.attributes, reading.key_header)


def _read(describe: Callable[[], Outgoing]) -> Reading | None:
    # Over SSE, the MCP channel does not learn where the server is.
    is_sse = "mcp.client.sse" in sys.modules and is_called_by("mcp.client.sse.")
    if is_sse and b'"tools/call"' in (describe().body or b""):
        _faults.injector.writing("an MCP call", describe().host)
    if not (sink := current_sink()):
        return None
    effect = _spans.enclosing("effect")
    declared_key = effect.attributes.get(names.KEY) if effect else None
    key = str(declared_key) if declared_key else None
    outgoing = describe()
    # The MCP channel has the call. The rest of that client's talk only keeps up its session.
    if (outgoing.is_rpc or "mcp-session-id" in outgoing.headers) and is_called_by("mcp.client."):
        return None
    reading = Reading(outgoing, sink.profiles, key, sdk_keys.made_up.get())
    return reading if is_wanted(reading.role) else None


def _bytes(text: object) -> bytes:
    return text if isinstance(text, bytes) else str(text).encode("latin-1", "replace")


def _weakly(method: Callable[[], None]) -> Callable[[], None]:
    """A long node must not keep every request that it has sent."""
    reference = weakref.WeakMethod(method)
    return lambda: alive() if (alive := reference()) else None
