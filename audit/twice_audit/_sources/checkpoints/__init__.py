"""LangGraph's checkpoint databases, read directly: its own savers alter what they open."""

import os
import re
from contextlib import AbstractContextManager, closing
from pkgutil import resolve_name
from typing import NamedTuple

from twice_audit._sources.checkpoints.rows import Store, StoredThread

__all__ = ["Store", "StoredThread", "Trusted", "is_server", "open_store"]

TRUSTED = "TWICE_TRUSTED_SERVERS"
HOW_TO_TRUST = f"name the server with --checkpoints, or list its address in {TRUSTED}"


class Trusted(str):
    """A location that the user gave, and so may be sent the secrets of their environment.

    A case folder may have come from anyone, so what its settings name is not one of these.
    """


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


def trusted_if_listed(location: str) -> str:
    """The whole address must be listed, since its options can lead to another host."""
    listed = os.environ.get(TRUSTED, "")
    is_listed = location.rstrip("/") in (each.rstrip("/") for each in (listed, *listed.split()))
    return Trusted(location) if is_listed else location


def open_store(location: str) -> AbstractContextManager[Store]:
    """Never call this in a process that writes the file: closing it would drop SQLite's locks."""
    store: Store = resolve_name(f"{__name__}.{_kind_of(location).store}")(location)
    return closing(store)


def _kind_of(location: str) -> _Kind:
    return next(kind for kind in _STORES if re.search(kind.location, location))
