"""psycopg2. Its helpers, such as `execute_values`, end in these methods."""

import io
import sys
from collections.abc import Callable
from contextvars import Context
from functools import partial
from types import ModuleType
from typing import Any

from twice._capture.sql.blocking import closing, ending, recorded, recorded_rows
from twice._capture.sql.driver import Driver, State, postgres_server
from twice._capture.sql.statements import read
from twice._capture.sql.transactions import Call, is_ignored
from twice._capture.sql.writes import Server
from twice._capture.unread import notice
from twice._patches import Args, Keywords, Patches, argument
from twice._spans import never_raises

LIBPQ_STATES: dict[int, State] = {0: "idle", 1: "open", 2: "open", 3: "failed", 4: "closed"}
# The number of that type, whose value may be NULL.
VOID = 2278
_ENDINGS = {
    **dict.fromkeys(("commit", "tpc_commit"), "COMMIT"),
    **dict.fromkeys(("rollback", "tpc_rollback", "reset"), "ROLLBACK"),
    "tpc_prepare": "PREPARE TRANSACTION",
}
# The ids of connections inside a `with`, which is a transaction even in autocommit.
_entered: set[int] = set()


class _Psycopg2(Driver):
    def state(self, connection: Any) -> State:
        return "closed" if connection.closed else LIBPQ_STATES[connection.get_transaction_status()]

    def server(self, connection: Any) -> Server:
        if connection.closed:
            return Server("postgresql")
        return postgres_server(connection.info.host, connection.info.port)

    def descriptor(self, connection: Any) -> int | None:
        return None if connection.closed else int(connection.fileno())

    def ask(self, connection: Any, sql: str) -> str:
        with connection.cursor() as cursor:
            Context().run(cursor.execute, sql)
            return str(cursor.statusmessage)

    def cut_off(self, connection: Any) -> Exception:
        connection.close()
        closed = "server closed the connection unexpectedly"
        error: Exception = sys.modules["psycopg2"].OperationalError(closed)
        return error


def install(patches: Patches) -> None:
    patches.when_imported("psycopg2.extensions", partial(_install, patches))


def _install(patches: Patches, module: ModuleType) -> None:
    driver = _Psycopg2()
    patches.replace(module.connection, "close", partial(closing, driver))
    patches.replace(module.connection, "__enter__", partial(_noting, _entered.add))
    patches.replace(module.connection, "__exit__", partial(_noting, _entered.discard))
    for name, sql in _ENDINGS.items():
        patches.replace(module.connection, name, ending(driver, sql))
    for name, describe in _DESCRIBERS.items():
        patches.replace(module.cursor, name, partial(_statement, driver, describe))
    patches.replace(module.cursor, "executemany", partial(_executemany, driver))


def _noting(note: Callable[[int], None], original: Any) -> Any:
    def method(connection: Any, /, *args: Any) -> Any:
        try:
            return original(connection, *args)
        finally:
            (_entered.discard if connection.closed else note)(id(connection))

    return method


def _begins(connection: Any) -> bool:
    return not connection.autocommit or id(connection) in _entered


def _text(cursor: Any, query: Any) -> str:
    if isinstance(query, bytes):
        return query.decode(errors="replace")
    return str(query.as_string(cursor) if hasattr(query, "as_string") else query or "")


def _execute(cursor: Any, args: Args, keywords: Keywords, call: Call) -> None:
    query, parameters = argument(args, keywords, 0, "query"), argument(args, keywords, 1, "vars")
    call.add(_text(cursor, query), parameters)


def _callproc(cursor: Any, args: Args, keywords: Keywords, call: Call) -> None:
    given = argument(args, keywords, 1, "parameters") or ()
    is_named = isinstance(given, dict)
    places = (f'"{each}" := %({each})s' if is_named else "%s" for each in given)
    call.add(f"SELECT * FROM {argument(args, keywords, 0, 'procname')}({', '.join(places)})", given)


def _copy_from(cursor: Any, args: Args, keywords: Keywords, call: Call) -> None:
    sql = f'COPY "{argument(args, keywords, 1, "table")}" FROM STDIN'
    call.copy(sql, held_in(argument(args, keywords, 0, "file")))


def _copy_expert(cursor: Any, args: Args, keywords: Keywords, call: Call) -> None:
    call.add(sql := _text(cursor, argument(args, keywords, 0, "sql")))
    call.copy(sql, held_in(argument(args, keywords, 1, "file")))


_DESCRIBERS = {
    "execute": _execute,
    "callproc": _callproc,
    "copy_from": _copy_from,
    "copy_expert": _copy_expert,
}


def held_in(source: object) -> str | bytes | None:
    """The data of a COPY, if it can be had without reading it."""
    if isinstance(source, io.StringIO | io.BytesIO) and not source.closed:
        return source.getvalue()
    return source if isinstance(source, bytes) else None


def _count(cursor: Any) -> int | None:
    # Of several statements, only the last one's rows are counted.
    is_alone = b";" not in (cursor.query or b"").rstrip(b"; \n\t") or cursor.rowcount
    return int(cursor.rowcount) if cursor.rowcount >= 0 and is_alone else None


def _first_row(cursor: Any) -> list[object] | None:
    """The result is in memory already, and the cursor is put back before it."""
    if cursor.name or not cursor.description or cursor.rowcount != 1:
        return None
    if cursor.description[0].type_code == VOID:
        return None
    try:
        row = cursor.fetchone()
    finally:
        cursor.scroll(0, mode="absolute")
    return list(row.values() if isinstance(row, dict) else row)


def _statement(driver: Driver, describe: Any, original: Any) -> Any:
    def method(cursor: Any, /, *args: Any, **keywords: Any) -> Any:
        if is_ignored(connection := cursor.connection, args[0] if args else None) or not connection:
            return original(cursor, *args, **keywords)
        if connection.async_:
            _notice_write(cursor, describe, args, keywords)
            return original(cursor, *args, **keywords)
        return recorded(
            driver,
            connection,
            partial(describe, cursor, args, keywords),
            lambda: original(cursor, *args, **keywords),
            partial(_count, cursor),
            begins=_begins(connection),
            first_row=partial(_first_row, cursor),
        )

    return method


@never_raises
def _notice_write(cursor: Any, describe: Any, args: Args, keywords: Keywords) -> None:
    """In async mode a call returns before its result, which only the app's own polling gets."""
    if describe is _execute:
        statements = read(_text(cursor, argument(args, keywords, 0, "query")), "postgresql")
        if all(each.kind not in ("write", "unread") or each.repeat for each in statements):
            return
    notice("socket", "psycopg2")


def _executemany(driver: Driver, original: Any) -> Any:
    def executemany(cursor: Any, /, *args: Any, **keywords: Any) -> Any:
        query, rows = argument(args, keywords, 0, "query"), argument(args, keywords, 1, "vars_list")
        is_skipped = is_ignored(connection := cursor.connection) or len(args) + len(keywords) != 2
        if is_skipped or rows is None or not (sql := never_raises(_text)(cursor, query)):
            return original(cursor, *args, **keywords)
        send, count = partial(original, cursor, query), partial(_count, cursor)
        begins = _begins(connection)
        return recorded_rows(driver, connection, sql, rows, send, count, begins=begins)

    return executemany
