"""psycopg 3. Its sync and async classes share generators, which run under the connection's lock."""

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from twice._capture.sql.blocking import closing
from twice._capture.sql.driver import Driver, State, postgres_server
from twice._capture.sql.origins import Origin, find_origin
from twice._capture.sql.psycopg2 import LIBPQ_STATES, VOID
from twice._capture.sql.transactions import Call, is_ignored, note_if_closed
from twice._capture.sql.writes import Server
from twice._off_loop import soon
from twice._patches import Patches
from twice._spans import never_raises

Steps = Generator[Any, Any, Any]
_IN_TRANSACTION, _IN_ERROR, _PIPELINE_SYNC = 2, 3, 10
_BOOLEAN = 16


class _Psycopg(Driver):
    def state(self, connection: Any) -> State:
        return LIBPQ_STATES[connection.pgconn.transaction_status]

    def server(self, connection: Any) -> Server:
        if connection.closed:
            return Server("postgresql")
        return postgres_server(connection.pgconn.host.decode(), connection.pgconn.port.decode())

    def descriptor(self, connection: Any) -> int | None:
        return None if connection.closed else int(connection.pgconn.socket)

    def ask(self, connection: Any, sql: str) -> str:
        return bytes(connection.pgconn.exec_(sql.encode()).command_status or b"").decode()

    def cut_off(self, connection: Any) -> Exception:
        connection.pgconn.finish()
        closed = "server closed the connection unexpectedly"
        error: Exception = sys.modules["psycopg"].OperationalError(closed)
        return error


@dataclass
class _Pipeline:
    """The calls that await their results, by their place in the pipeline."""

    calls: dict[int, Call] = field(default_factory=dict)
    answered: int = 0
    # Whether something has failed since the last sync.
    has_failed: bool = False
    # Whether a write is under way that the next sync will commit.
    commits_at_sync: bool = False
    has_begun: bool = False


_DRIVER = _Psycopg()
_pipelines: WeakKeyDictionary[Any, _Pipeline] = WeakKeyDictionary()
# By the cursor's id: the statement that it is about to send, and the COPY that it is in.
_sending: dict[int, tuple[Origin | None, str, object]] = {}
_copying: dict[int, tuple[Call, str]] = {}


def install(patches: Patches) -> None:
    patches.when_imported("psycopg", partial(_install, patches))


def _install(patches: Patches, module: ModuleType) -> None:
    def replace(heir: type, name: str, hook: Callable[[Any], Any]) -> None:
        patches.replace(next(base for base in heir.__mro__ if name in vars(base)), name, hook)

    replace(module.Cursor, "_execute_gen", _execute)
    replace(module.Cursor, "_executemany_gen_pipeline", _executemany)
    replace(module.Cursor, "_executemany_gen_no_pipeline", _executemany)
    replace(module.Cursor, "_maybe_prepare_gen", _send)
    replace(module.Cursor, "_stream_send_gen", _stream)
    replace(module.Cursor, "_start_copy_gen", _start_copy)
    replace(module.Connection, "_exec_command", _command)
    replace(module.Pipeline, "_enqueue_sync", _sync)
    replace(module.Pipeline, "_process_results", _results)
    for name in ("write", "write_row"):
        replace(module.Copy, name, _copy)
        replace(module.AsyncCopy, name, _acopy)
    replace(module.Connection, "close", partial(closing, _DRIVER))
    replace(module.AsyncConnection, "close", _aclose)
    replace(module.Copy, "finish", _finish_copy)
    replace(module.AsyncCopy, "finish", _afinish_copy)


def _aclose(original: Any) -> Any:
    async def close(connection: Any) -> None:
        await original(connection)
        note_if_closed(_DRIVER, connection)

    return close


@never_raises
def _text(connection: Any, query: Any) -> str:
    if isinstance(query, str | bytes):
        return query if isinstance(query, str) else query.decode(errors="replace")
    try:
        sql = sys.modules["psycopg.sql"]
        return str(
            query.as_string(connection)
            if hasattr(query, "as_string")
            else sql.as_string(query, connection)
        )
    except Exception:
        # It cannot be read here, and most likely not by the driver either.
        return "?"


def _execute(original: Any) -> Any:
    def followed(cursor: Any, query: Any, params: Any, steps: Steps) -> Steps:
        _sending[id(cursor)] = find_origin(), _text(cursor._conn, query) or "", params
        try:
            return (yield from steps)
        finally:
            _sending.pop(id(cursor), None)

    def _execute_gen(cursor: Any, query: Any, params: Any = None, **keywords: Any) -> Any:
        steps = original(cursor, query, params, **keywords)
        return steps if is_ignored(cursor._conn, query) else followed(cursor, query, params, steps)

    return _execute_gen


def _executemany(original: Any) -> Any:
    def followed(cursor: Any, query: Any, params_seq: Any, *more: Any) -> Steps:
        origin, sql = find_origin(), _text(cursor._conn, query) or ""

        def rows() -> Iterator[Any]:
            for row in params_seq:
                _sending[id(cursor)] = origin, sql, row
                yield row

        try:
            return (yield from original(cursor, query, rows(), *more))
        finally:
            _sending.pop(id(cursor), None)

    def _executemany_gen(cursor: Any, *args: Any) -> Any:
        return (original if is_ignored(cursor._conn) else followed)(cursor, *args)

    return _executemany_gen


def _send(original: Any) -> Any:
    def _maybe_prepare_gen(cursor: Any, *args: Any, **keywords: Any) -> Any:
        steps = original(cursor, *args, **keywords)
        if not (sending := _sending.get(id(cursor))):
            return steps
        return _followed(cursor._conn, *sending, steps, lambda: cursor._results)

    return _maybe_prepare_gen


def _command(original: Any) -> Any:
    def _exec_command(connection: Any, command: Any, *args: Any, **keywords: Any) -> Any:
        steps = original(connection, command, *args, **keywords)
        if is_ignored(connection):
            return steps
        return _followed(connection, None, _text(connection, command) or "", None, steps)

    return _exec_command


def _stream(original: Any) -> Any:
    def followed(cursor: Any, query: Any, params: Any, steps: Steps) -> Steps:
        """The app reads the result as it likes, so a write that commits itself stays unknown."""
        connection = cursor._conn
        yield from connection._start_query()
        sql = _text(connection, query) or ""
        return (yield from _followed(connection, find_origin(), sql, params, steps))

    def _stream_send_gen(cursor: Any, query: Any, params: Any = None, **keywords: Any) -> Any:
        steps = original(cursor, query, params, **keywords)
        return steps if is_ignored(cursor._conn) else followed(cursor, query, params, steps)

    return _stream_send_gen


@never_raises
def _count(results: list[Any]) -> int | None:
    counts = [result.command_tuples for result in results if result.command_tuples is not None]
    return sum(counts) if counts else None


def _first_row(results: list[Any]) -> list[object] | None:
    """From the result's own text: the app's loaders are not run for it."""
    if len(results) != 1 or (result := results[0]).ntuples != 1 or result.nfields != 1:
        return None
    if (value := result.get_value(0, 0)) is None:
        return None if result.ftype(0) == VOID else [None]
    if result.ftype(0) == _BOOLEAN:
        return [value in (b"t", b"\1")]
    return None if result.fformat(0) else [value.decode(errors="replace")]


def _followed(
    connection: Any,
    origin: Origin | None,
    sql: str,
    parameters: object,
    steps: Steps,
    results: Callable[[], list[Any]] = list,
) -> Steps:
    pipeline = connection._pipeline
    if not (
        call := Call.of(
            _DRIVER, connection, origin, begins=bool(pipeline), state=_state(connection)
        )
    ):
        return (yield from steps)
    call.add(sql, parameters)
    if pipeline:
        call.faults = ()
    # A generator cannot await: on a loop, the record is with the system, and is synced meanwhile.
    call.send(soon)
    try:
        result = yield from steps
    except BaseException as error:
        call.failed(error)
        raise
    if pipeline:
        _queued(pipeline, call, sql)
    else:
        call.returned(lambda: _first_row(results()))
        call.succeeded(_count(results()))
    return result


def _state(connection: Any) -> State | None:
    """While a pipeline has commands under way, libpq knows only how things stood before them."""
    pipeline = connection._pipeline
    watched = pipeline and _pipelines.get(pipeline)
    return "open" if watched and (watched.calls or watched.commits_at_sync) else None


@never_raises
def _queued(pipeline: Any, call: Call, sql: str) -> None:
    connection = pipeline._conn
    has_begun = connection.pgconn.transaction_status in (_IN_TRANSACTION, _IN_ERROR)
    watched = _pipelines.setdefault(pipeline, _Pipeline(has_begun=has_begun))
    watched.calls[watched.answered + len(pipeline.result_queue)] = call
    call.deferred()
    word = sql.lstrip()[:6].upper()
    if word.startswith(("BEGIN", "START", "COMMIT", "END", "ROLLBA", "ABORT")):
        watched.has_begun = word.startswith(("BEGIN", "START")) or " TO " in sql.upper()
        watched.commits_at_sync = False
    elif connection.autocommit and not (watched.has_begun or connection._num_transactions):
        watched.commits_at_sync = True


def _sync(original: Any) -> Any:
    def _enqueue_sync(pipeline: Any) -> None:
        original(pipeline)
        if (watched := _pipelines.get(pipeline)) and watched.commits_at_sync:
            watched.commits_at_sync = False
            if call := Call.of(_DRIVER, pipeline._conn, None, state="open"):
                call.faults = ()
                call.add("COMMIT")
                call.deferred()
                call.send(soon)
                watched.calls[watched.answered + len(pipeline.result_queue)] = call

    return _enqueue_sync


def _results(original: Any) -> Any:
    def _process_results(pipeline: Any, queued: Any, results: Any) -> None:
        if not (watched := _pipelines.get(pipeline)):
            original(pipeline, queued, results)
            return
        watched.answered += 1
        call = watched.calls.pop(watched.answered, None)
        try:
            original(pipeline, queued, results)
        except BaseException as error:
            watched.has_failed = True
            if call:
                call.failed(error)
            raise
        is_undone = False
        if results[0].status == _PIPELINE_SYNC:
            is_undone, watched.has_failed = watched.has_failed, False
        if call and is_undone:
            call.failed(None)
        elif call:
            call.succeeded(_count(results))

    return _process_results


def _start_copy(original: Any) -> Any:
    def followed(cursor: Any, statement: Any, steps: Steps) -> Steps:
        connection = cursor._conn
        yield from connection._start_query()
        state = _DRIVER.state(connection)
        yield from steps
        if call := Call.of(_DRIVER, connection, find_origin(), state=state):
            call.add(sql := _text(connection, statement) or "")
            _copying[id(cursor)] = call, sql

    def _start_copy_gen(cursor: Any, statement: Any, *args: Any) -> Any:
        steps = original(cursor, statement, *args)
        is_skipped = is_ignored(cursor._conn) or cursor._conn._pipeline
        return steps if is_skipped else followed(cursor, statement, steps)

    return _start_copy_gen


def _note_copied(copy: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    if copying := _copying.get(id(copy.cursor)):
        copying[0].copy(copying[1], next(iter((*args, *keywords.values())), None))


def _copy(original: Any) -> Any:
    def write(copy: Any, /, *args: Any, **keywords: Any) -> None:
        original(copy, *args, **keywords)
        _note_copied(copy, args, keywords)

    return write


def _acopy(original: Any) -> Any:
    async def write(copy: Any, /, *args: Any, **keywords: Any) -> None:
        await original(copy, *args, **keywords)
        _note_copied(copy, args, keywords)

    return write


def _finish_copy(original: Any) -> Any:
    def finish(copy: Any, exc: BaseException | None) -> None:
        call, _ = _copying.pop(id(copy.cursor), (None, ""))
        with _copy_ending(call, exc):
            original(copy, exc)

    return finish


def _afinish_copy(original: Any) -> Any:
    async def finish(copy: Any, exc: BaseException | None) -> None:
        call, _ = _copying.pop(id(copy.cursor), (None, ""))
        with _copy_ending(call, exc):
            await original(copy, exc)

    return finish


@contextmanager
def _copy_ending(call: Call | None, abandoned: BaseException | None) -> Iterator[None]:
    if not call:
        yield
        return
    call.send(soon)
    try:
        yield
    except BaseException as error:
        call.failed(error)
        raise
    if abandoned:
        call.failed(None)
    else:
        call.succeeded()
