"""Recording the calls of a driver that blocks, and runs `executemany` row by row."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from twice._capture.sql.driver import Driver
from twice._capture.sql.origins import find_origin
from twice._capture.sql.transactions import Call, is_ignored, note_if_closed, taking_turns
from twice._spans import never_raises

R = TypeVar("R")


@never_raises
def _spared(work: Callable[..., R], *args: object) -> R:
    return work(*args)


def recorded(
    driver: Driver,
    connection: Any,
    describe: Callable[[Call], object],
    send: Callable[[], R],
    count: Callable[[], int | None] = lambda: None,
    *,
    begins: bool = False,
    first_row: Callable[[], Sequence[object] | None] = lambda: None,
) -> R:
    with taking_turns(connection):
        if not (call := Call.of(driver, connection, find_origin(), begins=begins)):
            return send()
        _spared(describe, call)
        call.send()
        try:
            result = send()
        except BaseException as error:
            call.failed(error)
            raise
        call.returned(first_row)
        call.succeeded(_spared(count))
        return result


def ending(driver: Driver, sql: str) -> Callable[[Any], Any]:
    """The hook for a method of a connection that does what `sql` does."""

    def hook(original: Any) -> Any:
        def method(connection: Any, /, *args: Any, **keywords: Any) -> Any:
            if is_ignored(connection):
                return original(connection, *args, **keywords)
            return recorded(
                driver,
                connection,
                lambda call: call.add(sql),
                lambda: original(connection, *args, **keywords),
            )

        return method

    return hook


def closing(driver: Driver, original: Any) -> Any:
    def close(connection: Any, /, *args: Any, **keywords: Any) -> None:
        try:
            original(connection, *args, **keywords)
        finally:
            note_if_closed(driver, connection)

    return close


def recorded_rows(
    driver: Driver,
    connection: Any,
    sql: str,
    rows: Any,
    send: Callable[[Any], R],
    count: Callable[[], int | None],
    *,
    begins: bool,
) -> R:
    """No row is asked for before the driver asks for it. `count` is of the latest row."""
    origin = find_origin()
    if not hasattr(type(rows), "__iter__") and not hasattr(type(rows), "__getitem__"):
        return send(rows)
    call: Call | None = None

    def followed() -> Iterator[Any]:
        nonlocal call
        for row in rows:
            if call := Call.of(driver, connection, origin, begins=begins):
                call.add(sql, row)
                call.send()
            yield row
            if call:
                call.succeeded(_spared(count))

    with taking_turns(connection):
        try:
            return send(followed())
        except BaseException as error:
            if call:
                call.failed(error)
            raise
