"""Opening a ledger, in SQLite or PostgreSQL. No connection is kept, so forks can share one."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from twice.formats import private_files

SERVER_SCHEMES = ("postgresql://", "postgres://")
_BUSY_SECONDS = 60
_CONNECT_SECONDS = 10

# A child that is forked while SQLite holds a lock would wait for that lock for ever.
_in_sqlite = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_sqlite.acquire,
        after_in_parent=_in_sqlite.release,
        after_in_child=_in_sqlite.release,
    )


def checked_location(path_or_url: str | os.PathLike[str]) -> str:
    """A server's URL, or else an absolute path."""
    location = os.fspath(path_or_url)
    if location.startswith(SERVER_SCHEMES):
        return location
    if location in ("", ":memory:") or "://" in location:
        raise ValueError("A ledger needs the path of a SQLite file, or a postgresql:// URL.")
    return os.path.abspath(os.path.expanduser(location))


class Database:
    """One connection. Statements take `?`, and each is a transaction unless `locked`."""

    def __init__(self, connection: Any, *, is_server: bool) -> None:
        self._connection = connection
        self._is_server = is_server

    def execute(self, statement: str, *values: object) -> Any:
        spelled = statement.replace("?", "%s") if self._is_server else statement
        return self._connection.execute(spelled, values)

    def has(self, table: str) -> bool:
        in_sqlite = "max(name) FROM sqlite_master WHERE name = ?"
        query = f"SELECT {'to_regclass(?)' if self._is_server else in_sqlite}"
        return bool(self.execute(query, table).fetchone() != (None,))

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """A transaction that has all that goes by `name` to itself."""
        if self._is_server:
            with self._connection.transaction():
                self.execute("SELECT pg_advisory_xact_lock(hashtext(?))", name)
                yield
        else:
            with self._connection:
                self.execute("BEGIN IMMEDIATE")
                yield


@contextmanager
def opened(location: str, table: str, *schema: str) -> Iterator[Database]:
    """`schema` is run if `table` is missing, so a role that may not create tables can use them."""
    is_server = location.startswith(SERVER_SCHEMES)
    with _postgres(location) if is_server else _sqlite(Path(location)) as connection:
        database = Database(connection, is_server=is_server)
        if schema and not database.has(table):
            # IF NOT EXISTS alone fails when two hosts run it at once.
            with database.locked(table):
                for statement in schema:
                    database.execute(statement)
        yield database


@contextmanager
def _sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    with _in_sqlite:
        # Only if it is new: to close a file drops the locks that this process has on it.
        if not path.exists():
            private_files.touch(path)
    with (
        _in_sqlite,
        closing(sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)) as file,
    ):
        # With anything less, a power cut just after a commit can undo the claim.
        file.execute("PRAGMA synchronous = EXTRA")
        file.execute("PRAGMA secure_delete = ON")
        yield file


def _postgres(url: str) -> Any:
    # Importing it takes longer than importing all of `twice`.
    try:
        import psycopg
    except ModuleNotFoundError as error:
        error.add_note("A ledger in PostgreSQL needs it: pip install 'psycopg[binary]'")
        raise

    is_set = "connect_timeout" in url or "PGCONNECT_TIMEOUT" in os.environ
    seconds = None if is_set else _CONNECT_SECONDS
    return psycopg.connect(url, autocommit=True, connect_timeout=seconds)
