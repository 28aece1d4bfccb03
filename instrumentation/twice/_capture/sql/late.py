"""For the drill: a PostgreSQL commit that is held up on its way, whichever driver sent it."""

import os
import select
import socket
import warnings
from typing import Any

from twice._capture.sql.driver import Driver

_POLL = 0.05
_IS_WAITED_FOR = (
    "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
)


class LateCommit:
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
