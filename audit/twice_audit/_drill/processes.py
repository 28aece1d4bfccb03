"""Forked processes, which the app may hang or kill at no cost to the drill."""

import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from time import monotonic, sleep

OUTPUT = "output.txt"


def run_until(deadline: float, action: Callable[[], object], folder: Path) -> int | None:
    """The exit status of a child that runs `action`, or None if it had to be stopped."""
    child = _fork(action, folder)
    while monotonic() < deadline:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        sleep(0.005)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return None


@contextmanager
def reporting(action: Callable[[Connection], object], folder: Path) -> Iterator[Connection]:
    """Hear from a child. Afterwards it is ended, with every process that it started."""
    ours, theirs = Pipe(duplex=False)

    def lead() -> None:
        ours.close()
        os.setpgid(0, 0)
        action(theirs)

    child = _fork(lead, folder)
    theirs.close()
    try:
        yield ours
    finally:
        ours.close()
        # The child is in no group of its own until it has begun.
        os.kill(child, signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _fork(action: Callable[[], object], folder: Path) -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        # Of forking beside threads, such as those of a mock server that the app's file started.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child:
        return child
    try:
        _print_to(folder / OUTPUT)
        action()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _print_to(path: Path) -> None:
    with path.open("ab") as output, open(os.devnull) as nothing:
        for file, stream in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(file.fileno(), stream)
    sys.stdout = sys.stderr = os.fdopen(1, "w", 1, "utf-8", "backslashreplace", closefd=False)
