"""Whether a journal's file still has its writer. The system drops a lock when its holder dies."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

if sys.platform != "win32":
    import fcntl


def claim(file: IO[bytes]) -> None:
    """Call before the first line is written. The claim ends when the file is closed."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def is_abandoned(path: Path) -> bool:
    """False where that cannot be told."""
    if sys.platform != "win32":
        with suppress(OSError), path.open("rb", buffering=0) as file:
            # An empty one may be about to be claimed.
            if os.fstat(file.fileno()).st_size:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return True
    return False
