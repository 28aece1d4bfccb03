"""Locks on a folder itself, which need no file and no right to write. A kill releases them."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl


@contextmanager
def locked(folder: str | Path | None, *, alone: bool = False) -> Iterator[None]:
    """Audits share the journal's. What changes a file of it has it alone, and waits for them."""
    with ExitStack() as held:
        if folder and sys.platform != "win32":
            # Where a file system has no locks no file counts as closed, so none is replaced.
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
