"""sqlite3, and aiosqlite, which runs it on a thread of its own."""

import gc
import re
import sys
from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any

from twice._capture.sql.blocking import closing, ending, recorded, recorded_rows
from twice._capture.sql.driver import Driver, State
from twice._capture.sql.origins import find_origin
from twice._capture.sql.transactions import Call, is_ignored
from twice._capture.sql.writes import Server
from twice._patches import Patches
from twice._spans import innermost

# The statements before which sqlite3 opens a transaction.
_CHANGES = re.compile(
    r"(?:\s++|--[^\n]*+|/\*(?>.*?\*/))*+(?:insert|update|delete|replace)", re.IGNORECASE | re.DOTALL
)
_LEGACY = -1
_FILE = Server("sqlite")


class _Sqlite(Driver):
    dialect = "sqlite"
    # No answer crosses a network, so none is lost.
    faults = ("refused", "killed")

    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self._execute = module.Cursor.execute
        self._rollback = module.Connection.rollback

    def state(self, connection: Any) -> State:
        try:
            return "open" if connection.in_transaction else "idle"
        except (self._module.Error, AttributeError):
            return "closed"

    def server(self, connection: Any) -> Server:
        return _FILE

    def cut_off(self, connection: Any) -> Exception:
        self._rollback(connection)
        error: Exception = self._module.OperationalError("database is locked")
        return error

    def is_in_doubt(self, connection: Any, error: BaseException) -> bool:
        is_of_disk = getattr(error, "sqlite_errorname", "").startswith("SQLITE_IOERR")
        return is_of_disk or not isinstance(error, Exception)

    def is_scratch(self, connection: Any) -> bool:
        if self.state(connection) == "closed" or connection.total_changes:
            return False
        databases = self._execute(self._module.Cursor(connection), "PRAGMA database_list")
        return not any(row[2] for row in databases)

    def columns(self, connection: Any, table: str) -> Sequence[str]:
        name = table.rpartition(".")[2].replace('"', '""')
        try:
            rows = self._execute(self._module.Cursor(connection), f'PRAGMA table_info("{name}")')
            return [row[1].decode() if isinstance(row[1], bytes) else row[1] for row in rows]
        except self._module.Error:
            return super().columns(connection, table)


def install(patches: Patches) -> None:
    patches.when_imported("sqlite3", partial(_install, patches))
    patches.when_imported(
        "aiosqlite.core", lambda found: patches.replace(found.Connection, "_execute", _hand_over)
    )


def _install(patches: Patches, module: ModuleType) -> None:
    driver = _Sqlite(module)
    hooks = {"execute": _execute, "executemany": _executemany, "executescript": _executescript}
    for name, hook in hooks.items():
        patches.replace(module.Cursor, name, partial(hook, driver))
        patches.replace(module.Connection, name, partial(_shortcut, module, name))
    patches.replace(module.Connection, "commit", partial(_unless_automatic, driver, "COMMIT"))
    patches.replace(module.Connection, "rollback", partial(_unless_automatic, driver, "ROLLBACK"))
    patches.replace(module.Connection, "close", partial(closing, driver))
    patches.replace(module.Connection, "__exit__", partial(_exit, driver))
    patches.replace(module.Connection, "isolation_level", partial(_setting, driver, None))
    if sys.version_info >= (3, 12):
        patches.replace(module.Connection, "autocommit", partial(_setting, driver, True))


def _shortcut(module: ModuleType, name: str, original: Any) -> Any:
    """It makes a plain cursor too, but in some releases does not call that cursor's method."""
    new_cursor, run = module.Connection.cursor, getattr(module.Cursor, name)
    unhooked = run.__wrapped__ if name == "execute" else None

    def method(connection: Any, /, *args: Any, **keywords: Any) -> Any:
        if keywords or not args:
            return original(connection, *args, **keywords)
        if unhooked and is_ignored(connection, args[0]):
            return unhooked(new_cursor(connection), *args)
        return run(new_cursor(connection), *args)

    return method


def _mode(connection: Any) -> int:
    try:
        return int(getattr(connection, "autocommit", _LEGACY))
    except Exception:
        # It is closed, which the driver will say.
        return _LEGACY


def _begins(driver: Driver, connection: Any, sql: str) -> bool:
    if driver.state(connection) == "closed" or _mode(connection) != _LEGACY:
        return False
    return connection.isolation_level is not None and bool(_CHANGES.match(sql))


def _changes(connection: Any) -> int:
    try:
        return int(connection.total_changes)
    except Exception:
        return 0


def _execute(driver: Driver, original: Any) -> Any:
    def execute(cursor: Any, /, *args: Any, **keywords: Any) -> Any:
        if not args or is_ignored(cursor.connection, args[0]) or not isinstance(args[0], str):
            return original(cursor, *args, **keywords)
        connection = cursor.connection
        before = _changes(connection)

        def count() -> int | None:
            # Until the rows of a RETURNING are fetched, the cursor counts none. It keeps its
            # statement only while it has rows to give.
            held = gc.get_referents(cursor) if cursor.description else ()
            if any(type(each).__name__ == "Statement" for each in held):
                return 1
            return int(cursor.rowcount if cursor.rowcount >= 0 else _changes(connection) - before)

        return recorded(
            driver,
            connection,
            lambda call: call.add(*args[:2]),
            lambda: original(cursor, *args, **keywords),
            count,
            begins=_begins(driver, connection, args[0]),
        )

    return execute


def _executemany(driver: Driver, original: Any) -> Any:
    def executemany(cursor: Any, /, *args: Any, **keywords: Any) -> Any:
        if is_ignored(cursor.connection) or len(args) != 2 or not isinstance(args[0], str):
            return original(cursor, *args, **keywords)
        counted = 0

        def count() -> int | None:
            nonlocal counted
            earlier, counted = counted, cursor.rowcount
            return counted - earlier if counted >= 0 else None

        def send(rows: Any) -> Any:
            return original(cursor, args[0], rows, **keywords)

        # The driver has opened its transaction by the time it asks for a row.
        return recorded_rows(driver, cursor.connection, args[0], args[1], send, count, begins=False)

    return executemany


def _executescript(driver: Driver, original: Any) -> Any:
    def executescript(cursor: Any, /, *args: Any, **keywords: Any) -> Any:
        if not args or is_ignored(cursor.connection, args[0]) or not isinstance(args[0], str):
            return original(cursor, *args, **keywords)
        connection = cursor.connection
        if driver.state(connection) == "open" and _mode(connection) == _LEGACY:
            # Any script begins with a commit, which stands whatever becomes of the script.
            recorded(driver, connection, _commit, lambda: original(cursor, ""))
        before = _changes(connection)
        return recorded(
            driver,
            connection,
            lambda call: call.add(args[0]),
            lambda: original(cursor, *args, **keywords),
            lambda: _changes(connection) - before,
        )

    return executescript


def _commit(call: Call) -> None:
    call.add("COMMIT")


def _unless_automatic(driver: Driver, sql: str, original: Any) -> Any:
    followed = ending(driver, sql)(original)

    def method(connection: Any, /, *args: Any, **keywords: Any) -> Any:
        # With `autocommit=True` it does nothing, even after a BEGIN.
        is_idle = is_ignored(connection) or _mode(connection) == 1
        return (original if is_idle else followed)(connection, *args, **keywords)

    return method


def _exit(driver: Driver, original: Any) -> Any:
    commit, rollback = (ending(driver, sql)(original) for sql in ("COMMIT", "ROLLBACK"))

    def __exit__(connection: Any, /, *raised: Any) -> Any:
        if is_ignored(connection) or _mode(connection) == 1:
            return original(connection, *raised)
        return (rollback if any(each is not None for each in raised) else commit)(
            connection, *raised
        )

    return __exit__


def _setting(driver: Driver, commits: object, original: Any) -> property:
    """To turn autocommit on commits."""
    followed = ending(driver, "COMMIT")(original.__set__)

    def change(connection: Any, value: object) -> None:
        does_commit = value is commits and _mode(connection) != 1
        (followed if does_commit else original.__set__)(connection, value)

    return property(original.__get__, change, original.__delete__)


def _hand_over(original: Any) -> Any:
    async def _execute(connection: Any, work: Any, /, *args: Any, **keywords: Any) -> Any:
        if innermost() and (origin := find_origin(is_aiosqlites=True)):
            return await original(connection, partial(origin.run, work), *args, **keywords)
        return await original(connection, work, *args, **keywords)

    return _execute
