"""Each driver behind one blocking face, with `?` for a parameter."""

import asyncio
import inspect
import re
import sqlite3
from contextlib import closing
from itertools import count

import aiosqlite
import asyncpg
import psycopg
import psycopg2

TABLES = """
CREATE TABLE refunds (order_id TEXT, amount NUMERIC, currency TEXT);
CREATE TABLE orders (order_id TEXT PRIMARY KEY, status TEXT, updated_at TEXT);
CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance NUMERIC);
INSERT INTO accounts VALUES (1, 100);
"""
REFUND = "INSERT INTO refunds (order_id, amount, currency) VALUES (?, 42.50, 'USD')"
DRIVERS = ("sqlite3", "aiosqlite", "psycopg", "psycopg-async", "psycopg2", "asyncpg")


class Database:
    def __init__(self, driver, address):
        self.driver, self.address = driver, address
        self.is_sqlite = "sqlite" in driver
        with closing(self._plain()) as connection:
            (connection.executescript if self.is_sqlite else connection.execute)(TABLES)

    def _plain(self):
        if self.is_sqlite:
            return sqlite3.connect(self.address, isolation_level=None)
        return psycopg.connect(self.address, autocommit=True)

    def rows(self, sql="SELECT order_id FROM refunds ORDER BY 1"):
        with closing(self._plain()) as connection:
            return [row[0] for row in connection.execute(sql).fetchall()]

    def connect(self, autocommit=False):
        return Connection(self, autocommit)


class Connection:
    def __init__(self, database, autocommit):
        self.driver, self._autocommit = database.driver, autocommit
        self._loop = asyncio.new_event_loop()
        address, level = database.address, None if autocommit else "DEFERRED"
        options = {"isolation_level": level, "check_same_thread": False}
        self.raw = self.wait(
            {
                "sqlite3": lambda: sqlite3.connect(address, **options),
                "aiosqlite": lambda: aiosqlite.connect(address, **options),
                "psycopg": lambda: psycopg.connect(address, autocommit=autocommit),
                "psycopg-async": lambda: psycopg.AsyncConnection.connect(
                    address, autocommit=autocommit
                ),
                "psycopg2": lambda: psycopg2.connect(address),
                "asyncpg": lambda: asyncpg.connect(address),
            }[self.driver]()
        )
        if self.driver == "psycopg2":
            self.raw.autocommit = autocommit

    def wait(self, result):
        async def awaited():
            return await result

        return self._loop.run_until_complete(awaited()) if inspect.isawaitable(result) else result

    def _prepared(self, sql):
        if self.driver != "asyncpg":
            cursor = self.wait(self.raw.cursor())
            return cursor, sql if "sqlite" in self.driver else sql.replace("?", "%s")
        if not self._autocommit and not self.raw.is_in_transaction():
            self.wait(self.raw.execute("BEGIN"))
        numbers = count(1)
        return self.raw, re.sub(r"\?", lambda _: f"${next(numbers)}", sql)

    def execute(self, sql, *values):
        cursor, sql = self._prepared(sql)
        cursor = (
            self.wait(cursor.execute(sql, *(values if cursor is self.raw else [values]))) or cursor
        )
        if getattr(cursor, "description", None):
            self.wait(cursor.fetchall())

    def executemany(self, sql, rows):
        cursor, sql = self._prepared(sql)
        self.wait(cursor.executemany(sql, rows))

    def commit(self):
        self.wait(self.raw.execute("COMMIT") if self.driver == "asyncpg" else self.raw.commit())

    def rollback(self):
        self.wait(self.raw.execute("ROLLBACK") if self.driver == "asyncpg" else self.raw.rollback())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait(self.raw.close())
        self._loop.close()


def written(journal, outcome="applied"):
    """The order of each write that ended so."""
    writes = [r for r in journal.ended() if r["twice.request.role"] != "read"]
    fields = (r.get("twice.request.fields", {}) for r in writes if r["twice.outcome"] == outcome)
    texts = (" ".join(each["stringValue"] for each in f.get("values", ())) for f in fields)
    return sorted(found[1] if (found := re.search(r"order_id=(\S+)", t)) else "?" for t in texts)
