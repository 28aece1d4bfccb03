"""A list in the index, narrowed by conditions and read a page at a time."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")

ALL = -1
_FEW = 2000
# A condition in SQL, and the value for its one placeholder. With None it does not apply.
Condition = tuple[str, object]


class Listing(Generic[T]):
    """The rows of one table that meet some conditions. None is read until it is asked for."""

    def __init__(
        self,
        db: sqlite3.Connection,
        table: str,
        columns: str,
        order: str,
        parse: Callable[[Any], T],
    ) -> None:
        self._db = db
        self._table, self._columns, self._order, self._parse = table, columns, order, parse
        self._conditions = ["1"]
        self._values: list[object] = []

    def count(self, most: int) -> int:
        query = f"SELECT count(*) FROM (SELECT 1 FROM {self._source()} LIMIT ?)"
        return int(self._db.execute(query, (*self._values, most)).fetchone()[0])

    def rows(self, limit: int = ALL, offset: int = 0) -> Iterator[T]:
        # Ordered by row id alone, so that no sort carries the bodies.
        ordered = f"SELECT rowid FROM {self._source()} ORDER BY {self._order} LIMIT ? OFFSET ?"
        one = f"SELECT {self._columns} FROM {self._table} WHERE rowid = ?"
        for rowid in self._db.execute(ordered, (*self._values, limit, offset)):
            yield self._parse(self._db.execute(one, rowid).fetchone())

    def where(self, *conditions: Condition) -> None:
        self._add(*all_of(conditions))

    def having(self, own: str, table: str, theirs: str, *conditions: Condition) -> None:
        """Keeps the rows that one row of another table, which meets the conditions, refers to."""
        sql, values = all_of(conditions)
        if not values:
            return
        source = f"{table} WHERE {sql}"
        query = f"SELECT {theirs} FROM {source} LIMIT {_FEW}"
        first = [id for (id,) in self._db.execute(query, values)]
        # A few are quickest looked up; many, met on the way down the list. SQLite cannot tell.
        if len(first) < _FEW:
            self._add(f"{own} IN ({', '.join('?' * len(first))})", first)
        else:
            refers = f"{table}.{theirs} = {self._table}.{own}"
            self._add(f"(SELECT 1 FROM {source} AND {refers})", values)

    def _add(self, sql: str, values: list[object]) -> None:
        self._conditions.append(sql)
        self._values += values

    def _source(self) -> str:
        return f"{self._table} WHERE {' AND '.join(self._conditions)}"


def all_of(conditions: tuple[Condition, ...]) -> tuple[str, list[object]]:
    given = {sql: value for sql, value in conditions if value is not None}
    return " AND ".join(given) or "1", list(given.values())
