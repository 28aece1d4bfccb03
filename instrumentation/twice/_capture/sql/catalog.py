"""What the process has declared: temporary tables, prepared statements and tables' columns."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from twice._capture.sql.cells import bound
from twice._capture.sql.statements import Statement, is_temporary

K = TypeVar("K")
_MAX_ENTRIES = 4096
_OF_MIGRATIONS = frozenset(
    {"django_migrations", "alembic_version", "schema_migrations", "schema_version", "_migrations"}
    | {"migrations", "sqlite_sequence"}
)

# By the id of the connection, and the name.
_temporary: dict[tuple[int, str], Statement] = {}
_prepared: dict[tuple[int, str], Statement] = {}
_tables: dict[str, Statement] = {}


def resolved(
    connection: int, statements: Iterable[Statement], parameters: object
) -> Iterator[tuple[Statement, object]]:
    """Those that count, each with its parameters. Declarations are noted on the way."""
    for statement in statements:
        kind, name = statement.kind, statement.name
        if kind == "temporary":
            _note(_temporary, (connection, name), statement)
        elif kind == "prepare":
            _note(_prepared, (connection, name), statement)
        elif kind in ("table", "drop"):
            _temporary.pop((connection, name), None)
            _note(_tables, name, statement)
        elif kind == "execute" and (known := _prepared.get((connection, name))):
            cells = statement.rows[0]
            given = [next(iter(bound((each,), parameters).values()), None) for each in cells]
            yield from resolved(connection, (s for s in known.prepared if s.kind != kind), given)
        elif kind == "execute":
            yield statement._replace(kind="unread"), parameters
        elif kind != "write" or not (
            (connection, name) in _temporary or is_temporary(name) or name in _OF_MIGRATIONS
        ):
            yield statement, parameters


def columns_of(table: str) -> tuple[str, ...]:
    return found.columns if (found := _tables.get(table)) else ()


def forget(connection: int) -> None:
    """It is closed, and another connection may get its id."""
    for known in (_temporary, _prepared):
        for key in [key for key in known.copy() if key[0] == connection]:
            known.pop(key, None)


def _note(known: dict[K, Statement], key: K, statement: Statement) -> None:
    if len(known) >= _MAX_ENTRIES:
        known.pop(next(iter(known.copy())), None)
    known[key] = statement
