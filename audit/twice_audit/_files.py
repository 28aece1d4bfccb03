"""Writing a file whole or not at all, and for its owner alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from twice_audit.model.errors import AuditError

PRIVATE = 0o600


@contextmanager
def replacing(path: Path, *, keeps_readers: bool = False) -> Iterator[BinaryIO]:
    """What is written takes the file's place only if the block ends normally.

    With `keeps_readers`, a file that its owner has shared stays shared.
    """
    draft = path.with_name(f".twice-{os.urandom(8).hex()}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, PRIVATE)) as file:
            try:
                if keeps_readers and path.exists():
                    _share_as(path.stat(), draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
                file.close()
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise AuditError(f"{path} cannot be written: {error.strerror or error}.") from error


def _share_as(old: os.stat_result, draft: Path) -> None:
    # The mode is set only if the group could be, since it would let in another group.
    with suppress(PermissionError):
        if old.st_gid != draft.stat().st_gid:
            os.chown(draft, -1, old.st_gid)
        draft.chmod(old.st_mode & 0o666)
