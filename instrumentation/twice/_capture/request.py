"""The span of one request. Every transport begins and ends its requests here."""

import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry import context

from twice import _faults, _spans
from twice._capture import sdk_keys
from twice._code import app_location
from twice._ledger.recording import note_in_ledger
from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.http.content import MAX_BODY, Fields, decompressed, response_fields
from twice.formats.http.outgoing import Outgoing, RawHeaders, header_table
from twice.formats.http.reading import Reading
from twice.formats.otlp import Attributes

MAX_RESPONSE = 2**20

# Set while the app's tracer provider has one of these spans, which it may export there and then.
_recording: ContextVar[bool] = ContextVar("twice_recording", default=False)
# A request that the drill has a fault for, until its channel takes it up.
due: ContextVar["Request | None"] = ContextVar("twice_due", default=None)


class Request:
    """A request whose start is in the journal, and on disk unless it is a read."""

    def __init__(self, sink: _spans.Recorder, attributes: Attributes) -> None:
        self._process = os.getpid()
        parent = _spans.innermost()
        execution = _spans.enclosing("execution")
        node_file = execution.attributes.get(names.CODE_FILE) if execution else None
        with unrecorded():
            self.span = Span(
                sink,
                "request",
                _span_name(attributes),
                {**attributes, **app_location(sys._getframe(), node_file)},
                parent=parent,
                durable=attributes[names.ROLE] != "read",
            )
        note_in_ledger(self.span)
        self.fault = _faults.injector.sending(self.span)
        due.set(self if self.fault else None)

    @never_raises
    def end(self, outcome: str, error: BaseException | None = None, at: int | None = None) -> None:
        # A forked child inherits the requests of its parent, which will end them itself.
        if os.getpid() == self._process:
            with unrecorded():
                self.span.end(outcome, error, at)

    def failed(self, error: BaseException, *, sent: bool) -> None:
        self.end("unknown" if sent else "refused", error)


class HttpRequest(Request):
    """Its end waits for the app to read the response, since reading ahead could block."""

    def __init__(self, sink: _spans.Recorder, reading: Reading) -> None:
        super().__init__(sink, reading.attributes())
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
            self._body += chunk[: MAX_RESPONSE - len(self._body)]
            if len(self._body) >= MAX_RESPONSE:
                self.finish()

    @never_raises
    def finish(self) -> None:
        """End with what is known by now."""
        if self.span.ended:
            return
        if self._status is None:
            self.end("unknown")
            return
        fields = self._response_fields() or Fields()
        outcome = self._reading.outcome(self._status, self._headers, fields)
        self.span.set({names.STATUS: self._status})
        # A refusal may have an id too, under which the provider's log lists it as failed.
        if self._status < 300 or outcome in ("applied", "replayed"):
            self.span.set(self._reading.answer(self._headers, fields))
        self.end(outcome, at=self._heard_at)

    def meaning(self, status: int, headers: RawHeaders, body: bytes) -> tuple[str, str | None]:
        """The outcome and the provider's id in a response that the app will never get."""
        table = header_table(headers)
        fields = response_fields(decompressed(body, table.get("content-encoding", "")))
        found = self._reading.answer(table, fields).get(names.PROVIDER_ID)
        return self._reading.outcome(status, table, fields), str(found) if found else None

    @never_raises
    def _response_fields(self) -> Fields:
        body, self._body = self._unframe(bytes(self._body)), bytearray()
        return response_fields(decompressed(body, self._headers.get("content-encoding", "")))


@never_raises
def begin_http(describe: Callable[[], Outgoing]) -> HttpRequest | None:
    """Call before a byte leaves. None if this request is not one to record."""
    if not (sink := _sink()):
        return None
    effect = _spans.enclosing("effect")
    declared_key = effect.attributes.get(names.KEY) if effect else None
    key = str(declared_key) if declared_key else None
    reading = Reading(describe(), sink.profiles, key, sdk_keys.made_up.get())
    return HttpRequest(sink, reading) if _is_wanted(reading.role) else None


@never_raises
def begin(describe: Callable[[], Attributes]) -> Request | None:
    """The same for a request that is not HTTP."""
    if not (sink := _sink()):
        return None
    attributes = describe()
    return Request(sink, attributes) if _is_wanted(str(attributes[names.ROLE])) else None


def is_muted() -> bool:
    """Whether the running code may be an exporter's."""
    return _recording.get() or bool(context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY))


def _sink() -> _spans.Recorder | None:
    return None if _recording.get() else _spans.recorder


def _is_wanted(role: str) -> bool:
    inside = _spans.innermost() is not None
    if context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY):
        # Exporters set this. So may an app that keeps a payment out of its traces.
        return inside and (role == "effect" or _spans.enclosing("effect") is not None)
    return inside or role in ("effect", "presumed")


def _span_name(attributes: Attributes) -> str:
    is_model = attributes[names.ROLE] == "model"
    parts = (names.OPERATION, names.MODEL) if is_model else (names.METHOD, names.PATH)
    return " ".join(str(attributes[part]) for part in parts if attributes.get(part))


def _weakly(method: Callable[[], None]) -> Callable[[], None]:
    """A long node must not keep every request that it has sent."""
    reference = weakref.WeakMethod(method)
    return lambda: alive() if (alive := reference()) else None


@contextmanager
def unrecorded() -> Iterator[None]:
    token = _recording.set(True)
    try:
        yield
    finally:
        _recording.reset(token)
