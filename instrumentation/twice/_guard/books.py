"""This process's use of the guard's ledger."""

import contextvars
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from twice import _faults
from twice._spans import new_id
from twice.formats.claim_tables import Claims, Tables
from twice.formats.claims import LedgerUnavailable
from twice.formats.ledgers import note_ledger

log = logging.getLogger("twice")
R = TypeVar("R")


class Books:
    """Changes take effect in the order in which they were asked for, in whichever thread."""

    def __init__(self, location: str, case: Path) -> None:
        self.location, self.case = location, case
        self._is_noted = False
        self.restart()

    def restart(self) -> None:
        self.process = new_id()
        self._lock = threading.RLock()
        self._owed: deque[tuple[str, Callable[[Tables], object]]] = deque()

    def change(self, thread: str, change: Callable[[Tables], R]) -> R:
        """Waits for the disk. Raises LedgerUnavailable."""
        with self._lock:
            self._catch_up()
            return self._made(thread, change)

    def owe(self, thread: str, change: Callable[[Tables], object]) -> None:
        """A change that is made by `catch_up`, or else before the next one."""
        self._owed.append((thread, change))

    def catch_up(self) -> None:
        """What has happened must reach the app, though the ledger be down."""
        try:
            with self._lock:
                self._catch_up()
        except LedgerUnavailable as error:
            log.warning("%s. Twice will try again before the next write.", error)

    def _catch_up(self) -> None:
        while self._owed:
            self._made(*self._owed[0])
            self._owed.popleft()

    def _made(self, thread: str, change: Callable[[Tables], R]) -> R:
        def make() -> R:
            if not self._is_noted:
                self._is_noted = True
                with suppress(OSError):
                    note_ledger(self.case, self.location)
            with Claims(_faults.injector.ledger_at(self.location)).of_thread(thread) as tables:
                return change(tables)

        # Outside the node's context, where its SQL would be taken for the app's.
        return contextvars.Context().run(make)


# Set while the guard is on. Read it as `books.current`, never by importing the name.
current: Books | None = None


def _after_fork() -> None:
    if current:
        current.restart()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
