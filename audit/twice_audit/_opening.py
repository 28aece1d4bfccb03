"""Where a case's index is kept, and opening it up to date."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from twice_audit._case import Case
from twice_audit._engine.pipeline import refresh
from twice_audit._index.reading import Index
from twice_audit.model.errors import AuditError
from twice_audit.model.progress import Progress, silent

Refresher = Callable[[Case, Path, Progress], None]
_DAMAGED = ("SQLITE_NOTADB", "SQLITE_CORRUPT")


@contextmanager
def index_path(case: Case) -> Iterator[Path]:
    """In the case's folder if that names all the evidence and can be written; else temporary."""
    folder = Path(case.folder, "index") if case.folder and not case.ad_hoc else None
    if folder and os.access(folder if folder.exists() else folder.parent, os.W_OK):
        made = not folder.exists()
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
                # A call that is refused leaves nothing behind.
                if made:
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
        for suffix in ("", "-wal", "-shm", "-journal"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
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
