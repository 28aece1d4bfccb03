"""Whose a statement is: a node's, or that of the machinery around it."""

import sys
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from types import FrameType
from typing import Any, TypeVar

from twice import _spans
from twice._capture.callers import is_bookkeeping
from twice._capture.request import current_sink
from twice._code import app_location
from twice.formats import attributes as names

R = TypeVar("R")

_carried: ContextVar["Origin | None"] = ContextVar("sql_origin", default=None)


class Origin:
    """Where a statement was made. Its commit may come from anywhere, and much later."""

    def __init__(self, span: _spans.Span, frame: FrameType | None) -> None:
        self.span = span
        self.execution = _spans.enclosing("execution") or span
        self.location = app_location(frame, self.execution.attributes.get(names.CODE_FILE))
        # Not the app's own variables: one may hold the connection, which must be free to die.
        self._variables = [
            (variable, value)
            for variable, value in copy_context().items()
            if variable.name.startswith("twice_") or variable.name == "current_context"
        ]

    def run(self, work: Callable[..., R], /, *args: Any, **keywords: Any) -> R:
        def as_there() -> R:
            for variable, value in self._variables:
                variable.set(value)
            _spans.current.set(self.span)
            _carried.set(self)
            return work(*args, **keywords)

        return Context().run(as_there)


@_spans.never_raises
def find_origin(*, is_aiosqlites: bool = False) -> Origin | None:
    """None outside any node, and for the machinery."""
    if not (span := _spans.innermost()) or not current_sink():
        return None
    if carried := _carried.get():
        return carried
    # aiosqlite's thread serves every caller. A node's statement comes there with its origin.
    if is_bookkeeping(*() if is_aiosqlites else ("aiosqlite.core.",)):
        return None
    return Origin(span, sys._getframe(1))
