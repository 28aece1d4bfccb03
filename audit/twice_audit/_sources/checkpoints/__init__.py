"""LangGraph's checkpoint databases, read directly: its own savers alter what they open."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing
from typing import Protocol

from twice_audit._sources.checkpoints.packed import SUFFIX, PackedStore
from twice_audit._sources.checkpoints.rows import StoredThread
from twice_audit._sources.checkpoints.sqlite import SqliteStore

__all__ = ["Store", "StoredThread", "is_server", "open_store"]

_SERVER = re.compile(
    r"^\s*postgres(ql)?(\+\w+)?://|(^|\s)(host|hostaddr|dbname|user|password|service)\s*=",
    re.IGNORECASE,
)


class Store(Protocol):
    # Safe to show and to store: never holds a password.
    location: str

    def fingerprints(self) -> Iterator[tuple[str, str]]:
        """Each thread once, with a text that changes when its rows do."""

    def read(self, thread: str) -> StoredThread:
        """A thread's rows; none if it is unknown. Large values load later, from the open store."""

    def read_many(self, threads: Sequence[str]) -> Iterator[StoredThread]:
        """As `read`, in the same order, with several threads to a transaction."""


def is_server(location: str) -> bool:
    """Whether this is a PostgreSQL URL or connection string, which may hold a password."""
    return _SERVER.search(location) is not None


def open_store(location: str) -> AbstractContextManager[Store]:
    """Never call this in a process that writes the file: closing it would drop SQLite's locks."""
    if is_server(location):
        # Importing psycopg takes a tenth of a second, which most audits have no use for.
        from twice_audit._sources.checkpoints.postgres import PostgresStore

        return closing(PostgresStore(location))
    return closing((PackedStore if location.endswith(SUFFIX) else SqliteStore)(location))
