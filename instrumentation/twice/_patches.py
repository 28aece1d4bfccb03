"""Wrappers around other libraries' functions, which can be taken off again."""

import functools
import gc
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeVar

import wrapt

from twice._spans import never_raises, report_failure

Args = tuple[Any, ...]
Keywords = dict[str, Any]
# As wrapt calls it: the wrapped function, its instance, its arguments, its keyword arguments.
Wrapper = Callable[[Any, Any, Args, Keywords], Any]
E = TypeVar("E", bound=BaseException)

_MEANT = "_twice_meant_for_the_app"


class UnsupportedLangGraph(RuntimeError):
    """The installed LangGraph lacks something that Twice hooks, so nothing would be recorded."""


class Patches:
    def __init__(self, *, shield: bool = False) -> None:
        """With `shield`, the wrappers of `on_import` are `shielded`."""
        self.active = True
        self._shield = shield
        self._made: list[tuple[object, str, object, object]] = []

    def wrap(self, owner: object, name: str, wrapper: Wrapper) -> None:
        """Wrap a function of a module or a method of a class."""
        original = inspect.getattr_static(owner, name)
        wrapped = wrapt.FunctionWrapper(original, wrapper, enabled=lambda: self.active)
        setattr(owner, name, wrapped)
        self._made.append((owner, name, original, wrapped))

    def wrap_method(self, owner: type, name: str, wrapper: Wrapper) -> None:
        """The same for a class's own method, at less cost for each call: it makes no proxy."""

        def hook(original: Any) -> Any:
            def method(instance: Any, /, *args: Any, **keywords: Any) -> Any:
                bound = original.__get__(instance, type(instance))
                if self.active:
                    return wrapper(bound, instance, args, keywords)
                return bound(*args, **keywords)

            return method

        self.replace(owner, name, hook)

    def replace(self, owner: object, name: str, hook: Callable[[Any], Any]) -> None:
        """Put `hook(original)` in a function's place, with no shield. Its class may be C's."""
        original = vars(owner)[name]
        if callable(replacement := hook(original)):
            functools.update_wrapper(replacement, original)
        _set(owner, name, replacement)
        self._made.append((owner, name, original, replacement))

    def when_imported(self, module: str, install: Callable[[ModuleType], object]) -> None:
        """Call `install` once the app has imported a module, which may be now or never."""
        guarded = never_raises(install)
        wrapt.register_post_import_hook(lambda found: self.active and guarded(found), module)

    def on_import(self, module: str, wrappers: Mapping[str, Wrapper]) -> None:
        """Wrap each "Class.method" of a module, once the app has imported it."""

        def wrap_methods(found: ModuleType) -> None:
            for place, wrapper in wrappers.items():
                owner, _, name = place.partition(".")
                self.wrap(
                    getattr(found, owner), name, shielded(wrapper) if self._shield else wrapper
                )

        self.when_imported(module, wrap_methods)

    def undo(self) -> None:
        """A wrapper that someone else has wrapped since stays in place, switched off."""
        self.active = False
        for owner, name, original, wrapped in reversed(self._made):
            if inspect.getattr_static(owner, name) is wrapped:
                _set(owner, name, original)
        self._made.clear()


def _set(owner: object, name: str, value: object) -> None:
    try:
        setattr(owner, name, value)
    except TypeError:
        # A class written in C. A subclass in its place would show in `type()`, and would miss the
        # objects that exist already.
        import ctypes

        modified = ctypes.pythonapi.PyType_Modified
        (attributes,) = gc.get_referents(vars(owner))
        attributes[name] = value
        modified(ctypes.py_object(owner))


class _Original:
    """One call of a wrapped function, which remembers how it went."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.is_called = False
        self.result: Any = None
        self.error: BaseException | None = None

    def call(self, /, *args: Any, **keywords: Any) -> Any:
        self.is_called = True
        try:
            self.result = self._function(*args, **keywords)
        except BaseException as error:
            self.error = error
            raise
        return self.result

    async def acall(self, /, *args: Any, **keywords: Any) -> Any:
        self.is_called = True
        try:
            self.result = await self._function(*args, **keywords)
        except BaseException as error:
            self.error = error
            raise
        return self.result

    def outcome(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result


def for_the_app(error: E) -> E:
    """Mark an error that a wrapper raises on purpose, so that its shield lets it through."""
    setattr(error, _MEANT, True)
    return error


def shielded(wrapper: Wrapper) -> Wrapper:
    """Wherever the wrapper fails, the app gets what the wrapped function gives, called once."""

    def shield(wrapped: Any, instance: Any, args: Args, keywords: Keywords) -> Any:
        original = _Original(wrapped)
        try:
            return wrapper(original.call, instance, args, keywords)
        except Exception as error:
            if error is original.error or hasattr(error, _MEANT):
                raise
            report_failure(wrapper, error)
            if original.is_called:
                return original.outcome()
        finally:
            # Its traceback leads back to this frame.
            original.error = None
        return wrapped(*args, **keywords)

    async def ashield(wrapped: Any, instance: Any, args: Args, keywords: Keywords) -> Any:
        original = _Original(wrapped)
        try:
            return await wrapper(original.acall, instance, args, keywords)
        except Exception as error:
            if error is original.error or hasattr(error, _MEANT):
                raise
            report_failure(wrapper, error)
            if original.is_called:
                return original.outcome()
        finally:
            original.error = None
        return await wrapped(*args, **keywords)

    return ashield if inspect.iscoroutinefunction(wrapper) else shield


def argument(args: Args, keywords: Keywords, position: int, name: str) -> Any:
    """One argument of a wrapped call, however it was passed, or None."""
    return args[position] if position < len(args) else keywords.get(name)
