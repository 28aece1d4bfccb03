"""What a refresh has to work out again, as temporary tables that each stage adds to.

A thread is stale when its spans or checkpoints have changed. That makes the effects of its
requests stale, the later effects that share a key with them, and the records that name them.
"""

import sqlite3

from twice_audit._index.rows import Level

_SETS = ("stale_threads", "stale_effects", "stale_verdicts", "stale_names")
_ON_CHANGE = {
    "requests": """
        INSERT OR IGNORE INTO stale_effects VALUES ({row}.effect);
        INSERT OR IGNORE INTO stale_names VALUES ({row}.key), ({row}.provider_id), ({row}.subject);
        INSERT INTO stale_keys VALUES ({row}.key, {row}.start);""",
    "subjects": "INSERT OR IGNORE INTO stale_names VALUES ({row}.subject);",
    "finding_threads": "INSERT OR IGNORE INTO stale_verdicts VALUES ({row}.thread);",
    "effect_threads": "INSERT OR IGNORE INTO stale_verdicts VALUES ({row}.thread);",
}
_OF_A_THREAD = [
    "threads",
    "runs",
    "span_counts",
    "requests",
    "presence",
    "blind_times",
    "subjects",
    "reruns",
]


def begin(db: sqlite3.Connection, *, is_new: bool) -> None:
    """In a new index everything is stale, and there is no need to watch for changes."""
    for table in _SETS:
        db.execute(f"CREATE TEMP TABLE {table} (id TEXT PRIMARY KEY) WITHOUT ROWID")
    db.execute("CREATE TEMP TABLE stale_records (id INTEGER PRIMARY KEY)")
    db.execute("CREATE TEMP TABLE stale_keys (key TEXT, start INTEGER)")
    for table, noting in () if is_new else _ON_CHANGE.items():
        for event, row in (("INSERT", "new"), ("DELETE", "old")):
            db.execute(
                f"CREATE TEMP TRIGGER {table}_{row} AFTER {event} ON main.{table} "
                f"BEGIN {noting.format(row=row)} END"
            )


def spread(db: sqlite3.Connection) -> None:
    """From the requests that came and went, to the effects and records that they bear on."""
    db.execute(
        """INSERT OR IGNORE INTO stale_effects SELECT effect
        FROM (SELECT key, min(start) AS since FROM stale_keys WHERE key NOT NULL GROUP BY key)
        CROSS JOIN requests USING (key) WHERE start >= since"""
    )
    db.execute(
        """INSERT OR IGNORE INTO stale_records SELECT row FROM records
        WHERE id IN stale_names OR key IN stale_names OR subject IN stale_names
        OR (other_names NOT NULL
            AND EXISTS (SELECT 1 FROM json_each(other_names) WHERE value IN stale_names))"""
    )


def all_effects(db: sqlite3.Connection) -> None:
    db.execute("INSERT OR IGNORE INTO stale_effects SELECT effect FROM requests ORDER BY effect")


def forget_threads(db: sqlite3.Connection) -> None:
    for table in _OF_A_THREAD:
        db.execute(f"DELETE FROM {table} WHERE thread IN stale_threads")
    db.execute("DELETE FROM words WHERE thread IN stale_threads AND +effect IS NULL")
    _forget_findings(db, "thread", "stale_threads", "thread IN stale_threads")


def forget_effects(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM effects WHERE id IN stale_effects")
    for table in ("excess", "effect_threads", "words"):
        db.execute(f"DELETE FROM {table} WHERE effect IN stale_effects")
    _forget_findings(db, "effect", "stale_effects")


def forget_case_findings(db: sqlite3.Connection) -> None:
    _forget_findings(db, "case", "('')")


def _forget_findings(db: sqlite3.Connection, level: Level, owners: str, near: str = "1") -> None:
    theirs = f"FROM findings WHERE level = '{level}' AND owner IN {owners}"
    if db.execute(f"SELECT 1 {theirs}").fetchone():
        db.execute(f"DELETE FROM finding_threads WHERE {near} AND finding IN (SELECT id {theirs})")
        db.execute(f"DELETE {theirs}")
