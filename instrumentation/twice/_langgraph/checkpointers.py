"""Which checkpointer a graph has, and where a SQLite one keeps its file."""

import functools
import inspect
import os
import sqlite3
import weakref
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from twice.formats import attributes as names
from twice.formats.otlp import Attributes

_files: weakref.WeakKeyDictionary[Any, Path | None] = weakref.WeakKeyDictionary()


def describe_checkpointer(saver: Any, journal: Path) -> Attributes:
    if saver is None:
        return {}
    described = {names.CHECKPOINTER: type(saver).__name__}
    if file := _remembered_file(saver):
        described |= _places(file, journal)
    return described


@functools.lru_cache(maxsize=64)
def _places(file: Path, journal: Path) -> dict[str, str]:
    places = {names.DATABASE: str(file)}
    # So that a case which is moved together with its database still finds it.
    with suppress(ValueError):
        places[names.DATABASE_RELATIVE] = os.path.relpath(file, journal.resolve())
    return places


def _remembered_file(saver: Any) -> Path | None:
    connection = getattr(saver, "conn", None)
    if not isinstance(connection, sqlite3.Connection) and not hasattr(connection, "_connector"):
        return None
    if saver not in _files:
        name = _file_name(saver, connection)
        _files[saver] = Path(name).resolve() if name and name != ":memory:" else None
    return _files[saver]


def _file_name(saver: Any, connection: Any) -> str | None:
    """Never opens the file: closing it again would drop SQLite's locks for the whole process."""
    if isinstance(connection, sqlite3.Connection):
        with suppress(sqlite3.Error), getattr(saver, "lock", nullcontext()):
            return str(connection.execute("PRAGMA database_list").fetchone()[2])
        return None
    # aiosqlite answers only when awaited, and one more await could change how a run is cancelled.
    name = os.fsdecode(inspect.getclosurevars(connection._connector).nonlocals.get("database", ""))
    if name.startswith("file:"):
        return None if "mode=memory" in name else unquote(urlsplit(name).path)
    return name
