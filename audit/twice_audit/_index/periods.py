"""One period of a finished index.

Temporary tables and views take the names of the index's own, so that every query of that one
connection is of the period. The whole stays within reach as `main.NAME`.
"""

import sqlite3

from msgspec.structs import replace

from twice_audit._index import summary
from twice_audit._index.rows import get_fact, of_rules, pack
from twice_audit.model.accounts import AuditTest
from twice_audit.model.periods import Period

_IS_GAP = of_rules("gap")
_FILLING = (
    "CREATE TEMP TABLE facts AS SELECT * FROM main.facts",
    "CREATE TEMP TABLE chosen (id TEXT PRIMARY KEY) WITHOUT ROWID",
    "CREATE TEMP TABLE owners AS SELECT finding, min(first) AS began "
    "FROM main.finding_threads JOIN main.threads USING (thread) GROUP BY finding",
    # A finding with no time goes with the start of its thread, and with no thread, in every period.
    f"""INSERT INTO chosen SELECT id FROM main.findings LEFT JOIN owners ON finding = id
    WHERE iif({_IS_GAP}, finding IS NULL,
        ifnull(ifnull(time, began) >= :since AND ifnull(time, began) < :before, 1))""",
    """CREATE TEMP TABLE threads AS SELECT * FROM main.threads
    WHERE ifnull(last >= :since AND first < :before, 1)
        OR thread IN (SELECT thread FROM main.finding_threads WHERE finding IN chosen)
        OR thread IN (SELECT thread FROM main.effect_threads WHERE effect IN
            (SELECT id FROM main.effects WHERE paid_at >= :since AND paid_at < :before))""",
    "CREATE UNIQUE INDEX temp.threads_by_name ON threads (thread)",
    # A gap could hide something at any time of its thread.
    f"""INSERT OR IGNORE INTO chosen SELECT finding FROM main.finding_threads
    WHERE {_IS_GAP} AND thread IN (SELECT thread FROM threads)""",
)
_OF_ITS_THREADS = "thread IN (SELECT thread FROM threads)"
_IN_TIME = "time >= {since} AND time < {before}"
# Each view's rows. Lists are read by row id, which a view has only if it says so.
_VIEWS = {
    "findings": "+id IN chosen",
    "finding_threads": "+finding IN chosen",
    "amounts": "+finding IN chosen",
    "effects": "paid_at >= {since} AND paid_at < {before}",
    "effect_threads": "EXISTS (SELECT 1 FROM effects WHERE id = effect)",
    "records": _IN_TIME,
    "implied_records": _IN_TIME,
    "blind_spots": _IN_TIME,
    "register": _IN_TIME,
    "reruns": _OF_ITS_THREADS,
    "span_counts": _OF_ITS_THREADS,
    "destinations": _OF_ITS_THREADS,
}
_READ_BY_ROW_ID = ("findings", "effects", "destinations")


def narrow(db: sqlite3.Connection, period: Period) -> None:
    """In place of any earlier period."""
    db.execute("PRAGMA query_only = OFF")
    made = "SELECT type, name FROM sqlite_temp_master WHERE type != 'index'"
    for type, name in db.execute(made).fetchall():
        db.execute(f"DROP {type} temp.{name}")
    if period:
        _choose(db, period)
        _sum_up(db)
    db.execute("PRAGMA query_only = ON")


def _choose(db: sqlite3.Connection, period: Period) -> None:
    bounds = {"since": period.since, "before": period.before}
    for statement in _FILLING:
        db.execute(statement, bounds)
    for name, condition in _VIEWS.items():
        columns = "rowid AS rowid, *" if name in _READ_BY_ROW_ID else "*"
        rows = f"SELECT {columns} FROM main.{name} WHERE {condition.format(**bounds)}"
        db.execute(f"CREATE TEMP VIEW {name} AS {rows}")


def _sum_up(db: sqlite3.Connection) -> None:
    summary.give_verdicts(db)
    found = dict(db.execute("SELECT rule, count(*) FROM findings GROUP BY rule"))
    tests = get_fact(db, "tests", list[AuditTest], [])
    facts = {
        "totals": summary.totals(db),
        "summary": summary.summarise(db),
        "tests": [replace(test, findings=found.get(test.rule, 0)) for test in tests],
    }
    db.executemany(
        "UPDATE facts SET body = ? WHERE name = ?",
        [(pack(value), name) for name, value in facts.items()],
    )
