"""Spans, which go both to the journal and to the app's own tracer provider."""

import asyncio
import functools
import logging
import os
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from json.encoder import encode_basestring as quoted
from typing import Any, Literal, ParamSpec, TypeVar

from opentelemetry import context, trace

from twice._journal import Journal
from twice._off_loop import awaited, soon, waited_for
from twice.formats import attributes as names
from twice.formats.journal import SETTINGS_IGNORED, loss_mark
from twice.formats.otlp import Attributes, Encoded, Value, bounded, encode, opening
from twice.formats.profiles import Profiles, load_profiles, profiles_of_case

log = logging.getLogger("twice")

SpanType = Literal[
    "invocation", "execution", "cached", "tool", "effect", "request", "ledger", "replay", "unread"
]
P = ParamSpec("P")
R = TypeVar("R")

# How many seconds a thread may outlive its node and still be working for it.
_LONGEST_LOAN = 300

_TYPE, _ID, _PARENT = (f'{opening(name)}"' for name in (names.TYPE, names.ID, names.PARENT))


class Recorder:
    """Where spans go, from `instrument()` until `uninstrument()`."""

    def __init__(self, journal: Journal, tracer: trace.Tracer, service_version: str | None) -> None:
        self.journal = journal
        self.tracer = tracer
        self.service_version = service_version
        # Executions under way, for telling which threads a write outside any node may be from.
        self.running: set[Span] = set()
        # The latest outermost invocations, each with the `worker` that made it.
        self.lately: deque[tuple[Span, tuple[int, int | None]]] = deque(maxlen=64)
        self._profiles: Profiles | None = None

    @property
    def is_mirrored(self) -> bool:
        """Until the app sets a provider, the global tracer stands in for one that does nothing."""
        return getattr(self.tracer, "_tracer", self.tracer).__class__ is not trace.NoOpTracer

    @property
    def is_prepared(self) -> bool:
        return self._profiles is not None and self.journal.is_open

    def prepare(self) -> None:
        """All that a first record needs from the disk. Never call it on an event loop."""
        self._load_profiles()
        self.journal.open()

    @property
    def profiles(self) -> Profiles:
        return self._profiles or waited_for(self._load_profiles)

    async def read_settings(self) -> None:
        """So that `profiles` has nothing to wait for."""
        if not self._profiles:
            await awaited(never_raises(self._load_profiles))

    def _load_profiles(self) -> Profiles:
        if not self._profiles:
            case = self.journal.folder.parent
            try:
                self._profiles = profiles_of_case(case)
            except (OSError, ValueError, RecursionError) as error:
                self._profiles = load_profiles({}, {})
                self.journal.note_loss(loss_mark(f"{SETTINGS_IGNORED}-{os.getpid()}"))
                log.warning("Twice is recording without the twice.toml in %s: %s", case, error)
        return self._profiles


# Set by `instrument()`. Read it as `_spans.recorder`, never by importing the name.
recorder: Recorder | None = None

# The innermost of Twice's own spans. The app's spans may sit between it and the next.
current: ContextVar["Span | None"] = ContextVar("twice_span", default=None)
# In a thread of the app's own, the span whose code handed it the work.
loan: ContextVar["Loan | None"] = ContextVar("twice_loan", default=None)

# Not the global generator: the app may have seeded it, and may count on its sequence.
_ids = random.Random()


def never_raises(function: Callable[P, R]) -> Callable[P, R | None]:
    """Keep a failure of Twice's own out of the app. It is logged, and becomes an evidence gap."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            report_failure(function, error)
            return None

    return guarded


def report_failure(function: object, error: Exception) -> None:
    """Never raises, though the stack be full or the app's log handler fail."""
    try:
        if recorder:
            recorder.journal.note_loss()
        name = getattr(function, "__qualname__", "a hook")
        # A traceback is made by reading source files.
        soon(lambda: log.error("Twice failed in %s; the app is not affected", name, exc_info=error))
    except Exception:
        pass


class Span:
    """A span that has started. Its start is in the journal by the time the constructor returns."""

    def __init__(
        self,
        sink: Recorder,
        type: SpanType,
        name: str,
        attributes: Attributes,
        *,
        parent: "Span | None",
        encoded: Encoded | None = None,
        thread: str | None = None,
        start: int | None = None,
        durable: bool = False,
    ) -> None:
        """With `encoded`, `attributes` are clean, and it has the others and the text of all."""
        self.sink = sink
        self.type = type
        self.parent = parent
        # How it ended, and when by the monotonic clock.
        self.outcome: object = None
        self.ended: float | None = None
        # Of an execution, what the guard knows of it.
        self.work: object = None
        self._mirror: trace.Span | None = None
        self._tokens: tuple[object, object] | None = None
        self.thread: str | None = thread or (parent.thread if parent else None)
        # The audit goes by this id. The app's span ids repeat if it seeds `random`.
        self.id = id = new_id()
        # Each is called once, just before the span ends.
        self.before_end: list[Callable[[], object]] = []
        self._later: dict[str, Value | None] = {}
        start = start or time.time_ns()
        name = bounded(name)
        self._parts: tuple[Attributes, Attributes]
        if encoded:
            self._parts = attributes, encoded[0]
            text = encoded[1]
        else:
            own, text = encode(attributes)
            self._parts = own, {}
        self._place: Encoded = (
            parent._place if parent and parent.thread and not thread else self._placed()
        )
        self._attributes: dict[str, Value] | None = None
        if parent:
            trace_id, parent_id = parent._otel_ids
            text = f'{_PARENT}{parent.id}"}}}}{text}'
        else:
            trace_id, parent_id = _outer_ids()
        is_client = type == "request" or type == "effect"
        self._otel_ids: tuple[str, str] = trace_id, id
        if sink.is_mirrored:
            _tell_the_app(self._start_mirror, name, is_client, start)
        trace_id, span_id = self._otel_ids
        self._head = (
            f'{{"traceId":"{trace_id}","spanId":"{span_id}","parentSpanId":"{parent_id}",'
            f'"name":{quoted(name)},"kind":{"3" if is_client else "1"},'
            f'"startTimeUnixNano":"{start}","attributes":['
            f'{self._place[1][1:]}{_TYPE}{type}"}}}}{_ID}{id}"}}}}{text}'
        ).encode()
        sink.journal.append(self._head + b"]}", durable=durable)

    @property
    def attributes(self) -> dict[str, Value]:
        """Those of the start record. Nothing asks for those of a node that sends nothing."""
        if self._attributes is None:
            own, usual = self._parts
            found: dict[str, Any] = {**self._place[0], names.TYPE: self.type, names.ID: self.id}
            found |= {**own, **usual}
            if self.parent:
                found[names.PARENT] = self.parent.id
            self._attributes = found
        return self._attributes

    def set(self, attributes: Attributes) -> None:
        """Add attributes to the end record. Those of the start record cannot be changed."""
        self._later.update(attributes)

    def add_to(self, name: str, item: str) -> None:
        """Add an item to a list attribute of the end record."""
        earlier = self._later.get(name)
        self._later[name] = (*earlier, item) if isinstance(earlier, tuple) else (item,)

    def activate(self) -> None:
        """Make this the parent of what starts in this context, until `deactivate`."""
        mirrored = self._mirror and context.attach(trace.set_span_in_context(self._mirror))
        self._tokens = (current.set(self), mirrored)

    def deactivate(self) -> None:
        if not self._tokens:
            return
        (ours, mirrored), self._tokens = self._tokens, None
        try:
            current.reset(ours)  # type: ignore[arg-type]
        except ValueError:
            # An abandoned generator is closed in some other context, which never held the span.
            return
        if mirrored:
            context.detach(mirrored)  # type: ignore[arg-type]

    def end(self, outcome: str, error: BaseException | None = None, at: int | None = None) -> None:
        """Write the end record, once. An error's text may hold secrets: only its type is kept."""
        if self.ended:
            return
        self.ended = time.monotonic()
        for callback in self.before_end:
            never_raises(callback)()
        end = at or time.time_ns()
        error_type = type(error).__qualname__ if error is not None else None
        later = {names.OUTCOME: outcome, names.ERROR_TYPE: error_type, **self._later}
        self.outcome = later[names.OUTCOME]
        # A node ends in few ways. A request's answer is new each time.
        if self.type == "execution":
            added, encoded = _encode_again(*later.items())
        else:
            fixed = self.attributes
            added, encoded = encode({n: v for n, v in later.items() if n not in fixed})
        failed = names.ERROR_TYPE in added
        status = ',"status":{"code":2}' if failed else ""
        tail = f'{encoded}],"endTimeUnixNano":"{end}"{status}}}'
        self.sink.journal.append(self._head + tail.encode())
        if self._mirror:
            _tell_the_app(_end_mirror, self._mirror, added, failed, end)

    def _placed(self) -> Encoded:
        """Its thread, or else those that it may be from."""
        if self.thread:
            return encode({names.THREAD: self.thread})
        running = {span.thread for span in self.sink.running.copy() if span.thread}
        return encode({names.NEARBY_THREADS: tuple(sorted(running))})

    def _start_mirror(self, name: str, is_client: bool, start: int) -> None:
        """The app's own copy of this span, unless the app does no tracing."""
        above = None
        if self.type in ("execution", "cached") and self.parent and self.parent._mirror:
            # An invocation is never made current: it would leak to whoever reads its stream.
            above = trace.set_span_in_context(self.parent._mirror)
        kind = trace.SpanKind.CLIENT if is_client else trace.SpanKind.INTERNAL
        mirror = self.sink.tracer.start_span(name, above, kind, self.attributes, start_time=start)
        ids = mirror.get_span_context()
        # A tracer that does nothing hands back its parent's context.
        if ids.is_valid and ids is not trace.get_current_span(above).get_span_context():
            self._mirror, self._otel_ids = mirror, _spelled(ids)


@dataclass
class Loan:
    """Work that a span's code has handed to another thread."""

    span: Span
    # Whether its code may loop for ever, and so go on to serve other callers.
    serves: bool = False
    # Whether it came through a queue, to a worker that was there already.
    is_queued: bool = False
    takes_jobs: bool = False
    has_returned: bool = False
    is_done: bool = False
    # Called once, if it does anything when it is too late to be sure for whom.
    on_lapse: Callable[[], None] | None = None

    @property
    def holds(self) -> bool:
        if self.is_done or not self.span.ended:
            return not self.is_done
        if self.serves or self.takes_jobs:
            return False
        if time.monotonic() - self.span.ended < _LONGEST_LOAN:
            return True
        self.is_done = True
        if self.on_lapse:
            self.on_lapse()
        return False


def new_id() -> str:
    return _ids.getrandbits(64).to_bytes(8).hex()


def worker() -> tuple[int, int | None]:
    """The running thread, and the running task if there is one."""
    task = asyncio.current_task() if asyncio._get_running_loop() else None
    return threading.get_ident(), id(task) if task else None


def innermost() -> Span | None:
    return current.get() or (lent.span if (lent := loan.get()) and lent.holds else None)


def awaiting() -> Span | None:
    """The same, if it may be waiting for the running code. Only then is a graph part of it."""
    lent = loan.get()
    is_awaited = lent and lent.holds and not (lent.span.ended or lent.is_queued or lent.takes_jobs)
    return current.get() or (lent.span if lent and is_awaited else None)


def enclosing(*types: SpanType) -> Span | None:
    """The innermost span of one of these types around the running code."""
    span = innermost()
    while span and span.type not in types:
        span = span.parent
    return span


@functools.lru_cache(maxsize=256)
def _encode_again(*attributes: tuple[str, Value | None]) -> Encoded:
    return encode(dict(attributes))


def _outer_ids() -> tuple[str, str]:
    """The trace and the parent of a span that has none of Twice's above it."""
    outer = trace.get_current_span().get_span_context()
    return _spelled(outer) if outer.is_valid else (new_id() + new_id(), "")


def _spelled(ids: trace.SpanContext) -> tuple[str, str]:
    return f"{ids.trace_id:032x}", f"{ids.span_id:016x}"


def _end_mirror(mirror: trace.Span, added: dict[str, Value], failed: bool, end: int) -> None:
    mirror.set_attributes(added)
    if failed:
        mirror.set_status(trace.StatusCode.ERROR)
    mirror.end(end)


def _tell_the_app(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R | None:
    """A sampler or processor of the app's that raises must cost the journal nothing."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        refusal = "The app's tracer provider refused one of Twice's spans"
        soon(functools.partial(log.warning, refusal, exc_info=error))
        return None


def _after_fork() -> None:
    _ids.seed()
    if recorder:
        recorder.journal.restart()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
