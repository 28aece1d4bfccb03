"""Writing a file whole or not at all, and for its owner alone."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from twice_audit.model.errors import AuditError

PRIVATE = 0o600
DRAFTS = ".twice-*.part"


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, PRIVATE)


@contextmanager
def replacing(path: Path, opener: Callable[[str, int], int] = _privately) -> Iterator[BinaryIO]:
    """What is written takes the file's place only if the block ends normally."""
    draft = path.with_name(DRAFTS.replace("*", os.urandom(8).hex()))
    try:
        with open(draft, "xb", opener=opener) as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                file.close()
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise AuditError(f"{path} cannot be written: {error.strerror or error}.") from error
