"""How the drill, the pytest fixture and the command line steer the recorder. Not a public API."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twice import _faults, _lifecycle
from twice._faults import FAULTS, Fault, Injector, connection_refused
from twice._ledger.store import Store
from twice._main import run_command
from twice._spans import Span

__all__ = [
    "FAULTS",
    "Fault",
    "Injector",
    "Span",
    "connection_refused",
    "inject",
    "ledger_result",
    "recording_in",
    "run_command",
]


def inject(injector: Injector) -> None:
    """From here on, `injector` is asked about every request, effect and ledger."""
    _faults.injector = injector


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
