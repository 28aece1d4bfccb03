"""The span of one call of `Ledger.once`.

A hit skips the action, and with it the spans that would say what the action does. So the first
call leaves a description of them in the ledger, and a hit records each again as a `replay`.
"""

import json
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from twice import _faults, _spans
from twice._code import app_location
from twice._off_loop import before_sending
from twice._outcomes import is_control_flow
from twice._spans import Span, never_raises
from twice.formats import attributes as names

_DESCRIBING = (
    *(names.KIND, names.SUBJECT, names.AMOUNT, names.CURRENCY, names.PROVIDER),
    *(names.CHANNEL, names.VERB),
    *(names.METHOD, names.HOST, names.PATH, names.ROLE, names.CONTENT, names.KEYLESS),
    *(names.KEY, names.KEY_ORIGIN, names.IDEMPOTENT),
)
Description = dict[str, Any]

# One for each action that the running code is inside.
_listeners: ContextVar[tuple[Callable[[Span], None], ...]] = ContextVar("twice_once", default=())


@never_raises
def note_in_ledger(span: Span) -> None:
    """Tell the actions around it of an effect's block or a request that has just begun."""
    for listener in _listeners.get():
        listener(span)


class FirstRun:
    """`store_effects` hears of each effect before it is sent, lest a kill lose it."""

    def __init__(self, key: str, store_effects: Callable[[str], None]) -> None:
        self._store_effects = store_effects
        self._seen: list[Description] = []
        self._stored = 0
        self._storing = threading.RLock()
        self._span = _begin(key, durable=True)
        if self._span and (block := _spans.enclosing("effect")):
            self._listen(block)

    @contextmanager
    def running(self) -> Iterator[None]:
        if not (span := self._span):
            yield
            return
        token = _listeners.set((*_listeners.get(), self._listen))
        never_raises(span.activate)()
        error = None
        try:
            _faults.injector.entering(span)
            yield
            _faults.injector.leaving(span, "applied", None)
        except BaseException as raised:
            error = raised
            raise
        finally:
            # An abandoned coroutine is closed in some other context.
            with suppress(ValueError):
                _listeners.reset(token)
            _end(span, error)

    @never_raises
    def abandon(self, error: BaseException) -> None:
        if self._span:
            self._span.end("refused", error)

    @never_raises
    def store(self) -> None:
        with self._storing:
            if len(seen := self._seen.copy()) > self._stored:
                self._store_effects(json.dumps(seen))
                self._stored = len(seen)

    @never_raises
    def _listen(self, begun: Span) -> None:
        writes = begun.attributes.get(names.ROLE) in ("effect", "presumed")
        counts = begun.type == "effect" or (writes and not _spans.enclosing("effect"))
        if counts and (description := _described(begun)) not in self._seen:
            self._seen.append(description)
        if len(self._seen) > self._stored:
            before_sending(self.store)


@never_raises
def record_hit(key: str, effects: str | None) -> None:
    if not (span := _begin(key)):
        return
    earlier: list[Description] = json.loads(effects or "[]")
    outcome = "replayed"
    if block := _spans.enclosing("effect"):
        declared = [effect for effect in earlier if names.ROLE not in effect]
        earlier = [effect for effect in declared if _name(effect) != _name(block.attributes)]
        # The key had named some other effect, so this one has not happened at all.
        if declared and declared == earlier:
            outcome = "refused"
    for effect in earlier:
        attributes = {**effect, **_location()}
        Span(span.sink, "replay", "ledger replay", attributes, parent=span).end("replayed")
    span.end(outcome)


@never_raises
def record_refusal(key: str, error: BaseException) -> None:
    if span := _begin(key):
        span.end("refused", error)


@never_raises
def _begin(key: str, *, durable: bool = False) -> Span | None:
    if not (sink := _spans.recorder):
        return None
    attributes = {names.LEDGER_KEY: key, **_location()}
    parent = _spans.innermost()
    return Span(sink, "ledger", "ledger once", attributes, parent=parent, durable=durable)


@never_raises
def _end(span: Span, error: BaseException | None) -> None:
    span.deactivate()
    span.end("applied" if error is None else "unknown", None if is_control_flow(error) else error)


def _location() -> Description:
    execution = _spans.enclosing("execution")
    node_file = execution.attributes.get(names.CODE_FILE) if execution else None
    return dict(app_location(sys._getframe(), node_file))


def _described(span: Span) -> Description:
    return {name: span.attributes[name] for name in _DESCRIBING if name in span.attributes}


def _name(effect: Description) -> tuple[object, object]:
    return effect.get(names.KIND), effect.get(names.SUBJECT)
