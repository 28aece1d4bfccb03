"""Progress on standard error, shown only once work has proved long."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from twice_audit.model.progress import Progress
from twice_report.text import one_line

_QUIET_SECONDS = 0.5
# In a log, where a line cannot be rewritten.
_SECONDS_BETWEEN_LINES = 5.0
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_display() -> Iterator[Progress]:
    live = sys.stderr.isatty()
    pause = 0.1 if live else _SECONDS_BETWEEN_LINES
    due = time.monotonic() + max(pause, _QUIET_SECONDS)

    def show(stage: str, done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + pause
            amount = f"{done:,} of {total:,} ({done / total:.0%})" if total else f"{done:,}"
            _say(f"{one_line(stage)}: {amount}", live)

    try:
        yield show
    finally:
        if live:
            _say("", live)


@contextmanager
def working(what: str) -> Iterator[None]:
    """For work of a few seconds that cannot say how far it is."""
    with progress_display():
        if sys.stderr.isatty():
            _say(f"{what} ...", live=True)
        yield


def _say(text: str, live: bool) -> None:
    sys.stderr.write(f"{_CLEAR_LINE}{text}" if live else f"{text}\n")
    sys.stderr.flush()
