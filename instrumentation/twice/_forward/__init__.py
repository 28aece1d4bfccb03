"""Forwarding a journal to `twice collect`, from a thread of its own."""

import logging
import os
import queue
import random
import threading
import time
from contextlib import suppress
from typing import IO

from opentelemetry import context

from twice._capture.request import unrecorded
from twice._forward import dying
from twice._forward.backlog import Backlog
from twice._forward.collector import Address, Collector, Misdirected
from twice._journal import Journal
from twice._off_loop import waited_for

log = logging.getLogger("twice")

POLL_SECONDS = 0.05
ADOPT_SECONDS = 5
FLUSH_SECONDS = 5
# The longest wait between two tries during an outage.
MAX_PAUSE_SECONDS = 2
# A request waits this long at most for the collector to have its record. After a wait that was
# not brief, none waits for a while.
CATCH_UP_SECONDS = 1
BRIEF_SECONDS = 0.25
REST_SECONDS = 30

# Not the global generator: the app may count on its sequence.
_jitter = random.SystemRandom()


class Forwarder:
    def __init__(self, journal: Journal, address: Address) -> None:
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
        # Each wakes the thread, which sets it after its next try. A signal handler may put one.
        self._calls: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()
        self._closing = False
        self._is_patient = True
        self._failures = 0
        self._rest_until = 0.0
        self._deadline = float("inf")

    def notice(self, file: IO[bytes] | None) -> None:
        if file:
            self._backlog.follow(file)
        self._wake()

    def catch_up(self) -> None:
        """So that a request's record outlives this disk, as long as the collector is prompt."""
        began = time.monotonic()
        is_running = self._thread.is_alive() and self._thread is not threading.current_thread()
        if is_running and self._failures < 2 and began >= self._rest_until:
            self._calls.put(sent := threading.Event())
            sent.wait(CATCH_UP_SECONDS)
            if time.monotonic() - began > BRIEF_SECONDS:
                self._rest_until = began + REST_SECONDS

    def close(self, is_patient: bool = True) -> None:
        """Send what is left, for at most FLUSH_SECONDS. Call once the journal is closed."""
        self._is_patient = is_patient
        if is_patient:
            # The end of a child that was killed is its parent's to send.
            self._backlog.adopt()
        self._deadline = time.monotonic() + FLUSH_SECONDS
        self._closing = True
        self._calls.put(threading.Event())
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
        adopted_at = time.monotonic()
        pause = 0.0
        while time.monotonic() < self._deadline:
            calls = self._wait(pause)
            closing = self._closing
            try:
                if time.monotonic() - adopted_at > ADOPT_SECONDS:
                    adopted_at = time.monotonic()
                    self._backlog.adopt()
                for name in self._journal.loss_marks():
                    self._backlog.add_loss(name)
                behind = self._backlog.send()
            except Exception as error:
                self._collector.hang_up()
                self._failures = failures = self._failures + 1
                is_hopeless = closing and isinstance(error, Misdirected)
                if failures == 2 or (is_hopeless and failures == 1):
                    self._complain(error)
                if is_hopeless or (failures > 1 and not self._is_patient):
                    break
                if failures == 1:
                    # It may only be a connection that the collector had let go.
                    pause = 0
                    while calls:
                        self._calls.put(calls.pop())
                else:
                    longest = 2 * POLL_SECONDS if closing else MAX_PAUSE_SECONDS
                    pause = min(POLL_SECONDS * 2 ** min(failures, 10), longest)
                    pause *= _jitter.uniform(0.5, 1)
            else:
                self._failures = 0
                if closing and not behind:
                    break
                pause = 0 if behind else POLL_SECONDS
            finally:
                for call in calls:
                    call.set()
        self._collector.hang_up()

    def _wait(self, seconds: float) -> list[threading.Event]:
        calls = []
        with suppress(queue.Empty):
            calls.append(self._calls.get(timeout=seconds))
            while True:
                calls.append(self._calls.get_nowait())
        return calls

    def _complain(self, error: Exception) -> None:
        # Any other error may quote what the other end said.
        reason = error if isinstance(error, OSError) else type(error).__name__
        log.warning("Twice cannot forward to %s, and keeps trying: %s", self.address.host, reason)


# Set by `start`. There is one journal at a time, and so one forwarder.
_forwarder: Forwarder | None = None
_last_word: dying.LastWord | None = None


def address() -> Address | None:
    return _forwarder.address if _forwarder else None


def start(journal: Journal, to: Address) -> None:
    global _forwarder, _last_word
    journal.watcher = _forwarder = forwarder = waited_for(lambda: Forwarder(journal, to))

    def send_the_rest(is_patient: bool) -> None:
        journal.close_for_good()
        forwarder.close(is_patient)

    _last_word = dying.LastWord(send_the_rest)


def stop() -> None:
    global _forwarder, _last_word
    try:
        if _forwarder:
            waited_for(_forwarder.close)
    finally:
        if _last_word:
            _last_word.withdraw()
        _forwarder = _last_word = None


def _after_fork() -> None:
    if _forwarder:
        _forwarder.restart()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
    dying.guard_forks()
