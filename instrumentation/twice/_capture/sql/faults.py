"""For the drill: a commit that is dropped, unanswered or held up, whichever driver sent it."""

import os
import select
import socket
import warnings
from collections.abc import Callable
from typing import Any

from twice._capture.request import Request
from twice._capture.sql.driver import Driver
from twice._capture.sql.writes import Write

_POLL = 0.05
_IS_WAITED_FOR = (
    "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
)


def can_be_held(sql: str, writes: list[Write]) -> bool:
    """Whether a statement does the same inside a transaction. A procedure may commit by itself."""
    is_a_query = sql.lstrip()[:6].upper() == "SELECT"
    return is_a_query or all(write.statement.kind == "write" for write in writes)


class Strike:
    """One call's fault. Each step gives the error that the app is then to get, if any.

    `writes` are those that the call commits.
    """

    def __init__(self, driver: Driver, connection: Any, request: Request) -> None:
        self._driver, self._connection, self._request = driver, connection, request
        self.leaves_doubt = request.fault != "refused"
        # Whether it has put the call in a transaction, so as to hold up its commit.
        self._has_begun = False

    def sending(self, writes: list[Write], *, is_a_bare_commit: bool) -> Exception | None:
        if self._request.fault == "refused":
            return self._request.refused(self._cut_off())
        if self._request.loses_answer or self._has_begun:
            return None
        if is_a_bare_commit:
            return self.succeeded(writes)
        self._has_begun = True
        self._driver.ask(self._connection, "BEGIN")
        return None

    def succeeded(self, writes: list[Write]) -> Exception:
        request = self._request
        if request.loses_answer:
            return request.lost(request.among(_outcomes(writes)), None, self._cut_off())
        return self._timed_out(writes, _LateCommit(self._driver, self._connection).land)

    def failed(self, writes: list[Write]) -> Exception | None:
        """The app hears no more of a late statement's failure than of its success."""
        return self._timed_out(writes, lambda: False) if self._has_begun else None

    def _timed_out(self, writes: list[Write], commit: Callable[[], bool]) -> Exception:
        outcomes = _outcomes(writes)

        def land() -> tuple[str, None]:
            undone = dict.fromkeys(outcomes, "refused")
            return self._request.among(outcomes if commit() else undone), None

        return self._request.timed_out(land, self._cut_off())

    def _cut_off(self) -> Exception:
        return self._driver.cut_off(self._connection)


def _outcomes(writes: list[Write]) -> dict[Request, str]:
    return {write.request: write.outcome for write in writes if write.request}


class _LateCommit:
    """Hands an open transaction to a child process, and leaves the app with a dead socket.

    Only a fork copies the connection whole, with the state of its TLS.
    """

    def __init__(self, driver: Driver, connection: Any) -> None:
        descriptor = driver.descriptor(connection)
        assert descriptor is not None
        word, self._telling = os.pipe()
        with warnings.catch_warnings():
            # Of forking beside threads.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._child = os.fork()
        if not self._child:
            try:
                _close_all_but(descriptor, word)
                _wait(driver, connection, word)
                os._exit(driver.ask(connection, "COMMIT") != "COMMIT")
            finally:
                os._exit(1)
        with socket.socket() as dead:
            os.dup2(dead.fileno(), descriptor)

    def land(self) -> bool:
        """Whether it is committed."""
        os.write(self._telling, b".")
        return os.waitpid(self._child, 0)[1] == 0


def _close_all_but(*kept: int) -> None:
    """Or a connection that the app closes would stay open."""
    low, high = sorted(kept)
    for start, end in ((3, low), (low + 1, high), (high + 1, os.sysconf("SC_OPEN_MAX"))):
        os.closerange(start, end)


def _wait(driver: Driver, connection: Any, word: int) -> None:
    """A retry that waits for its locks cannot be over before it lands."""
    while not select.select([word], [], [], _POLL)[0]:
        if driver.ask(connection, _IS_WAITED_FOR) != "SELECT 0":
            return
