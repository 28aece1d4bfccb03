"""The index's tables. Columns are for searching and sorting; `body` is the record in msgpack."""

import sqlite3

TABLES = {
    "facts": "name TEXT PRIMARY KEY, body BLOB",
    "threads": """thread TEXT PRIMARY KEY, verdict INTEGER, state TEXT, first INTEGER,
        last INTEGER, version TEXT, checkpoints INTEGER, invocations INTEGER, reruns INTEGER,
        effects INTEGER, gaps INTEGER""",
    "runs": "thread TEXT PRIMARY KEY, body BLOB",
    "requests": """effect TEXT, start INTEGER, id TEXT, thread TEXT, key TEXT, provider_id TEXT,
        subject TEXT, kind TEXT, money TEXT, body BLOB""",
    "records": """id TEXT, kind TEXT, log INTEGER, status TEXT, has_id INTEGER, entry TEXT,
        subject TEXT, time INTEGER, money TEXT, effect TEXT, basis TEXT, body BLOB""",
    # These three hold each thread's `Presence`.
    "presence": """thread TEXT PRIMARY KEY, first INTEGER, last INTEGER, is_blind INTEGER,
        failing_since INTEGER""",
    "blind_times": "time INTEGER, thread TEXT",
    "subjects": "subject TEXT, thread TEXT",
    "effects": """id TEXT PRIMARY KEY, start INTEGER, rank INTEGER, weight REAL,
        key_repeated INTEGER, body BLOB""",
    "excess": "effect TEXT, currency TEXT, confirmed TEXT, possible TEXT",
    "effect_threads": "thread TEXT, effect TEXT, PRIMARY KEY (thread, effect)",
    "findings": """id TEXT PRIMARY KEY, rule TEXT, severity INTEGER, rank INTEGER, node TEXT,
        cause TEXT, time INTEGER, effect TEXT, weight REAL, body BLOB""",
    "finding_threads": """thread TEXT, finding TEXT, rule TEXT, node TEXT,
        PRIMARY KEY (thread, finding)""",
    # One row for each re-run.
    "reruns": "thread TEXT, node TEXT, cause TEXT",
    # What a search looks through: a thread's id, or the ids, keys and subject of an effect.
    "words": "thread TEXT, effect TEXT, folded TEXT",
}

# Made once their tables are full, which is quicker than keeping them up row by row.
REQUEST_INDEXES = (
    "requests_by_effect ON requests (effect, start, id)",
    "requests_by_key ON requests (key, start) WHERE key IS NOT NULL",
    "requests_by_provider_id ON requests (provider_id, start) WHERE provider_id IS NOT NULL",
    "requests_by_subject ON requests (subject, start) WHERE subject IS NOT NULL",
    "blind_times_in_order ON blind_times (time)",
    "threads_by_subject ON subjects (subject, thread)",
)
RECORD_INDEXES = ("records_by_effect ON records (effect, time) WHERE effect IS NOT NULL",)
PAGE_INDEXES = (
    "threads_worst_first ON threads (verdict, thread)",
    "findings_worst_first ON findings (rank, weight DESC, time, id)",
    "findings_by_root_cause ON findings (rule, node, cause, rank, weight DESC, time, id, severity)",
    "effects_oldest_first ON effects (start, id)",
    "effects_worst_first ON effects (rank, weight DESC, start, id, key_repeated)",
    "threads_by_first ON threads (first, thread)",
    "threads_by_last ON threads (last, thread)",
    "threads_by_reruns ON threads (reruns DESC, thread)",
    "findings_by_time ON findings (time, id, severity, rule, node, cause)",
    "findings_by_effect ON findings (effect, rule) WHERE effect IS NOT NULL",
    "findings_by_severity ON findings (severity, rank, weight DESC, time, id)",
    "finding_threads_by_rule ON finding_threads (rule, thread, node)",
    "finding_threads_by_node ON finding_threads (node, thread)",
    "excess_by_effect ON excess (effect, currency)",
    "reruns_by_cause ON reruns (cause, thread, node)",
    "words_by_thread ON words (thread)",
    "words_by_effect ON words (effect)",
)


def start_afresh(db: sqlite3.Connection) -> None:
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
    for (table,) in db.execute(tables).fetchall():
        db.execute(f'DROP TABLE "{table}"')
    for table, columns in TABLES.items():
        db.execute(f"CREATE TABLE {table} ({columns})")


def add_indexes(db: sqlite3.Connection, indexes: tuple[str, ...]) -> None:
    for index in indexes:
        db.execute(f"CREATE INDEX {index}")
