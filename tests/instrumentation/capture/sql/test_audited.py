"""The audit of apps that declare nothing, against the rows that they really left."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import pytest
import sqlalchemy
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command, interrupt
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import twice
import twice_audit
from tests.audit.drill.tables import table
from tests.bench import RETRY, chain, config
from tests.instrumentation.capture.repeats import overpaid
from tests.instrumentation.capture.sql.databases import REFUND
from tests.instrumentation.capture.wire import Journal


def run_twice(bench, work, thread="t"):
    """The work stands above a gate."""

    def gate(state):
        work()
        interrupt("Go on?")

    bench.invoke(chain(gate), {"item": thread}, thread)
    bench.invoke(chain(gate), Command(resume=True), thread)


def duplicates(result):
    return [
        (finding.certainty, *(each.confirmed for each in finding.excess))
        for finding in result.findings("duplicate-effect")
    ]


def test_each_alarm_beside_its_rightful_twin(database, bench):
    upsert = "INSERT INTO orders (order_id, status) VALUES (?, 'paid') ON CONFLICT (order_id) DO"
    stamped = "UPDATE orders SET status = 'sent', updated_at = ? WHERE order_id = 'A-2'"
    debit = "UPDATE accounts SET balance = balance - 12.25 WHERE id = ?"
    with database.connect() as connection:
        run = connection.execute

        def insert_unless_there():
            try:
                run("INSERT INTO orders (order_id) VALUES (?)", "A-7")
            except Exception:
                connection.rollback()

        works = {
            "unique": insert_unless_there,
            "condition": lambda: run(
                "UPDATE orders SET status = coalesce(status, '') || 'x' WHERE status IS NULL"
            ),
            "insert": lambda: run(REFUND, "A-1"),
            "debit": lambda: run(debit, 1),
            "upsert": lambda: run(f"{upsert} UPDATE SET status = excluded.status", "A-2"),
            "skip": lambda: run(f"{upsert} NOTHING", "A-3"),
            "stamp": lambda: run(stamped, datetime.now(UTC).isoformat()),
            "no-row": lambda: run(debit, 2),
            "undone": lambda: (run(REFUND, "A-4"), connection.rollback()),
            "delete": lambda: run("DELETE FROM orders WHERE order_id = ?", "A-3"),
            "replace": lambda: (
                run("DELETE FROM refunds WHERE order_id = 'A-5'"),
                run(REFUND, "A-5"),
            ),
            "read": lambda: run("SELECT * FROM refunds"),
            "no-constraint": lambda: run(f"{REFUND} ON CONFLICT DO NOTHING", "A-6"),
        }
        for thread, work in works.items():
            run_twice(bench, lambda work=work: (work(), connection.commit()), thread)
    assert database.rows() == ["A-1", "A-1", "A-5", "A-6", "A-6"]
    assert database.rows("SELECT balance FROM accounts") == [75.5]
    results = {thread: bench.audit(thread) for thread in works}
    alarms = {name: r.rules for name, r in results.items() if r.verdict != "clean"}
    assert alarms.keys() == {"insert", "debit", "no-constraint"}, alarms
    assert {thread: duplicates(results[thread]) for thread in alarms} == {
        "insert": [("confirmed", Decimal("42.50"))],
        "debit": [("confirmed", Decimal("12.25"))],
        "no-constraint": [("confirmed", Decimal("42.50"))],
    }


def test_an_upsert_counts_each_time_only_if_its_key_is_new(database, bench):
    upsert = (
        "INSERT INTO credits (id, order_id, amount) VALUES (?, ?, 5.50) "
        "ON CONFLICT ({}) DO UPDATE SET amount = 5.50"
    )
    lasting = str(uuid4())
    with database.connect() as connection:
        run = connection.execute
        run("CREATE TABLE credits (id TEXT PRIMARY KEY, order_id TEXT, amount NUMERIC)")
        run("CREATE UNIQUE INDEX one ON credits (order_id) WHERE order_id = 'by-order'")
        by_order = upsert.replace("({})", "(order_id) WHERE order_id = 'by-order'")
        works = {
            "new": lambda order: run(upsert.format("id"), str(uuid4()), order),
            "lasting": lambda order: run(upsert.format("id"), lasting, order),
            "by-order": lambda order: run(by_order, str(uuid4()), order),
        }
        for name, work in works.items():
            run_twice(bench, lambda name=name, work=work: (work(name), connection.commit()), name)
    assert sorted(database.rows("SELECT order_id FROM credits")) == sorted([*works, "new"])
    assert duplicates(bench.audit("new")) == [("confirmed", Decimal("5.50"))]
    assert "such as `order_id`" in bench.audit("new").finding("duplicate-effect").fix
    assert {bench.audit(name).verdict for name in ("lasting", "by-order")} == {"clean"}


def test_a_debit_is_priced_in_the_currency_of_its_row(database_for, bench):
    with database_for("sqlite3").connect() as connection:
        run = connection.execute
        debit = "UPDATE accounts SET balance = balance - 42.50 WHERE id = 1"
        run_twice(bench, lambda: (run(debit), run(REFUND, "A-1"), connection.commit()))
    assert overpaid(bench.audit()) == ["42.50 USD"]


FUNCTIONS = {
    "refund": ("void", "INSERT INTO refunds VALUES ($1, $2, $3)"),
    "refund_once": (
        "bool",
        "WITH new AS (INSERT INTO orders VALUES ($1) ON CONFLICT DO NOTHING RETURNING 1) "
        "SELECT count(*) > 0 FROM new",
    ),
    "outstanding": ("numeric", "SELECT balance FROM accounts"),
}


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "asyncpg"])
def test_a_stored_function_is_judged_by_its_value(driver, database_for, bench):
    database = database_for(driver)
    with database.connect(autocommit=True) as connection:
        run = connection.execute
        for name, (kind, body) in FUNCTIONS.items():
            takes = "o text, a numeric DEFAULT 0, c text DEFAULT ''"
            run(f"CREATE FUNCTION {name}({takes}) RETURNS {kind} LANGUAGE sql AS $${body}$$")
        run_twice(bench, lambda: run("SELECT refund(?, 42.50, 'USD')", "A-1"), "each")
        run_twice(bench, lambda: run("SELECT refund_once(?, 42.50, 'USD')", "A-2"), "once")
        run_twice(bench, lambda: run("SELECT outstanding(?)", "A-3"), "asks")
    assert database.rows() == ["A-1", "A-1"]
    assert duplicates(bench.audit("each")) == [("confirmed", Decimal("42.50"))]
    assert [bench.audit(thread).verdict for thread in ("once", "asks")] == ["clean", "clean"]


def test_a_batch_with_no_count_is_judged_by_its_text(database_for, bench):
    database = database_for("asyncpg")
    debit = "UPDATE accounts SET balance = balance - 12.25"
    with database.connect(autocommit=True) as connection:
        connection.execute("ALTER TABLE accounts ADD charged BOOL DEFAULT false")
        once = f"{debit}, charged = true WHERE id = ? AND NOT charged"
        for thread, sql in (("once", once), ("each", f"{debit} WHERE id = ?")):
            run_twice(bench, lambda sql=sql: connection.executemany(sql, [(1,)]), thread)
    assert database.rows("SELECT balance FROM accounts") == [100 - 3 * Decimal("12.25")]
    assert bench.audit("once").verdict == "clean"
    assert duplicates(bench.audit("each")) == [("confirmed", Decimal("12.25"))]


def test_a_database_in_memory_counts_only_if_it_outlives_the_run(bench):
    def work(connection):
        connection.execute("CREATE TABLE IF NOT EXISTS refunds (order_id, amount, currency)")
        connection.execute(REFUND, ["A-1"])
        connection.commit()

    def scratch():
        with closing(sqlite3.connect(":memory:")) as connection:
            work(connection)

    run_twice(bench, scratch, "scratch")
    assert bench.audit("scratch").verdict == "clean"
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as lasting:
        run_twice(bench, lambda: (work(lasting), None), "lasting")
    assert duplicates(bench.audit("lasting")) == [("confirmed", Decimal("42.50"))]


class Base(orm.DeclarativeBase):
    pass


class Payout(Base):
    __tablename__ = "payouts"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    invoice_id: orm.Mapped[str]
    amount_cents: orm.Mapped[int]
    request_id: orm.Mapped[str] = orm.mapped_column(default=lambda: str(uuid4()))
    created_at: orm.Mapped[datetime] = orm.mapped_column(default=datetime.now)


class Account(Base):
    __tablename__ = "accounts"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    balance: orm.Mapped[float]


def payouts():
    return [Payout(invoice_id=f"INV-{n}", amount_cents=n * 1050) for n in (1, 2)]


def url_of(database):
    if database.is_sqlite:
        return f"sqlite+{database.driver.replace('sqlite3', 'pysqlite')}:///{database.address}"
    return database.address.replace(":", f"+{database.driver.removesuffix('-async')}:", 1)


PAID_TWICE = [("confirmed", Decimal("10.50")), ("confirmed", Decimal("21.00"))]


@pytest.mark.parametrize("driver", ["sqlite3", "psycopg", "psycopg2"])
def test_sqlalchemy(driver, database_for, bench):
    database = database_for(driver)
    engine = sqlalchemy.create_engine(url_of(database))
    Base.metadata.create_all(engine)

    def pay():
        with orm.Session(engine) as session, session.begin():
            session.add_all(payouts())

    def debit():
        with orm.Session(engine) as session, session.begin():
            session.get(Account, 1).balance -= 10

    def settle():
        with engine.begin() as connection:
            connection.execute(sqlalchemy.update(Account).values(balance=0))

    run_twice(bench, pay)
    run_twice(bench, debit, "debit")
    assert database.rows("SELECT balance FROM accounts") == [80]
    run_twice(bench, settle, "settle")
    engine.dispose()
    assert len(database.rows("SELECT id FROM payouts")) == 4
    assert sorted(duplicates(bench.audit())) == PAID_TWICE
    assert duplicates(bench.audit("debit")) == [("possible",)]
    assert bench.audit("settle").verdict == "clean"


@pytest.mark.parametrize("driver", ["aiosqlite", "psycopg-async", "asyncpg"])
def test_async_sqlalchemy(driver, database_for, bench):
    database = database_for(driver)

    async def gate(state):
        engine = create_async_engine(url_of(database))
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        async with AsyncSession(engine) as session, session.begin():
            session.add_all(payouts())
        await engine.dispose()
        interrupt("Go on?")

    bench.ainvoke(chain(gate), {})
    bench.ainvoke(chain(gate), Command(resume=True))
    assert len(database.rows("SELECT id FROM payouts")) == 4
    result = bench.audit()
    assert sorted(duplicates(result)) == PAID_TWICE
    assert len(result.report.effects) == 2


def test_django(database_for, bench):
    import django
    from django.conf import settings
    from django.db import connections, models, transaction

    database = database_for("sqlite3")
    engine = {"ENGINE": "django.db.backends.sqlite3", "NAME": database.address}
    settings.configure(DATABASES={"default": engine})
    django.setup()

    class Wallet(models.Model):
        balance = models.DecimalField(max_digits=9, decimal_places=2)

        class Meta:
            app_label, db_table = "shop", "accounts"

    @transaction.atomic
    def debit():
        Wallet.objects.filter(id=1).update(balance=models.F("balance") - Decimal("12.25"))

    run_twice(bench, debit)
    run_twice(bench, lambda: Wallet.objects.update_or_create(id=2, defaults={"balance": 5}), "set")
    connections.close_all()
    assert database.rows("SELECT balance FROM accounts ORDER BY id") == [75.5, 5]
    assert duplicates(bench.audit()) == [("confirmed", Decimal("12.25"))]
    assert duplicates(bench.audit("set")) == []


def test_checkpointers_stores_and_the_ledger_are_no_effects(bench, postgres, tmp_path):
    class OwnSaver(InMemorySaver):
        def put(self, *args):
            with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
                connection.executescript("CREATE TABLE saved (a); INSERT INTO saved VALUES (1)")
            return super().put(*args)

    def inner(state):
        return {"lap": 1}

    def outer(state):
        chain(inner).compile().invoke({})
        with PostgresSaver.from_conn_string(postgres.owner) as saver:
            saver.setup()
            saver.put_writes({"configurable": ids}, [("lap", 1)], "task")
        OwnSaver().put({"configurable": ids}, {"id": "1", "channel_values": {}}, {}, {})
        with SqliteStore.from_conn_string(":memory:") as store:
            store.put(("people",), "ada", {"seen": 1})
        twice.Ledger(tmp_path / "ledger.sqlite").once("key", lambda: 1)

    async def async_outer(state):
        await chain(inner).compile().ainvoke({})

    ids = config(at="1")["configurable"] | {"checkpoint_ns": ""}
    bench.invoke(chain(outer), {})
    bench.ainvoke(chain(async_outer), {}, "async")
    assert Journal(bench.folder / "journal").records("request") == []


def test_a_ledger_in_the_apps_own_file_guards_its_insert(database_for, bench):
    database = database_for("sqlite3")
    ledger = twice.Ledger(database.address)

    def refund():
        with database.connect() as connection:
            connection.execute(REFUND, "A-1")
            connection.commit()

    run_twice(bench, lambda: ledger.once("refund:A-1", refund))
    assert database.rows() == ["A-1"]
    assert bench.audit().verdict == "clean"


def test_a_declared_request_is_the_effect_and_not_its_row(database_for, bench):
    database = database_for("sqlite3")

    def refund():
        with twice.effect("refund", "order-1"), database.connect(autocommit=True) as connection:
            bench.send("order-1")
            connection.execute("INSERT OR REPLACE INTO orders (order_id) VALUES ('A-1')")

    run_twice(bench, refund)
    assert bench.audit().delivered["order-1"] == (2, 2)


@pytest.mark.parametrize("driver", ["sqlite3", "psycopg", "psycopg2", "asyncpg"])
def test_the_drill_strikes_the_commit(driver, database_for, tmp_path):
    database = database_for(driver)

    def refund(state):
        with database.connect() as connection:
            connection.execute(REFUND, "A-1")
            connection.commit()

    result = twice_audit.drill(chain(refund, retry_policy=RETRY).compile, {}, case=tmp_path)
    (reached,) = table(result)
    assert reached == ([1, 1, 2] if database.is_sqlite else [1, 1, 2, 2])
    late = result.effects[0].reached.get("landed-late", 0)
    assert late == (0 if database.is_sqlite else 2)
    # Two trials have no fault.
    assert (result.verdict, len(database.rows())) == ("failed", 1 + sum(reached) + late)
