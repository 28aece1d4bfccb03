"""SQL, through sqlite3, aiosqlite, psycopg 3 and 2, and asyncpg. One written row is one request.

A driver's hooks run for every statement of the process, the checkpointer's too. So they are plain
functions that first ask `is_ignored`, and all that they call beyond that never raises.
"""

from twice._capture.sql import asyncpg, psycopg, psycopg2, sqlite
from twice._patches import Patches


def install(patches: Patches) -> None:
    for driver in (sqlite, psycopg, psycopg2, asyncpg):
        driver.install(patches)
