"""Refreshing an index in a process of its own.

A process that opens and closes a SQLite file loses every lock that it held on that file. The
caller may be the app, or a test, with its checkpointer still open.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from twice_audit._case import Case
from twice_audit._opening import refresh_or_rebuild
from twice_audit.model.errors import AuditError
from twice_audit.model.progress import Progress, silent

_REFUSED = 2


def refresh_in_child(
    case: Case, path: Path, progress: Progress = silent, stop: threading.Event | None = None
) -> None:
    """Setting `stop` ends the process, and so fails the refresh."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "PYTHONUTF8": "1",
        },
    ) as worker:
        try:
            assert worker.stdin
            # The case may hold a password, which a command line would show to every user.
            pickle.dump((case, path), worker.stdin)
            out, err = _output(worker, stop or threading.Event())
        finally:
            worker.kill()
    if worker.returncode == _REFUSED:
        raise AuditError(out.decode(errors="replace"))
    if worker.returncode:
        raise RuntimeError(f"The audit's process failed:\n{err.decode(errors='replace')}")


def _output(worker: subprocess.Popen[bytes], stop: threading.Event) -> tuple[bytes, bytes]:
    while not stop.is_set():
        with suppress(subprocess.TimeoutExpired):
            return worker.communicate(timeout=0.2)
    worker.terminate()
    # A worker that waits for another's lock on the index heeds no signal, and is killed.
    with suppress(subprocess.TimeoutExpired):
        worker.wait(timeout=2)
    return b"", b"It was stopped."


if __name__ == "__main__":
    # So that it removes its temporary files when it is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        refresh_or_rebuild(*pickle.load(sys.stdin.buffer))
    except AuditError as refusal:
        sys.stdout.write(str(refusal))
        sys.exit(_REFUSED)
