"""asyncpg. Its transactions, pools and proxies end in these methods."""

import os
import re
import select
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

from twice._capture.sql.blocking import closing
from twice._capture.sql.driver import Driver, State, postgres_server
from twice._capture.sql.origins import find_origin
from twice._capture.sql.psycopg2 import held_in
from twice._capture.sql.transactions import Call, is_ignored
from twice._capture.sql.writes import Server
from twice._off_loop import awaited, soon
from twice._patches import Patches
from twice._spans import never_raises

_READY = b"Z\0\0\0\5"
_TAG = re.compile(rb"C\0\0\0.([A-Z][A-Z \d]*)\0", re.DOTALL)


class _Asyncpg(Driver):
    def state(self, connection: Any) -> State:
        if connection._protocol is None or connection.is_closed():
            return "closed"
        return "open" if connection.is_in_transaction() else "idle"

    def server(self, connection: Any) -> Server:
        address = connection._addr
        return postgres_server(*address[:2]) if isinstance(address, tuple) else Server("postgresql")

    def descriptor(self, connection: Any) -> int | None:
        if self.state(connection) == "closed":
            return None
        told = connection._transport.get_extra_info
        # uvloop keeps its buffers of ciphertext to itself.
        is_hidden = told("ssl_object") and not hasattr(connection._transport, "_ssl_protocol")
        return None if is_hidden else int(told("socket").fileno())

    def ask(self, connection: Any, sql: str) -> str:
        """asyncpg needs its loop, so this speaks the protocol itself."""
        line, said = _Line(connection._transport), b""
        line.write(b"Q" + (len(sql) + 5).to_bytes(4) + sql.encode() + b"\0")
        while not said[:-1].endswith(_READY):
            said += line.read()
        return tag[1].decode() if (tag := _TAG.search(said)) else ""

    def cut_off(self, connection: Any) -> Exception:
        connection.terminate()
        closed = "connection was closed in the middle of operation"
        error: Exception = sys.modules["asyncpg"].ConnectionDoesNotExistError(closed)
        return error

    def is_in_doubt(self, connection: Any, error: BaseException) -> bool:
        is_of_connection = str(getattr(error, "sqlstate", "")).startswith("08")
        return is_of_connection or super().is_in_doubt(connection, error)


class _Line:
    """A transport's socket, used while its loop stands still."""

    def __init__(self, transport: Any) -> None:
        self._socket = transport.get_extra_info("socket").fileno()
        self._tls = transport.get_extra_info("ssl_object")
        self._buffers = self._tls and transport._ssl_protocol

    def write(self, data: bytes) -> None:
        if self._tls:
            self._tls.write(data)
        os.write(self._socket, self._buffers._outgoing.read() if self._tls else data)

    def read(self) -> bytes:
        from ssl import SSLWantReadError

        while True:
            if self._tls:
                with suppress(SSLWantReadError):
                    return bytes(self._tls.read(2**16)) or _hung_up()
            select.select([self._socket], [], [])
            data = os.read(self._socket, 2**16) or _hung_up()
            if not self._tls:
                return data
            self._buffers._incoming.write(data)


def _hung_up() -> NoReturn:
    raise ConnectionResetError


_DRIVER = _Asyncpg()


def install(patches: Patches) -> None:
    patches.when_imported("asyncpg", partial(_install, patches))


def _install(patches: Patches, module: ModuleType) -> None:
    connection, prepared = module.Connection, module.prepared_stmt.PreparedStatement
    patches.replace(connection, "_cleanup", partial(closing, _DRIVER))
    patches.replace(connection, "execute", _execute)
    patches.replace(connection, "_execute", _fetch)
    patches.replace(connection, "_executemany", _executemany)
    patches.replace(connection, "_copy_in", _copy_in)
    patches.replace(connection, "copy_records_to_table", _copy_records)
    patches.replace(prepared, "_PreparedStatement__bind_execute", _fetch_prepared)
    for name in {"executemany", "fetchmany"} & vars(prepared).keys():
        patches.replace(prepared, name, _executemany_prepared)
    for name in ("_bind", "_bind_exec"):
        patches.replace(module.cursor.BaseCursor, name, _open_cursor)


async def _recorded(
    connection: Any,
    describe: Callable[[Call], Any],
    send: Callable[[Any], Awaitable[Any]],
    status: Callable[[Any], object] = lambda result: result,
    unrecorded: Any = None,
    rows: Callable[[Any], Any] = lambda result: (),
) -> Any:
    """`send` is given what `describe` returns, or else `unrecorded`."""
    if not (call := Call.of(_DRIVER, connection, find_origin())):
        return await send(unrecorded)
    described = never_raises(describe)(call)
    try:
        await awaited(*call.announce() or ())
        call.send(soon)
        result = await send(unrecorded if described is None else described)
    except BaseException as error:
        call.failed(error)
        raise
    call.returned(lambda: _first_row(rows(result)))
    told = status(result)
    tag = told.decode() if isinstance(told, bytes) else told if isinstance(told, str) else ""
    if tag == "ROLLBACK" and call.commits:
        call.failed(None)
    else:
        count = tag.rpartition(" ")[2]
        call.succeeded(int(count) if count.isdecimal() else None)
    return result


def _first_row(rows: Any) -> list[object] | None:
    """asyncpg gives None for `void` too."""
    return list(rows[0]) if len(rows) == 1 and next(iter(rows[0]), None) is not None else None


def _execute(original: Any) -> Any:
    async def execute(connection: Any, query: Any, *args: Any, **keywords: Any) -> Any:
        # With arguments, it goes on to `_execute`.
        if args or is_ignored(connection, query) or not isinstance(query, str):
            return await original(connection, query, *args, **keywords)
        is_alone = ";" not in query.rstrip("; \n\t")
        return await _recorded(
            connection,
            lambda call: call.add(query),
            lambda _: original(connection, query, **keywords),
            # Of several statements, only the last one's rows are counted.
            lambda tag: tag if is_alone or not str(tag).endswith(" 0") else None,
        )

    return execute


def _fetch(original: Any) -> Any:
    async def _execute(connection: Any, query: Any, args: Any, *more: Any, **keywords: Any) -> Any:
        if is_ignored(connection, query) or not isinstance(query, str):
            return await original(connection, query, args, *more, **keywords)
        with_status = keywords | {"return_status": True}
        result = await _recorded(
            connection,
            lambda call: call.add(query, args),
            lambda _: original(connection, query, args, *more, **with_status),
            # A query that is stopped at its first row has no status.
            lambda result: result[1] or f"ROWS {len(result[0])}",
            rows=lambda result: result[0],
        )
        return result if keywords.get("return_status") else result[0]

    return _execute


def _fetch_prepared(original: Any) -> Any:
    async def bind_execute(prepared: Any, args: Any, *more: Any) -> Any:
        if is_ignored(prepared._connection):
            return await original(prepared, args, *more)
        return await _recorded(
            prepared._connection,
            lambda call: call.add(prepared._query, args),
            lambda _: original(prepared, args, *more),
            lambda rows: prepared._last_status or f"ROWS {len(rows)}",
            rows=lambda rows: rows,
        )

    return bind_execute


def _open_cursor(original: Any) -> Any:
    async def bind(cursor: Any, *more: Any) -> Any:
        if is_ignored(cursor._connection):
            return await original(cursor, *more)
        return await _recorded(
            cursor._connection,
            lambda call: call.add(cursor._query, cursor._args),
            lambda _: original(cursor, *more),
        )

    return bind


def _followed(call: Call, note: Callable[[Any], object], rows: Any) -> Any:
    """The same rows. None is asked of an iterator before the driver asks for it."""

    def noted(row: Any) -> Any:
        note(row)
        call.send(soon)
        return row

    def each() -> Iterator[Any]:
        yield from map(noted, rows)

    async def each_awaited() -> AsyncIterator[Any]:
        async for row in rows:
            yield noted(row)

    if isinstance(rows, list | tuple):
        for row in rows:
            note(row)
        return rows
    if hasattr(rows, "__aiter__"):
        return each_awaited()
    return each() if hasattr(rows, "__iter__") else rows


async def _many(connection: Any, sql: str, rows: Any, send: Callable[[Any], Any]) -> Any:
    def describe(call: Call) -> Any:
        return _followed(call, partial(call.add, sql, is_counted=False), rows)

    return await _recorded(connection, describe, send, unrecorded=rows)


def _executemany(original: Any) -> Any:
    async def executemany(connection: Any, query: Any, args: Any, *more: Any, **named: Any) -> Any:
        def send(rows: Any) -> Any:
            return original(connection, query, rows, *more, **named)

        is_skipped = is_ignored(connection) or not isinstance(query, str)
        return await (send(args) if is_skipped else _many(connection, query, args, send))

    return executemany


def _executemany_prepared(original: Any) -> Any:
    async def executemany(prepared: Any, args: Any, **keywords: Any) -> Any:
        connection, send = prepared._connection, partial(original, prepared, **keywords)
        is_skipped = is_ignored(connection)
        return await (send(args) if is_skipped else _many(connection, prepared._query, args, send))

    return executemany


def _copy_in(original: Any) -> Any:
    async def copy_in(connection: Any, sql: str, source: Any, *more: Any) -> Any:
        if is_ignored(connection):
            return await original(connection, sql, source, *more)
        return await _recorded(
            connection,
            lambda call: call.copy(sql, held_in(source)),
            lambda _: original(connection, sql, source, *more),
        )

    return copy_in


def _copy_records(original: Any) -> Any:
    async def copy_records(connection: Any, table_name: Any, *, records: Any, **named: Any) -> Any:
        def send(rows: Any) -> Any:
            return original(connection, table_name, records=rows, **named)

        def describe(call: Call) -> Any:
            table = ".".join(f'"{name}"' for name in (named.get("schema_name"), table_name) if name)
            columns = ", ".join(f'"{name}"' for name in named.get("columns") or ())
            return _followed(
                call, partial(call.copy, f"COPY {table} ({columns}) FROM STDIN"), records
            )

        if is_ignored(connection):
            return await send(records)
        return await _recorded(connection, describe, send, unrecorded=records)

    return copy_records
