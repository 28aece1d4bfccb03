"""Forwarding a journal to `twice collect`, from a thread of its own."""

import logging
import os
import random
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from opentelemetry import context

from twice import _journal
from twice._capture.request import unrecorded
from twice._forward.backlog import Backlog
from twice._forward.collector import Address, Collector, Misdirected

log = logging.getLogger("twice")

POLL_SECONDS = 0.05
ADOPT_SECONDS = 5
FLUSH_SECONDS = 5
# The longest wait between two tries during an outage.
MAX_PAUSE_SECONDS = 2

# Not the global generator: the app may count on its sequence.
_jitter = random.SystemRandom()


class Forwarder:
    def __init__(self, journal: _journal.Journal, address: Address) -> None:
        self.address = address
        self._journal = journal
        self._collector = Collector(address)
        self.restart()
        # Otherwise the thread waits for the first record, which many processes never write.
        self._backlog.adopt()
        if not self._backlog.is_empty():
            self._wake()

    def restart(self) -> None:
        """Start afresh in a forked child, which has no thread and must not share a connection."""
        self._collector = Collector(self.address)
        self._backlog = Backlog(self._journal.folder, self._collector)
        self._unstarted = [threading.Thread(target=self._run, name="twice-forward", daemon=True)]
        self._thread = self._unstarted[0]
        self._closing = threading.Event()
        self._deadline = float("inf")

    def notice(self, folder: Path, file: IO[bytes] | None) -> None:
        """The journal has opened a file, or has lost a record."""
        if folder == self._journal.folder:
            if file:
                self._backlog.follow(file)
            self._wake()

    def close(self) -> None:
        """Send what is left, for at most FLUSH_SECONDS. Call once the journal is closed."""
        # A forked child leaves without running its exit hooks, so its end is its parent's to send.
        self._backlog.adopt()
        self._deadline = time.monotonic() + FLUSH_SECONDS
        self._closing.set()
        if not self._backlog.is_empty():
            self._wake()
        if self._thread.is_alive():
            self._thread.join(FLUSH_SECONDS)
        if not self._backlog.is_empty():
            log.warning(
                "Twice could not forward all of %s. The next process that forwards that folder "
                "sends the rest.",
                self._journal.folder,
            )

    def _wake(self) -> None:
        # `pop` picks one caller with no lock. No thread can be started while Python shuts down.
        with suppress(IndexError, RuntimeError):
            self._unstarted.pop().start()

    def _run(self) -> None:
        # These requests stay out of the app's own traces, and out of the journal.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        with unrecorded():
            self._forward()

    def _forward(self) -> None:
        failures = 0
        adopted_at = time.monotonic()
        while time.monotonic() < self._deadline:
            closing = self._closing.is_set()
            try:
                if time.monotonic() - adopted_at > ADOPT_SECONDS:
                    adopted_at = time.monotonic()
                    self._backlog.adopt()
                for name in self._journal.loss_marks():
                    self._backlog.add_loss(name)
                behind = self._backlog.send()
            except Exception as error:
                self._collector.hang_up()
                failures += 1
                # The first may only be a connection that the collector had let go.
                if failures == 2 or (closing and failures == 1 and isinstance(error, Misdirected)):
                    self._complain(error)
                if closing and isinstance(error, Misdirected):
                    break
                self._pause(min(POLL_SECONDS * 2 ** min(failures, 10), MAX_PAUSE_SECONDS), closing)
                continue
            failures = 0
            if closing and not behind:
                break
            if not behind:
                self._closing.wait(POLL_SECONDS)
        self._collector.hang_up()

    def _pause(self, seconds: float, closing: bool) -> None:
        if closing:
            time.sleep(2 * POLL_SECONDS)
        else:
            self._closing.wait(seconds * _jitter.uniform(0.5, 1))

    def _complain(self, error: Exception) -> None:
        # Any other error may quote what the other end said.
        reason = error if isinstance(error, OSError) else type(error).__name__
        log.warning("Twice cannot forward to %s, and keeps trying: %s", self.address.host, reason)


# Set by `start`. There is one journal at a time, and so one forwarder.
_forwarder: Forwarder | None = None


def address() -> Address | None:
    return _forwarder.address if _forwarder else None


def start(journal: _journal.Journal, to: Address) -> None:
    global _forwarder
    _forwarder = Forwarder(journal, to)
    _journal.watcher = _forwarder.notice


def stop() -> None:
    global _forwarder
    if forwarder := _forwarder:
        try:
            forwarder.close()
        finally:
            _forwarder = _journal.watcher = None


def _after_fork() -> None:
    if _forwarder:
        _forwarder.restart()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
