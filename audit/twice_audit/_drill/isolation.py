"""Keeping what one trial wrote from the next: fresh ids in the input, or SQLite files put back."""

import os
import re
import sqlite3
import sys
import threading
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
    """The SQLite files that the app opens, each with a copy from before the first trial."""

    def __init__(self, setup: Trial) -> None:
        self._setup = setup
        self._is_imported = False
        self._own = threading.local()
        sys.addaudithook(self._hear)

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

        return [f for f in self._files() if f.exists() and self._copy_of(f).exists() and has_one(f)]

    def put_back(self, file: Path, folder: Path) -> None:
        """What it held until now is kept in `folder`."""
        self._transfer(file, folder / f"{stable_id(str(file))}-{file.name}.left")
        self._transfer(self._copy_of(file), file)

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event != "sqlite3.connect" or getattr(self._own, "is_connecting", False):
            return
        # Whatever is wrong with the file, the app must hear of it from SQLite.
        with suppress(OSError, TypeError, ValueError):
            name = os.fsdecode(args[0])
            name = unquote(urlsplit(name).path) if name.startswith("file:") else name
            file = Path(name).absolute()
            is_the_drills = file.resolve().is_relative_to(self._setup.folder.parent.resolve())
            if name not in ("", ":memory:") and not is_the_drills and file not in self._files():
                note(self._setup, Opened(str(file)))
                if self._is_imported:
                    self._keep(file)

    def _keep(self, file: Path) -> None:
        copy = self._copy_of(file)
        try:
            if not file.exists():
                copy.touch(0o600)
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

    def _connect(self, file: Path) -> sqlite3.Connection:
        self._own.is_connecting = True
        try:
            return sqlite3.connect(file)
        finally:
            self._own.is_connecting = False

    def _files(self) -> list[Path]:
        return [Path(opened.file) for opened in dict.fromkeys(noted(self._setup, Opened))]

    def _copy_of(self, file: Path) -> Path:
        return self._setup.folder / f"{stable_id(str(file))}-{file.name}.first"
