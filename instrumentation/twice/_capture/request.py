"""The span of one request. Every channel begins and ends its requests here."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ClassVar, Self, TypeVar

from opentelemetry import context

from twice import _faults, _spans
from twice._capture.callers import is_bookkeeping
from twice._code import app_location
from twice._faults import Fault, Landing
from twice._guard import books
from twice._guard.tickets import Ticket, ticket_for
from twice._ledger.recording import note_in_ledger
from twice._off_loop import awaited, putting_off, soon
from twice._patches import E, for_the_app
from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.claims import Answer
from twice.formats.otlp import Attributes

# Set while the app's tracer provider has one of these spans, which it may export there and then.
_recording: ContextVar[bool] = ContextVar("twice_recording", default=False)


class Request:
    """A request whose start is in the journal, and on disk unless it is a read.

    Its destination is a verb, a host and a path, which read as "POST api.stripe.com/v1/refunds" or
    "SMTP mail.example.com". It has no host if it stays on this machine.
    """

    channel: ClassVar[str]
    faults: ClassVar[tuple[Fault, ...]] = ()

    def __init__(
        self, sink: _spans.Recorder, attributes: Attributes, ticket: Ticket | None = None
    ) -> None:
        self._process = os.getpid()
        self.ticket = ticket
        if ticket:
            attributes = {**attributes, **ticket.attributes()}
        parent = _spans.innermost()
        execution = _spans.enclosing("execution")
        node_file = execution.attributes.get(names.CODE_FILE) if execution else None
        location = app_location(sys._getframe(), node_file)
        with unrecorded():
            self.span = Span(
                sink,
                "request",
                self._name(attributes),
                {names.CHANNEL: self.channel, **attributes, **location},
                parent=parent,
                durable=attributes[names.ROLE] != "read",
            )
        note_in_ledger(self.span)
        leaves = not ticket or ticket.goes
        self.fault = _faults.injector.sending(self.span, self.faults) if leaves else None

    @classmethod
    @never_raises
    def begin(cls, describe: Callable[[], Attributes], ticket: Ticket | None = None) -> Self | None:
        """Call before a byte leaves. None if this request is not one to record."""
        if not (sink := current_sink()):
            return None
        attributes = describe()
        if ticket:
            return cls(sink, attributes, ticket)
        return cls(sink, attributes) if is_wanted(str(attributes[names.ROLE])) else None

    @classmethod
    def ask_guard(cls, describe: Callable[[], Attributes], key_header: str = "") -> Ticket | None:
        """None if the guard leaves it alone. Else it is `admitted` before it is begun."""
        if not books.current or not current_sink():
            return None
        ticket = ticket_for(cls.channel, describe, key_header)
        return ticket if ticket and is_wanted(ticket.role) and not is_bookkeeping() else None

    @never_raises
    def end(self, outcome: str, error: BaseException | None = None, at: int | None = None) -> None:
        # A forked child inherits the requests of its parent, which will end them itself.
        if os.getpid() == self._process:
            if self.ticket and not self.ticket.goes:
                outcome = "replayed" if self.ticket.answer else "refused"
            with unrecorded():
                self.span.end(outcome, error, at)
            name = type(error).__name__ if error else None
            if self.ticket and self.ticket.close(outcome, error=name):
                soon(self.ticket.keep)

    def stored_answer(self) -> Answer | None:
        """What the guard gives the app, with nothing sent. Raises if it holds the request back."""
        if self.ticket and self.ticket.refusal:
            raise self.ticket.refusal
        return self.ticket.answer if self.ticket else None

    def failed(self, error: BaseException, *, sent: bool) -> None:
        self.end("unknown" if sent else "refused", error)

    def withheld(self) -> None:
        """Its fault has kept it from leaving."""
        _faults.injector.struck(self.span, "refused", None)

    def refused(self, error: E) -> E:
        """The same, and the app is to get `error`."""
        self.withheld()
        self.failed(error, sent=False)
        return for_the_app(error)

    def lost(self, outcome: str, provider_id: str | None, error: E) -> E:
        """It was answered so, but its fault gives the app `error` instead, or kills it here."""
        _faults.injector.struck(self.span, outcome, provider_id)
        self.failed(error, sent=True)
        return for_the_app(error)

    def among(self, outcomes: Mapping["Request", str]) -> str:
        """Its own outcome. The drill is told of the others, whose answer its fault hides too."""
        for other, outcome in outcomes.items():
            if other is not self:
                _faults.injector.hidden(other.span, outcome)
        return outcomes[self]

    def timed_out(self, landing: Landing, error: E) -> E:
        """Its fault holds it up on its way, and gives the app `error`."""
        _faults.injector.delayed(self.span, landing)
        self.failed(error, sent=True)
        return for_the_app(error)

    @property
    def loses_answer(self) -> bool:
        return self.fault in ("response-lost", "killed")

    @staticmethod
    def _name(attributes: Attributes) -> str:
        is_model = attributes[names.ROLE] == "model"
        parts = (
            (names.OPERATION, names.MODEL) if is_model else (names.VERB, names.METHOD, names.PATH)
        )
        return " ".join(str(attributes[part]) for part in parts if attributes.get(part))


R = TypeVar("R", bound=Request)


async def begun(begin: Callable[[], R | None]) -> R | None:
    """How an async client begins a request: the loop goes on while the record is synced."""
    if sink := current_sink():
        await sink.read_settings()
    with putting_off() as jobs:
        request = begin()
    try:
        await awaited(*jobs)
    except BaseException as cancelled:
        if request:
            request.failed(cancelled, sent=False)
        raise
    return request


def admitted(ticket: Ticket | None) -> Ticket | None:
    if ticket:
        ticket.admit()
    return ticket


async def admitted_async(ask: Callable[[], Ticket | None]) -> Ticket | None:
    if not books.current or not (sink := current_sink()):
        return None
    await sink.read_settings()
    if ticket := ask():
        await ticket.admit_async()
    return ticket


def is_muted() -> bool:
    """Whether the running code may be an exporter's."""
    return _recording.get() or bool(context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY))


def current_sink() -> _spans.Recorder | None:
    return None if _recording.get() else _spans.recorder


def is_wanted(role: str) -> bool:
    inside = _spans.innermost() is not None
    if context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY):
        # Exporters set this. So may an app that keeps a payment out of its traces.
        return inside and (role == "effect" or _spans.enclosing("effect") is not None)
    return inside or role in ("effect", "presumed")


@contextmanager
def unrecorded() -> Iterator[None]:
    token = _recording.set(True)
    try:
        yield
    finally:
        _recording.reset(token)
