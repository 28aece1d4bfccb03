"""Consistent reads of a SQLite file that may be live, killed or on a read-only disk."""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from xxhash import xxh3_64_hexdigest

from twice_audit.model.errors import AuditError

Result = TypeVar("Result")

_TRIES = 12
_LOGS = ("-wal", "-journal")


class Damaged(Exception):
    """The file holds still, and what was asked for cannot be read from it."""


class SqliteFile:
    def __init__(self, path: Path) -> None:
        # SQLite keeps its side files beside a link's target.
        self._path = path.resolve()
        self.files = [f"{self._path}{suffix}" for suffix in ("", *_LOGS)]
        self._opened = ExitStack()
        self._connection: sqlite3.Connection | None = None
        # How the files stood when they were opened without locks; None when locks protect us.
        self._stamp: list[tuple[int, int] | None] | None = None

    def read(self, query: Callable[[sqlite3.Connection], Result]) -> Result:
        """Runs `query` in one transaction, and again if a writer got in its way."""
        for attempt in range(_TRIES):
            try:
                connection = self._connection or self._connect()
                connection.execute("BEGIN")
                try:
                    result = query(connection)
                finally:
                    connection.rollback()
                if self._held_still():
                    return result
                problem = "it keeps changing"
            except (sqlite3.Error, OSError, UnicodeError) as error:
                if _is_damage(error) and self._held_still():
                    raise Damaged(str(error)) from error
                problem = str(error)
            self.close()
            time.sleep(0.005 * attempt)
        raise AuditError(f"{self._path} cannot be read: {problem}. Audit a copy of it.")

    def close(self) -> None:
        self._connection = None
        self._opened.close()

    def _connect(self) -> sqlite3.Connection:
        self._stamp = self._stat()
        logs = [log for log, stat in zip(_LOGS, self._stamp[1:], strict=True) if stat and stat[0]]
        if self._stamp[1] and os.path.exists(f"{self._path}-shm"):
            self._stamp = None
            uri = f"{self._path.as_uri()}?mode=ro&readonly_shm=1"
        elif logs:
            # Recovering a log takes writes, so it is done on a copy.
            copy = Path(self._opened.enter_context(TemporaryDirectory(prefix="twice-")), "copy")
            for suffix in ("", *logs):
                shutil.copyfile(f"{self._path}{suffix}", f"{copy}{suffix}")
            uri = copy.as_uri()
        else:
            # Plain `mode=ro` would create side files.
            uri = f"{self._path.as_uri()}?mode=ro&immutable=1"
        connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        self._opened.enter_context(closing(connection))
        # Despite its name this writes nothing: it lets SQLite read what is left of a cut file.
        connection.execute("PRAGMA writable_schema = ON")
        connection.create_function("digest", 1, xxh3_64_hexdigest, deterministic=True)
        self._connection = connection
        return connection

    def _held_still(self) -> bool:
        return self._stamp is None or self._stamp == self._stat()

    def _stat(self) -> list[tuple[int, int] | None]:
        return [_size_and_time(file) for file in self.files]


def _size_and_time(file: str) -> tuple[int, int] | None:
    try:
        stat = os.stat(file)
    except FileNotFoundError:
        return None
    return stat.st_size, stat.st_mtime_ns


def _is_damage(error: Exception) -> bool:
    if isinstance(error, OSError):
        return False
    # An error with no code is Python's own, about text that is not UTF-8.
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
