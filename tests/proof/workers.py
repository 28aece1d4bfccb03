"""Forked workers, each of which serves one invocation after another until it is killed."""

import os
import signal
import threading
import warnings
from multiprocessing import Pipe


class Workers:
    def __init__(self, serve):
        self._serve, self._idle, self._lock = serve, [], threading.Lock()

    def ask(self, *given):
        """Has one run `serve(*given)`. Returns whether it survived."""
        with self._lock:
            pid, line = self._idle.pop() if self._idle else self._forked()
        line.send(given)
        try:
            line.recv()
        except EOFError:
            line.close()
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
            return False
        with self._lock:
            self._idle.append((pid, line))
        return True

    def retire(self):
        with self._lock:
            idle, self._idle = self._idle, []
        for pid, line in idle:
            with line:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

    def _forked(self):
        ours, its = Pipe()
        with its, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if pid := os.fork():
                return pid, ours
            try:
                ours.close()
                while True:
                    its.send(self._serve(*its.recv()))
            finally:
                os._exit(1)
