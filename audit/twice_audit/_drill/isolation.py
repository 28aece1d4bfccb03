"""Keeping what one trial wrote from the next: fresh ids in the input, or copies of SQLite files."""

import gc
import os
import re
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from twice.formats.inference.names import words_of
from twice_audit._drill.plan import Opened, Trial, note, noted
from twice_audit._ids import stable_id

_NAMES_AN_ID = frozenset(
    words_of("id ref reference key order invoice ticket task job charge payment event return")
)
# Such as A-17 or ch_3Mt, in running text too.
_ID = re.compile(r"(?<![\w@./-])[A-Za-z]+[-_]\w*\d\w*(?![\w@/-]|\.\w)")
_WORD = re.compile(r"[\w-]+")
_LARGEST_DATABASE = 256 * 2**20


def with_fresh_ids(value: Any, mark: str, name: str = "") -> Any:
    """The input, with the digits of `mark` after each id in it."""
    if type(value) is dict:
        return {key: with_fresh_ids(each, mark, str(key)) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_fresh_ids(each, mark, name) for each in value)
    is_named_so = not _NAMES_AN_ID.isdisjoint(words_of(name)[-1:])
    if type(value) is int and is_named_so:
        return int(f"{value}{mark}")
    if type(value) is str and mark:
        is_id = is_named_so and _WORD.fullmatch(value)
        return value + mark if is_id else _ID.sub(lambda found: found[0] + mark, value)
    return value


class Databases:
    """The SQLite files that the app opens. The drill only reads them, to make copies of its own."""

    def __init__(self, setup: Trial) -> None:
        self._setup = setup
        self._is_imported = False
        # The files in whose place the app is given a copy.
        self._replaced: set[Path] = set()
        # This process is the drill's own, and ends with it.
        self._connect = sqlite3.connect
        sqlite3.connect = sqlite3.dbapi2.connect = self._connect_app

    def imported(self) -> None:
        """What the app's file has set up belongs to the state that each trial starts from."""
        self._is_imported = True
        for file in self._files():
            self._keep(file)

    def holding(self, tables: Collection[str]) -> list[Path]:
        """Those with a copy that have one of these tables."""

        def has_one(file: Path) -> bool:
            with suppress(sqlite3.Error), closing(self._connect(file)) as database:
                found = database.execute("SELECT lower(name) FROM sqlite_master")
                return any(name in tables for (name,) in found)
            return False

        return [f for f in self._files() if f.exists() and self._first(f).exists() and has_one(f)]

    def start_afresh(self, file: Path) -> None:
        """From here on the app has a copy of it, as it was before the first trial."""
        self._transfer(self._first(file), self._working(file))
        if file not in self._replaced:
            self._replaced.add(file)
            for each in gc.get_objects():
                if issubclass(type(each), sqlite3.Connection):
                    with suppress(sqlite3.Error):
                        self._reconnect(each, file)

    def _reconnect(self, connection: Any, file: Path) -> None:
        """One that the app's file has opened, and left open."""
        cursor = sqlite3.Cursor(connection)
        if (
            Path(os.fsdecode(cursor.execute("PRAGMA database_list").fetchone()[2])).resolve()
            == file
        ):
            (has_keys,) = cursor.execute("PRAGMA foreign_keys").fetchone()
            factories = connection.row_factory, connection.text_factory
            options = {"isolation_level": connection.isolation_level, "check_same_thread": False}
            sqlite3.Connection.__init__(connection, self._working(file), **options)
            sqlite3.Cursor(connection).execute(f"PRAGMA foreign_keys = {has_keys}")
            connection.row_factory, connection.text_factory = factories

    def _connect_app(self, database: Any, *args: Any, **keywords: Any) -> Any:
        # Whatever is wrong with the file, the app must hear of it from SQLite.
        with suppress(OSError, TypeError, ValueError):
            name = os.fsdecode(database)
            uri = urlsplit(name) if name.startswith("file:") else None
            name = unquote(uri.path) if uri else name
            file = Path(name).resolve()
            is_the_drills = file.is_relative_to(self._setup.folder.parent.resolve())
            if file in self._replaced:
                copy = self._working(file)
                database = f"{copy.absolute().as_uri()}?{uri.query}" if uri else copy
            elif name not in ("", ":memory:") and not is_the_drills and file not in self._files():
                note(self._setup, Opened(str(file)))
                if self._is_imported:
                    self._keep(file)
        return self._connect(database, *args, **keywords)

    def _keep(self, file: Path) -> None:
        copy = self._first(file)
        try:
            copy.parent.mkdir(0o700, exist_ok=True)
            if not file.exists():
                copy.touch()
            elif file.stat().st_size <= _LARGEST_DATABASE:
                self._transfer(file, copy)
        except (OSError, sqlite3.Error):
            copy.unlink(missing_ok=True)

    def _transfer(self, source: Path, target: Path) -> None:
        def give_up_if_locked(status: int, *_: int) -> None:
            if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                raise sqlite3.OperationalError("database is locked")

        with closing(self._connect(source)) as old, closing(self._connect(target)) as new:
            old.backup(new, progress=give_up_if_locked)

    def _files(self) -> list[Path]:
        return [Path(opened.file) for opened in dict.fromkeys(noted(self._setup, Opened))]

    def _working(self, file: Path) -> Path:
        return self._setup.folder / stable_id(str(file)) / file.name

    def _first(self, file: Path) -> Path:
        return self._working(file).with_name(f"{file.name}.first")
