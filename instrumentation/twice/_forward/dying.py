"""A last word before the two ordinary ends that run no exit hook: SIGTERM and `os._exit`.

Twice's handler stands in only for the default action. The app sees SIG_DFL in its place, a handler
of the app's replaces it, and it is back when the app restores the default, as uvicorn does.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from twice._patches import Args, Keywords, Patches

# `signal` looks its functions up here at each call, however the app has imported them.
_signal: Any = sys.modules["_signal"]
_set_handler, _get_handler = _signal.signal, _signal.getsignal
_forking = threading.local()


class LastWord:
    def __init__(self, say: Callable[[bool], object]) -> None:
        """`say` is told whether it may wait out a failure."""
        self._say = say
        self._patches = Patches()
        self._patches.wrap(os, "_exit", self._exit)
        if sys.platform != "win32":
            self._patches.wrap(_signal, "signal", self._set)
            self._patches.wrap(_signal, "getsignal", self._get)
            _replace(_signal.SIG_DFL, self)

    def withdraw(self) -> None:
        self._patches.undo()
        _replace(self, _signal.SIG_DFL)

    def __call__(self, number: int, frame: object) -> None:
        # The first process of a container is sent no signal that it does not handle.
        if os.getpid() == 1:
            return
        # A second SIGTERM ends the process at once.
        _set_handler(number, _signal.SIG_DFL)
        try:
            if self._patches.active:
                self._say(True)
        finally:
            os.kill(os.getpid(), number)

    def _exit(self, wrapped: Any, _: None, args: Args, keywords: Keywords) -> None:
        try:
            # A pool may end a child this way after every job.
            self._say(False)
        finally:
            wrapped(*args, **keywords)

    def _set(self, wrapped: Any, _: None, args: Args, keywords: Keywords) -> Any:
        if args == (signal.SIGTERM, _signal.SIG_DFL):
            args = (signal.SIGTERM, self)
        return self._get(wrapped, None, args, keywords)

    def _get(self, wrapped: Any, _: None, args: Args, keywords: Keywords) -> Any:
        handler = wrapped(*args, **keywords)
        return _signal.SIG_DFL if isinstance(handler, LastWord) else handler


def _replace(handler: object, by: object) -> None:
    # Only the main thread may set one.
    with suppress(ValueError):
        if (now := _get_handler(signal.SIGTERM)) == handler or isinstance(now, LastWord):
            _set_handler(signal.SIGTERM, by)


def _before_fork() -> None:
    """Python forgets a signal that reaches a child as it starts, so it is held back until then."""
    is_ours = isinstance(_get_handler(signal.SIGTERM), LastWord)
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]) if is_ours else None


def _after_fork() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def guard_forks() -> None:
    """Call after the other fork hooks are registered: the signal must find the child restarted."""
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
