"""How the drill, the pytest fixture and the command line steer the recorder. Not a public API."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twice import _faults, _lifecycle, _spans
from twice._code import is_the_apps
from twice._faults import FAULTS, Fault, Injector, Landing, connection_refused
from twice._guard import books
from twice._ledger.store import Store
from twice._main import run_command
from twice._spans import Span
from twice.formats import attributes as names

__all__ = [
    "FAULTS",
    "Fault",
    "Injector",
    "Landing",
    "Span",
    "connection_refused",
    "inject",
    "is_guarding",
    "is_the_apps",
    "ledger_result",
    "recording_in",
    "run_command",
    "running_node",
    "watching",
]


def inject(injector: Injector) -> None:
    """From here on, `injector` is asked about every request, effect and ledger."""
    _faults.injector = injector


def is_guarding() -> bool:
    return books.current is not None


def running_node() -> object:
    execution = _spans.enclosing("execution")
    return execution and execution.attributes.get(names.NODE)


@contextmanager
def watching() -> Iterator[None]:
    """Capture as in a node: outside one, writes to databases and queues are not looked at."""
    assert _spans.recorder
    span = Span(_spans.recorder, "execution", "set-up", {}, parent=None)
    span.activate()
    try:
        yield
    finally:
        span.deactivate()
        span.end("finished")


def ledger_result(file: Path, key: str) -> object:
    """The result that a ledger holds for a key, or None. Nothing is claimed or recorded."""
    row = Store(str(file)).find(key)
    return json.loads(row.result) if row and row.result else None


@contextmanager
def recording_in(journal: Path) -> Iterator[None]:
    """Record in `journal` for a while, then go back to what was being done before."""
    go_back = _lifecycle.restart or _lifecycle.uninstrument
    _lifecycle.instrument(journal)
    try:
        yield
    finally:
        go_back()
