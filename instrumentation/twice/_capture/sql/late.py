"""For the drill: a PostgreSQL commit that is held up on its way, whichever driver sent it."""

import _thread
import os
import select
import socket
import struct
import time

_POLL = 0.05
_READY = b"Z\0\0\0\5"
_IS_WAITED_FOR = (
    "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
)


class LateCommit:
    """Takes an open transaction's socket from its driver, which is left with a dead one."""

    def __init__(self, descriptor: int, outcome: str) -> None:
        self._socket, self._outcome = os.dup(descriptor), outcome
        with socket.socket() as dead:
            os.dup2(dead.fileno(), descriptor)
        self._lock, self._has_landed = _thread.allocate_lock(), False
        # The drill waits for every `threading.Thread` before it lands anything.
        _thread.start_new_thread(self._yield_to_a_retry, ())

    def land(self) -> tuple[str, None]:
        with self._lock:
            if not self._has_landed:
                self._has_landed = True
                self._outcome = self._outcome if b"COMMIT\0" in self._ask("COMMIT") else "refused"
                os.close(self._socket)
        return self._outcome, None

    def _yield_to_a_retry(self) -> None:
        """One that waits for its locks cannot be over before it lands."""
        while True:
            time.sleep(_POLL)
            with self._lock:
                if self._has_landed or b"SELECT 0\0" not in self._ask(_IS_WAITED_FOR):
                    break
        self.land()

    def _ask(self, sql: str) -> bytes:
        os.write(self._socket, b"Q" + struct.pack("!I", len(sql) + 5) + sql.encode() + b"\0")
        said = b""
        while not said[:-1].endswith(_READY):
            select.select([self._socket], [], [])
            if not (more := os.read(self._socket, 2**16)):
                break
            said += more
        return said
