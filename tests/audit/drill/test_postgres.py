"""A commit that is held up on its way, against the rows that PostgreSQL ends up with."""

from contextlib import closing
from uuid import uuid4

import asyncpg
import psycopg
import pytest
from langgraph.config import get_config

from tests.bench import chain
from tests.instrumentation.capture.sql.databases import REFUND, Database
from tests.postgres import PASSWORD, running_server

OTHERS = ["refused", "response-lost", "killed"]


@pytest.fixture(scope="module")
def server():
    with running_server(has_tls=True) as address:
        yield f"postgresql://owner:{PASSWORD}@{address}"


@pytest.fixture
def database_of(server):
    def make(driver, tls="require"):
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'test_{uuid4().hex}')}")
        return Database(driver, f"{server}/{name}?sslmode={tls}")

    return make


def order():
    return get_config()["configurable"]["thread_id"]


@pytest.mark.parametrize(
    ("driver", "autocommit", "tls"),
    [
        ("psycopg", False, "require"),
        ("psycopg-async", True, "require"),
        ("psycopg2", False, "require"),
        ("psycopg2", True, "disable"),
        ("asyncpg", False, "disable"),
        ("asyncpg", True, "require"),
    ],
)
def test_looking_before_an_insert_misses_one_that_is_on_its_way(
    drill, database_of, driver, autocommit, tls
):
    database = database_of(driver, tls)

    def pay(state):
        if order() not in database.rows():
            with database.connect(autocommit) as connection:
                connection.execute(REFUND, order())
                if not autocommit:
                    connection.commit()

    result = drill(chain(pay), skip=OTHERS)
    assert [effect.reached for effect in result.effects] == [{"none": 1, "landed-late": 2}]
    assert (len(database.rows()), result.doubts) == (4, ())


def test_a_key_that_is_claimed_in_the_same_transaction_passes(drill, database_of):
    """The retry waits for the late one's lock. Neither row's answer reaches the app."""
    database = database_of("psycopg")

    def pay(state):
        with psycopg.connect(database.address) as books:
            claim = "INSERT INTO orders (order_id) VALUES (%s) ON CONFLICT DO NOTHING"
            if books.execute(claim, [order()]).rowcount:
                books.execute(REFUND.replace("?", "%s"), [order()])

    result = drill(chain(pay), skip=["refused"])
    assert result
    assert [effect.reached["landed-late"] for effect in result.effects] == [1, 1]
    assert len(database.rows()) == len(result.trials)


def test_a_procedure_that_commits_by_itself_is_no_pass(drill, database_of):
    database = database_of("psycopg")
    with database.connect(autocommit=True) as connection:
        connection.execute(
            "CREATE PROCEDURE pay(id text) LANGUAGE plpgsql AS "
            f"$$ BEGIN {REFUND.replace('?', 'id')}; COMMIT; END $$"
        )

    def pay(state):
        with database.connect(autocommit=True) as connection:
            connection.execute("CALL pay(?)", order())

    result = drill(chain(pay), skip=OTHERS)
    assert (result.verdict, result.effects[0].untried) == ("inconclusive", ("landed-late",))
    assert "--skip landed-late" in result.doubts[0]


def test_psycopg2s_with_block_is_a_transaction_even_in_autocommit(drill, database_of):
    import psycopg2

    database = database_of("psycopg2")

    def pay(state):
        with closing(psycopg2.connect(database.address)) as books:
            books.autocommit = True
            with books, books.cursor() as cursor:
                claim = "INSERT INTO orders (order_id) VALUES (%s) ON CONFLICT DO NOTHING"
                cursor.execute(claim, [order()])
                if cursor.rowcount:
                    cursor.execute(REFUND.replace("?", "%s"), [order()])

    result = drill(chain(pay))
    assert result
    assert len(database.rows()) == len(result.trials)


def test_a_late_statement_that_fails_is_a_timeout_too(drill, database_of, tmp_path):
    """Its error would leave asyncpg in the transaction that the drill has put it in."""
    database, seen = database_of("asyncpg"), tmp_path / "seen"
    database.rows("INSERT INTO orders (order_id) VALUES ('A-1') RETURNING order_id")

    def pay(state):
        with database.connect(autocommit=True) as connection, seen.open("a") as file:
            try:
                connection.execute("INSERT INTO orders (order_id) VALUES (?)", "A-1")
            except asyncpg.UniqueViolationError:
                print("open" if connection.raw.is_in_transaction() else "taken", file=file)
            except asyncpg.ConnectionDoesNotExistError:
                print("timeout", file=file)

    drill(chain(pay), skip=OTHERS)
    assert seen.read_text().split() == ["taken", "taken", "timeout"]
