"""Whose a statement is: a node's, or that of the machinery around it."""

import sys
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from types import FrameType
from typing import Any, TypeVar

from twice import _spans
from twice._capture.request import current_sink
from twice._code import app_location
from twice.formats import attributes as names

R = TypeVar("R")

_MACHINERY = (
    *("langgraph.checkpoint.", "langgraph.store.", "langgraph.cache.", "langgraph_runtime"),
    *("langchain_community.cache", "twice._ledger.store", "django.db.migrations.", "alembic."),
    # Its thread serves every caller. A node's statement comes there with its origin.
    "aiosqlite.core",
)
_SAVERS = frozenset({"BaseCheckpointSaver", "BaseStore", "BaseCache"})
_SAVING = frozenset(
    prefix + name
    for name in (
        "put",
        "put_writes",
        "get_tuple",
        "list",
        "delete_thread",
        "batch",
        "set",
        "update",
    )
    for prefix in ("", "a")
)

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
def find_origin(beyond: str = "") -> Origin | None:
    """None outside any node, and for the machinery. The module `beyond` is passed over."""
    if not (span := _spans.innermost()) or not current_sink():
        return None
    if carried := _carried.get():
        return carried
    frame: FrameType | None = sys._getframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module == "twice._langgraph.executions":
            break
        if module.startswith(_MACHINERY) and module != beyond:
            return None
        if frame.f_code.co_name in _SAVING and _is_a_savers(frame):
            return None
        frame = frame.f_back
    return Origin(span, sys._getframe(1))


def _is_a_savers(frame: FrameType) -> bool:
    """The app may have written its own."""
    owner = type(frame.f_locals.get("self"))
    return any(
        base.__name__ in _SAVERS and base.__module__.startswith(("langgraph", "langchain"))
        for base in owner.__mro__
    )
