"""LangGraph's checkpoint databases, read directly: its own savers alter what they open."""

import re
from contextlib import AbstractContextManager, closing
from pkgutil import resolve_name
from typing import NamedTuple

from twice_audit._sources.checkpoints.rows import Store, StoredThread

__all__ = ["Store", "StoredThread", "is_server", "open_store"]


class _Kind(NamedTuple):
    # Imported only for a location of its own, as a driver can take a tenth of a second to load.
    store: str
    location: str
    is_server: bool = False


_POSTGRES = (
    r"(?i)^\s*postgres(ql)?(\+\w+)?://|(^|\s)(host|hostaddr|dbname|user|password|service)\s*="
)
# The first whose pattern is found in a location reads it.
_STORES = (
    _Kind("agent_server:AgentServerStore", r"(?i)^\s*https?://", is_server=True),
    _Kind("mongodb:MongoStore", r"(?i)^\s*mongodb(\+srv)?://", is_server=True),
    _Kind("postgres:PostgresStore", _POSTGRES, is_server=True),
    _Kind("packed:PackedStore", r"\.packed\.sqlite$"),
    _Kind("sqlite:SqliteStore", ""),
)


def is_server(location: str) -> bool:
    """Whether this is a URL or a connection string, which may hold a password."""
    return _kind_of(location).is_server


def open_store(location: str) -> AbstractContextManager[Store]:
    """Never call this in a process that writes the file: closing it would drop SQLite's locks."""
    store: Store = resolve_name(f"{__name__}.{_kind_of(location).store}")(location)
    return closing(store)


def _kind_of(location: str) -> _Kind:
    return next(kind for kind in _STORES if re.search(kind.location, location))
