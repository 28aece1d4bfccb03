"""An insert that may skip guards nothing if each thread's try made a row."""

import sqlite3
from contextlib import closing

import pytest

from tests.bench import chain
from twice_audit.model.wording import excess_words

IGNORE = "INSERT OR IGNORE INTO refunds (order_id, amount, currency) VALUES (?, 42.5, 'USD')"
IF_KNOWN = (
    "INSERT INTO refunds (order_id, amount, currency) SELECT ?, 42.5, 'USD' WHERE EXISTS (SELECT 1)"
)


@pytest.mark.parametrize(
    ("sql", "constraint", "second", "rows", "overpaid"),
    [
        (IGNORE, "", "A-17", 2, ["perhaps 42.50 USD"]),
        (IF_KNOWN, "", "A-17", 2, ["perhaps 42.50 USD"]),
        (IGNORE, "UNIQUE", "A-17", 1, []),
        (IGNORE, "", "A-18", 2, []),
    ],
)
def test_in_two_threads(bench, tmp_path, sql, constraint, second, rows, overpaid):
    with closing(sqlite3.connect(tmp_path / "app.db", check_same_thread=False)) as db:
        db.execute(f"CREATE TABLE refunds (order_id {constraint}, amount, currency)")

        def pay(state):
            db.execute(sql, (state["item"],))
            db.commit()

        for thread, order in (("t", "A-17"), ("u", second)):
            bench.invoke(chain(pay), {"item": order}, thread)
        assert db.execute("SELECT count(*) FROM refunds").fetchone() == (rows,)
    with bench.index() as index:
        totals = index.totals()
    assert list(excess_words(totals.excess)) == overpaid
    assert totals.verdicts["at-risk" if overpaid else "clean"] == 2
