"""What the journal says was written is what the table holds."""

import gc
import random
from contextlib import suppress

import pytest

from tests.bench import die, in_child
from tests.instrumentation.capture.sql.databases import REFUND, written
from tests.instrumentation.capture.wire import in_node
from twice._capture.sql import transactions
from twice.formats import attributes as names

ORDER = "INSERT INTO orders (order_id) VALUES (?)"


def test_random_transactions_leave_the_journal_and_the_table_alike(database, journal):
    chance = random.Random(14)
    orders = (f"A-{number}" for number in range(10_000))

    def act(connection, autocommit):
        save = f"s{chance.randrange(2)}"
        actions = [
            *[lambda: connection.execute(ORDER, next(orders))] * 6,
            lambda: connection.execute(f"{ORDER} RETURNING order_id", next(orders)),
            lambda: connection.execute(f"{ORDER} ON CONFLICT DO NOTHING", "A-1"),
            lambda: connection.execute(f"{ORDER} ON CONFLICT DO NOTHING RETURNING 1", "A-2"),
            lambda: connection.execute(ORDER, "A-0"),
            lambda: connection.executemany(ORDER, [(next(orders),) for _ in range(2)]),
            lambda: connection.executemany(ORDER, iter([(next(orders),), ("A-0",), ("Z-9",)])),
            lambda: connection.execute("DELETE FROM orders WHERE order_id = ?", "none"),
            lambda: connection.execute("SELECT * FROM orders"),
            *[lambda: connection.execute(f"SAVEPOINT {save}")] * 2,
            lambda: connection.execute(f"ROLLBACK TO SAVEPOINT {save}"),
            lambda: connection.execute(f"RELEASE SAVEPOINT {save}"),
            *[lambda: connection.execute("BEGIN")] * autocommit,
            *[lambda: connection.execute("COMMIT") if autocommit else connection.commit()] * 4,
            lambda: connection.execute("ROLLBACK") if autocommit else connection.rollback(),
        ]
        with suppress(Exception):
            chance.choice(actions)()

    def node():
        with database.connect(autocommit=True) as connection:
            connection.execute(ORDER, "A-0")
        for autocommit in (False, True) * 3:
            with database.connect(autocommit) as connection:
                for _ in range(60):
                    act(connection, autocommit)
            if database.driver == "aiosqlite":
                # Its errors hold cursors, and SQLite stays locked until they are gone.
                gc.collect()

    next(orders)
    in_node(node)
    stored = sorted(database.rows("SELECT order_id FROM orders"))
    assert len(stored) > 30
    assert written(journal) == stored
    assert len(written(journal, "refused")) > 30
    assert written(journal, "unknown") == []
    assert transactions._transactions == {}


def test_a_write_is_its_nodes_wherever_it_is_committed(database, journal):
    with database.connect() as connection:
        connection.execute(REFUND, "A-0")
        in_node(lambda: connection.execute(REFUND, "A-1"))
        in_node(lambda: connection.execute(REFUND, "A-2"))
        assert written(journal) == []
        connection.commit()
        in_node(lambda: connection.execute(REFUND, "A-3"))
    assert database.rows() == ["A-0", "A-1", "A-2"]
    assert (written(journal), written(journal, "refused")) == (["A-1", "A-2"], ["A-3"])
    assert journal.column(names.PARENT) == journal.column(names.ID, type="execution")


def test_a_kill_before_the_commit_leaves_no_write(database, journal):
    def node():
        connection = database.connect()
        connection.execute(REFUND, "A-1")
        die()

    assert in_child(lambda: in_node(node)) == -9
    assert (journal.records("request"), database.rows()) == ([], [])


def test_a_commit_that_a_constraint_refuses_wrote_nothing(database, journal):
    deferred = "REFERENCES orders (order_id) DEFERRABLE INITIALLY DEFERRED"
    with database.connect() as connection:
        if database.is_sqlite:
            connection.execute("PRAGMA foreign_keys = ON")
        connection.execute(f"CREATE TABLE parcels (order_id TEXT {deferred})")
        connection.commit()
        in_node(lambda: connection.execute("INSERT INTO parcels (order_id) VALUES (?)", "A-1"))
        with pytest.raises(Exception, match=r"(?i)foreign key"):
            connection.commit()
    assert written(journal) == database.rows("SELECT * FROM parcels") == []
    assert set(written(journal, "refused")) == {"A-1"}


def test_only_the_apps_own_tables_count_and_reads_do_not_flood(database, journal):
    with database.connect(autocommit=True) as connection:
        connection.execute("CREATE TEMP TABLE scratch (a TEXT)")

        def node():
            connection.execute("CREATE TABLE IF NOT EXISTS alembic_version (a TEXT)")
            connection.execute("INSERT INTO alembic_version (a) VALUES ('1')")
            connection.execute("INSERT INTO scratch (a) VALUES (?)", "1")
            for _ in range(50):
                connection.execute("SELECT count(*) FROM refunds WHERE order_id = ?", "A-1")

        in_node(node)
    assert journal.column(names.VERB, names.PATH, names.ROLE) == [("SELECT", "/refunds", "read")]


def test_no_personal_value_reaches_the_journal(database, journal):
    with database.connect(autocommit=True) as connection:
        connection.execute("CREATE TABLE people (name TEXT, email TEXT, card TEXT, note TEXT)")

        def node():
            insert = "INSERT INTO people VALUES (?, 'ada@example.com', ?, 'Lives in Ockham')"
            connection.execute(insert, "Ada Lovelace", "4242424242424242")
            connection.execute(
                "UPDATE people SET name = 'Byron' WHERE email = ?", "ada@example.com"
            )
            with suppress(Exception):
                connection.execute("Lovelace 'ada@example.com")

        in_node(node)
    assert journal.column(names.OUTCOME) == ["applied", "applied", "refused"]
    for secret in ("Lovelace", "example.com", "42424242", "Ockham", "Byron"):
        assert secret.lower() not in journal.text.lower()


def test_a_large_batch_is_folded(database, journal, monkeypatch):
    monkeypatch.setattr(transactions, "MAX_WRITES", 3)
    with database.connect() as connection:
        in_node(lambda: connection.executemany(REFUND, ((f"A-{n}",) for n in range(50))))
        connection.commit()
    assert len(database.rows()) == 50
    assert written(journal) == ["?", "A-0", "A-1", "A-2"]
    assert all(journal.column(names.CONTENT))
