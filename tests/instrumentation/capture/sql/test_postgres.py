import asyncio
import io
from contextlib import closing, suppress

import asyncpg
import psycopg
import psycopg2
import psycopg2.extras
import psycopg_pool
import pytest
from psycopg import sql

from tests.instrumentation.capture.repeats import gaps, gated
from tests.instrumentation.capture.sql.databases import written
from tests.instrumentation.capture.wire import in_node
from twice.formats import attributes as names

ORDER = "INSERT INTO orders (order_id) VALUES (%s)"
STORED = "SELECT order_id FROM orders ORDER BY 1"


@pytest.fixture
def books(database_for):
    return database_for("psycopg")


@pytest.mark.parametrize("autocommit", [True, False])
def test_pipelines(books, journal, autocommit):
    def node():
        with psycopg.connect(books.address, autocommit=autocommit) as connection:
            with connection.pipeline():
                connection.execute(ORDER, ["A-1"])
                connection.execute(f"{ORDER} ON CONFLICT DO NOTHING", ["A-1"])
                connection.commit()
            with suppress(psycopg.Error), connection.pipeline():
                for order in ("B-1", "A-1", "B-2"):
                    connection.execute(ORDER, [order])
            connection.rollback()
            with connection.pipeline(), connection.transaction():
                connection.execute(ORDER, ["A-2"])
                with connection.transaction(force_rollback=True):
                    connection.execute(ORDER, ["B-3"])
                connection.cursor().executemany(ORDER, [["A-3"], ["A-4"]])

    in_node(node)
    assert written(journal) == books.rows(STORED) == ["A-1", "A-2", "A-3", "A-4"]
    assert written(journal, "unknown") == []


def test_psycopg_in_its_other_forms(books, journal):
    def node():
        with psycopg_pool.ConnectionPool(books.address, min_size=1) as pool, pool.connection() as c:
            c.execute(
                sql.SQL(ORDER.replace("orders", "{}")).format(sql.Identifier("orders")), ["A-1"]
            )
            psycopg.ClientCursor(c).execute(ORDER.replace("%s", "%(o)s"), {"o": "A-2"})
            psycopg.RawCursor(c).execute(ORDER.replace("%s", "$1"), ["A-3"])
            c.execute(f"PREPARE add AS {ORDER.replace('%s', '$1')}")
            c.execute("EXECUTE add('A-4')")
            c.execute(f"WITH new AS ({ORDER} RETURNING *) SELECT * FROM new", ["A-5"])
            c.execute(
                "MERGE INTO orders o USING (VALUES (%s)) AS s(order_id) ON o.order_id = s.order_id "
                "WHEN NOT MATCHED THEN INSERT (order_id) VALUES (s.order_id)",
                ["A-6"],
            )
            with c.cursor().copy("COPY orders (order_id) FROM STDIN") as copy:
                copy.write_row(["A-7"])
            assert list(c.cursor().stream(f"{ORDER} RETURNING 1", ["A-8"])) == [(1,)]
            c.commit()
            with (
                pytest.raises(KeyError),
                c.cursor().copy("COPY orders (order_id) FROM STDIN") as copy,
            ):
                copy.write_row(["B-1"]) or {}["missing"]

    in_node(node)
    assert written(journal) == books.rows(STORED) == [f"A-{n}" for n in range(1, 9)]


def test_psycopg2_in_its_other_forms(books, journal):
    def node():
        factory = psycopg2.extras.RealDictCursor
        with closing(psycopg2.connect(books.address, cursor_factory=factory)) as connection:
            with connection, connection.cursor() as cursor:
                values = ORDER.replace("(%s)", "%s")
                psycopg2.extras.execute_values(cursor, values, [["A-1"], ["A-2"]])
                psycopg2.extras.execute_batch(cursor, ORDER, [["A-3"], ["A-4"]])
                cursor.copy_from(io.StringIO("A-5\n"), "orders", columns=["order_id"])
                cursor.execute("CREATE FUNCTION pay() RETURNS int LANGUAGE sql AS 'SELECT 7'")
                cursor.callproc("pay")
                assert (cursor.rownumber, cursor.fetchall()) == (0, [{"pay": 7}])
            connection.autocommit = True
            with pytest.raises(KeyError), connection:
                connection.cursor().execute(ORDER, ["B-1"]) or {}["missing"]

    in_node(node)
    assert books.rows(STORED) == [f"A-{n}" for n in range(1, 6)]
    assert written(journal) == ["?", "?", "A-1", "A-2", "A-3", "A-4"]


def test_asyncpg_in_its_other_forms(books, journal):
    order = ORDER.replace("%s", "$1")

    async def records():
        yield ("A-5",)

    async def work():
        async with asyncpg.create_pool(books.address, min_size=1) as pool, pool.acquire() as c:
            assert await c.fetchval(f"{order} RETURNING order_id", "A-1") == "A-1"
            assert await c.fetch(f"{order} ON CONFLICT DO NOTHING", "A-1") == []
            async with c.transaction():
                prepared = await c.prepare(order)
                await prepared.fetch("A-2")
                await prepared.executemany([("A-3",)])
                with suppress(asyncpg.PostgresError):
                    async with c.transaction():
                        await c.executemany(order, [("B-1",), ("A-1",)])
                await (await c.cursor(f"{order} RETURNING 1", "A-4")).fetchrow()
            await c.copy_records_to_table("orders", records=records(), columns=["order_id"])
            await c.copy_to_table("orders", source=io.BytesIO(b"A-6\n"), columns=["order_id"])

    in_node(lambda: asyncio.run(work()))
    assert books.rows(STORED) == [f"A-{n}" for n in range(1, 7)]
    assert written(journal) == ["?", "A-1", "A-2", "A-3", "A-4", "A-5"]


@pytest.mark.parametrize("driver", ["psycopg", "psycopg-async", "psycopg2", "asyncpg"])
def test_a_commit_whose_connection_breaks_is_unknown(driver, database_for, journal):
    database = database_for(driver)
    with psycopg.connect(database.address) as setup:
        setup.execute(
            "CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); PERFORM pg_sleep(1); END $$;"
            "CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON orders INITIALLY DEFERRED "
            "FOR EACH ROW EXECUTE FUNCTION hang_up()"
        )
    with database.connect() as connection:
        in_node(lambda: connection.execute(ORDER.replace("%s", "?"), "A-1"))
        with pytest.raises(Exception, match="connection"):
            connection.commit()
    assert journal.column(names.OUTCOME) == ["unknown"]


def test_a_procedure_is_a_presumed_write(books, journal):
    with psycopg.connect(books.address, autocommit=True) as connection:
        connection.execute("CREATE PROCEDURE pay(a text) LANGUAGE sql AS 'SELECT 1'")
        in_node(lambda: connection.execute("CALL pay(%s)", ["A-1"]).close())
    assert journal.column(names.VERB, names.HOST, names.PATH, names.ROLE, names.OUTCOME) == [
        ("CALL", "127.0.0.1", "/pay", "presumed", "applied")
    ]


def test_a_write_in_psycopg2s_async_mode_is_a_gap_when_repeated(books, bench):
    with closing(psycopg2.connect(books.address, async_=True)) as connection:
        psycopg2.extras.wait_select(connection)

        def run(*statement):
            (cursor := connection.cursor()).execute(*statement)
            psycopg2.extras.wait_select(connection)
            cursor.close()

        orders = iter(("A-1", "A-2"))
        assert gaps(gated(bench, lambda: run(ORDER, [next(orders)]))) == ["unread"]
        assert gated(bench, lambda: run(STORED), "reads").verdict == "clean"
