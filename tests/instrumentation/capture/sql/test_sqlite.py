import gc
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import twice
from tests.bench import die, in_child
from tests.instrumentation.capture.sql.databases import REFUND, written
from tests.instrumentation.capture.wire import Journal, in_node
from twice._capture.sql import transactions
from twice.formats import attributes as names


@pytest.fixture
def books(database_for):
    return database_for("sqlite3")


@pytest.fixture
def connection(books):
    with closing(sqlite3.connect(books.address, timeout=0, check_same_thread=False)) as opened:
        yield opened


def test_older_connections_and_own_classes_are_seen_and_keep_their_types(
    books, connection, tmp_path
):
    class Own(sqlite3.Connection):
        pass

    class OwnCursor(sqlite3.Cursor):
        def execute(self, sql, values):
            return super().execute(sql, values)

    def node():
        with connection:
            cursor = connection.execute(REFUND, ["A-1"])
        assert (type(connection), type(cursor)) == (sqlite3.Connection, sqlite3.Cursor)
        assert (cursor.rowcount, cursor.lastrowid) == (1, 1)
        with closing(sqlite3.connect(books.address, factory=Own)) as own, own:
            own.cursor(OwnCursor).execute("INSERT INTO refunds VALUES (:a, 1, 'USD')", {"a": "A-2"})

    original = sqlite3.Cursor.execute
    twice.instrument(tmp_path / "journal")
    in_node(node)
    twice.uninstrument()
    assert sqlite3.Cursor.execute is original
    assert written(Journal(tmp_path / "journal")) == books.rows() == ["A-1", "A-2"]


def test_each_way_to_commit_or_not(books, connection, journal):
    def node():
        with pytest.raises(KeyError), connection:
            connection.execute(REFUND, ["B-1"]).connection.execute(REFUND, ({}["missing"],))
        connection.execute(REFUND, ["A-1"])
        connection.executescript(
            "INSERT INTO refunds VALUES ('A-2', 1, ';');"
            "BEGIN; INSERT INTO refunds VALUES ('B-2', 1, ''); ROLLBACK;"
            "CREATE TRIGGER t AFTER DELETE ON orders "
            "BEGIN DELETE FROM refunds; DELETE FROM refunds; END"
        )
        connection.execute(REFUND, ["A-3"])
        connection.isolation_level = None
        connection.execute(f"WITH unused AS (SELECT 1) {REFUND}", ["A-4"])

    in_node(node)
    assert written(journal) == books.rows() == ["A-1", "A-2", "A-3", "A-4"]
    assert written(journal, "refused") == ["B-1", "B-2"]


def test_a_locked_commit_can_be_tried_again(books, connection, journal):
    in_node(lambda: connection.execute(REFUND, ["A-1"]) and None)
    with closing(sqlite3.connect(books.address)) as reader:
        reader.executescript("BEGIN; SELECT * FROM refunds")
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            connection.commit()
    connection.commit()
    assert journal.column(names.OUTCOME) == ["refused", "applied"]


def test_a_kill_during_the_commit_leaves_the_outcome_open(books, journal):
    def node():
        opened = sqlite3.connect(books.address)
        opened.execute(REFUND, ["A-1"])
        opened.set_trace_callback(lambda sql: die())
        opened.commit()

    assert in_child(lambda: in_node(node)) == -9
    assert [record.get(names.OUTCOME) for record in journal.records("request")] == [None]


def test_a_dropped_connection_frees_its_lock(books, connection, journal):
    def node():
        dropped = sqlite3.connect(books.address)
        dropped.execute("INSERT INTO orders (order_id) VALUES ('B-1')")
        with pytest.raises(sqlite3.IntegrityError):
            dropped.execute("INSERT INTO orders (order_id) VALUES ('B-1')")

    in_node(node)
    gc.collect()
    in_node(lambda: connection.execute(REFUND, ["A-1"]).connection.commit())
    assert written(journal) == books.rows() == ["A-1"]
    transactions._transactions.clear()


def test_errors_and_laziness_are_the_drivers_own(books, connection, journal):
    def rows():
        for number in range(3):
            assert connection.total_changes == number
            yield (f"A-{number}",)
        raise LookupError

    def node():
        with pytest.raises(LookupError):
            connection.executemany(REFUND, rows())
        with pytest.raises(TypeError, match="not iterable"):
            connection.executemany(REFUND, 7)
        with pytest.raises(sqlite3.ProgrammingError, match="bindings"):
            connection.execute(REFUND)
        with closing(sqlite3.connect(books.address)) as tied, ThreadPoolExecutor() as pool:
            assert "same thread" in str(pool.submit(tied.execute, REFUND, ["B-1"]).exception())
        connection.commit()
        connection.close()
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            connection.execute(REFUND, ["B-2"])

    in_node(node)
    assert written(journal) == books.rows() == ["A-0", "A-1", "A-2"]


def test_threads_that_share_a_connection(books, connection, journal):
    connection.execute("PRAGMA synchronous = OFF")
    ready = threading.Barrier(4)

    def work(worker):
        ready.wait()
        for number in range(20):
            connection.execute(REFUND, [f"A-{worker}{number:02}"])
            (connection.commit if number % 3 else connection.rollback)()

    def node():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))

    in_node(node)
    assert written(journal) == books.rows()


def test_a_failure_of_twices_does_not_reach_the_app(
    books, connection, journal, monkeypatch, expects_twice_errors
):
    monkeypatch.setattr(transactions, "read", None)
    in_node(lambda: connection.execute(REFUND, ["A-1"]).connection.commit())
    assert books.rows() == ["A-1"]
    assert list(journal.folder.glob("*.lost"))
