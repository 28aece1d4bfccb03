"""Wrappers around other libraries' functions, which can be taken off again."""

import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import wrapt

from twice._spans import never_raises

Args = tuple[Any, ...]
Keywords = dict[str, Any]
# As wrapt calls it: the wrapped function, its instance, its arguments, its keyword arguments.
Wrapper = Callable[[Any, Any, Args, Keywords], Any]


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

    def when_imported(self, module: str, install: Callable[[ModuleType], object]) -> None:
        """Call `install` once the app has imported a module, which may be now or never."""
        wrapt.register_post_import_hook(lambda found: self.active and install(found), module)

    def on_import(self, module: str, wrappers: Mapping[str, Wrapper]) -> None:
        """Wrap each "Class.method" of a module, once the app has imported it."""

        @never_raises
        def wrap_methods(found: ModuleType) -> None:
            for place, wrapper in wrappers.items():
                owner, _, name = place.partition(".")
                self.wrap(getattr(found, owner), name, wrapper)

        self.when_imported(module, wrap_methods)

    def undo(self) -> None:
        """A wrapper that someone else has wrapped since stays in place, switched off."""
        self.active = False
        for owner, name, original, wrapped in reversed(self._made):
            if inspect.getattr_static(owner, name) is wrapped:
                setattr(owner, name, original)
        self._made.clear()


def argument(args: Args, keywords: Keywords, position: int, name: str) -> Any:
    """One argument of a wrapped call, however it was passed, or None."""
    return args[position] if position < len(args) else keywords.get(name)
