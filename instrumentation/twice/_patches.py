"""Wrappers around other libraries' functions, which can be taken off again."""

import inspect
from collections.abc import Callable
from typing import Any

import wrapt

# As wrapt calls it: the wrapped function, its instance, its arguments, its keyword arguments.
Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]


class UnsupportedLangGraph(RuntimeError):
    """The installed LangGraph lacks something that Twice hooks, so nothing would be recorded."""


class Patches:
    def __init__(self) -> None:
        self.active = True
        self._made: list[tuple[object, str, object, object]] = []

    def wrap(self, owner: object, name: str, wrapper: Wrapper) -> None:
        """Wrap a function of a module or a method of a class."""
        original = inspect.getattr_static(owner, name)
        wrapped = wrapt.FunctionWrapper(original, wrapper, enabled=lambda: self.active)
        setattr(owner, name, wrapped)
        self._made.append((owner, name, original, wrapped))

    def undo(self) -> None:
        """A wrapper that someone else has wrapped since stays in place, switched off."""
        self.active = False
        for owner, name, original, wrapped in reversed(self._made):
            if inspect.getattr_static(owner, name) is wrapped:
                setattr(owner, name, original)
        self._made.clear()
