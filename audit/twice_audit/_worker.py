"""Refreshing an index in a process of its own.

A process that opens and closes a SQLite file loses every lock that it held on that file. The
caller may be the app, or a test, with its checkpointer still open.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from twice_audit._case import Case
from twice_audit._errors import AuditError
from twice_audit._index.progress import Progress, silent
from twice_audit._opening import refresh_or_rebuild

_REFUSED = 2


def refresh_apart(case: Case, path: Path, progress: Progress = silent) -> None:
    # The case may hold a password, which a command line would show to every user.
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((case, path)),
        capture_output=True,
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "PYTHONUTF8": "1",
        },
    )
    if done.returncode == _REFUSED:
        raise AuditError(done.stdout.decode(errors="replace"))
    if done.returncode:
        raise RuntimeError(f"The audit's process failed:\n{done.stderr.decode(errors='replace')}")


if __name__ == "__main__":
    try:
        refresh_or_rebuild(*pickle.load(sys.stdin.buffer))
    except AuditError as refusal:
        sys.stdout.write(str(refusal))
        sys.exit(_REFUSED)
