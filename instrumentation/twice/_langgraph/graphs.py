"""What only the disk can tell of a graph: its code's version, and its checkpointer's file."""

import functools
import inspect
import os
import sqlite3
import weakref
from contextlib import nullcontext, suppress
from hashlib import sha256
from pathlib import Path
from types import CodeType
from typing import Any
from urllib.parse import unquote, urlsplit

from twice._code import code_of
from twice._spans import Recorder
from twice.formats import attributes as names

_MAX_VERSIONS = 256

# Each node's name, and the file that defines it.
_Sources = tuple[tuple[str, str], ...]
_versions: dict[_Sources, str] = {}
# The same by the names and weak references of a compiled graph's nodes, which are quicker to list.
_compiled: dict[tuple[object, ...], str] = {}
# By SQLite saver: the journal that it was described for, and the description.
_databases: weakref.WeakKeyDictionary[Any, tuple[Path, dict[str, str]]]
_databases = weakref.WeakKeyDictionary()


def node_code(runnable: Any) -> CodeType | None:
    """The app's function behind a node. A subgraph or a chain has none."""
    bound = getattr(runnable, "steps", [runnable])[0]
    return code_of(getattr(bound, "func", None) or getattr(bound, "afunc", None))


def node_location(runnable: Any) -> tuple[str | int, ...]:
    """The name, file and line of that function."""
    try:
        return _location(weakref.ref(runnable))
    except TypeError:
        # LangChain's own runnables have no hash.
        return _location.__wrapped__(weakref.ref(runnable))


@functools.lru_cache(maxsize=1024)
def _location(runnable: weakref.ref[Any]) -> tuple[str | int, ...]:
    code = node_code(runnable())
    return (code.co_qualname, code.co_filename, code.co_firstlineno) if code else ()


def recall(loop: Any, sink: Recorder) -> dict[str, str] | None:
    """What `describe` gives, if that needs no look at the disk."""
    saver = loop.checkpointer
    if not (version := sink.service_version or _known_version(loop)):
        return None
    if not _is_sqlite(saver):
        return _facts(version, saver, {})
    journal, database = _databases.get(saver, (None, {}))
    return _facts(version, saver, database) if journal is sink.journal.folder else None


def describe(loop: Any, sink: Recorder) -> dict[str, str]:
    saver, database = loop.checkpointer, {}
    if _is_sqlite(saver):
        database = _database(saver, sink.journal.folder)
        _databases[saver] = sink.journal.folder, database
    return _facts(sink.service_version or _version(_sources(loop)), saver, database)


def _facts(version: str, saver: Any, database: dict[str, str]) -> dict[str, str]:
    named = {} if saver is None else {names.CHECKPOINTER: type(saver).__name__}
    return {names.CODE_VERSION: version, **named, **database}


def _known_version(loop: Any) -> str | None:
    nodes = (*loop.nodes, *map(weakref.ref, loop.nodes.values()))
    version = _compiled.get(nodes)
    if not version and (version := _versions.get(_sources(loop))):
        if len(_compiled) >= _MAX_VERSIONS:
            _compiled.clear()
        _compiled[nodes] = version
    return version


def _sources(loop: Any) -> _Sources:
    codes = ((name, node_code(node.bound)) for name, node in loop.nodes.items())
    return tuple((name, code.co_filename if code else "") for name, code in codes)


def _version(sources: _Sources) -> str:
    described = sorted((name, _file_digest(file)) for name, file in sources)
    if len(_versions) >= _MAX_VERSIONS:
        _versions.clear()
    version = _versions[sources] = sha256(repr(described).encode()).hexdigest()[:10]
    return version


@functools.cache
def _file_digest(file: str) -> str:
    try:
        return sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return ""


def _is_sqlite(saver: Any) -> bool:
    connection = getattr(saver, "conn", None)
    return isinstance(connection, sqlite3.Connection) or hasattr(connection, "_connector")


def _database(saver: Any, journal: Path) -> dict[str, str]:
    if not (name := _file_name(saver, saver.conn)) or name == ":memory:":
        return {}
    file = Path(name).resolve()
    places = {names.DATABASE: str(file)}
    # So that a case which is moved together with its database still finds it.
    with suppress(ValueError):
        places[names.DATABASE_RELATIVE] = os.path.relpath(file, journal.resolve())
    return places


def _file_name(saver: Any, connection: Any) -> str | None:
    """Never opens the file: closing it again would drop SQLite's locks for the whole process."""
    if isinstance(connection, sqlite3.Connection):
        with suppress(sqlite3.Error), getattr(saver, "lock", nullcontext()):
            return str(connection.execute("PRAGMA database_list").fetchone()[2])
        return None
    # aiosqlite answers only on its loop.
    name = os.fsdecode(inspect.getclosurevars(connection._connector).nonlocals.get("database", ""))
    if name.startswith("file:"):
        return None if "mode=memory" in name else unquote(urlsplit(name).path)
    return name
