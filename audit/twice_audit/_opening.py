"""Where a case's index is kept, and opening it up to date.

A process that opens and closes a SQLite file loses every lock that it held on that file. So a
caller that may have the checkpointer open, as an app or a test does, refreshes in a child process.
"""

import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from twice_audit._case import Case
from twice_audit._engine.pipeline import refresh
from twice_audit._index.reading import Index
from twice_audit._index.writing import KEEP_SECONDS, discard
from twice_audit.model.errors import AuditError
from twice_audit.model.progress import Progress, silent

Refresher = Callable[[Case, Path, Progress], None]
_REFUSED = 2
_DAMAGED = ("SQLITE_NOTADB", "SQLITE_CORRUPT")


@contextmanager
def index_path(case: Case) -> Iterator[Path]:
    """In the case's folder if that names all the evidence and can be written; else temporary."""
    folder = Path(case.folder, "index") if case.folder and not case.ad_hoc else None
    if folder and os.access(folder if folder.exists() else folder.parent, os.W_OK):
        made, began = not folder.exists(), time.monotonic()
        try:
            # It quotes every piece of evidence, so it is its owner's alone.
            folder.mkdir(0o700, exist_ok=True)
            folder.chmod(0o700)
            for file in folder.glob("index.sqlite*"):
                with suppress(FileNotFoundError):
                    file.chmod(0o600)
        except OSError:
            pass
        else:
            try:
                yield folder / "index.sqlite"
            except AuditError:
                # A call that is refused leaves nothing behind, unless it has done work to keep.
                if made and time.monotonic() - began < KEEP_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)
                raise
            return
    with tempfile.TemporaryDirectory(prefix="twice-") as temporary:
        yield Path(temporary, "index.sqlite")


def refresh_or_rebuild(
    case: Case, path: Path, progress: Progress = silent, cluster: str | None = None
) -> None:
    """The index is derived, so a damaged one is thrown away."""
    try:
        refresh(case, path, progress, cluster)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname not in _DAMAGED:
            raise AuditError(f"The index {path} cannot be written: {error}.") from error
        discard(path)
        refresh(case, path, progress, cluster)


@contextmanager
def open_index(
    case: Case, progress: Progress = silent, refresher: Refresher = refresh_or_rebuild
) -> Iterator[Index]:
    """By default it reads the evidence in this process, which must not be writing checkpoints."""
    with ExitStack() as opened:
        path = opened.enter_context(index_path(case))
        refresher(case, path, progress)
        yield opened.enter_context(closing(Index(path)))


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
        raise pickle.loads(out)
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
        pickle.dump(refusal, sys.stdout.buffer)
        sys.exit(_REFUSED)
