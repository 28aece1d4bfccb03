"""The index's tables. Columns are for searching and sorting; `body` is the record in msgpack."""

import sqlite3

_SHELF = "origin TEXT, part INTEGER, key TEXT, digest INTEGER, body BLOB"
RECORDS = """row INTEGER PRIMARY KEY, id TEXT, kind TEXT, log INTEGER, status TEXT, has_id INTEGER,
    entry TEXT, subject TEXT, key TEXT, other_names TEXT, time INTEGER, money TEXT, body BLOB"""

TABLES = {
    "facts": "name TEXT PRIMARY KEY, body BLOB",
    # What has been read. A part's body says how its file's reading stood after it.
    "span_files": "origin TEXT PRIMARY KEY, stamp TEXT",
    "span_parts": "origin TEXT, part INTEGER, digest TEXT, body BLOB, PRIMARY KEY (origin, part)",
    "staged": _SHELF,
    "traces": _SHELF,
    "homes": """thread TEXT, store INTEGER, fingerprint TEXT, read INTEGER, rejected INTEGER,
        first INTEGER, last INTEGER, PRIMARY KEY (thread, store)""",
    "records": RECORDS,
    # What each thread shows by itself.
    "threads": """thread TEXT PRIMARY KEY, verdict INTEGER, state TEXT, first INTEGER,
        last INTEGER, version TEXT, checkpoints INTEGER, invocations INTEGER, reruns INTEGER,
        effects INTEGER, gaps INTEGER""",
    "runs": "thread TEXT PRIMARY KEY, body BLOB",
    "span_counts": "thread TEXT PRIMARY KEY, spans INTEGER",
    "requests": """effect TEXT, start INTEGER, id TEXT, thread TEXT, key TEXT, provider_id TEXT,
        subject TEXT, kind TEXT, has_money INTEGER, is_bare INTEGER, outcome TEXT,
        failing_since INTEGER, body BLOB""",
    # These three hold each thread's `Presence`.
    "presence": """thread TEXT PRIMARY KEY, first INTEGER, last INTEGER, is_blind INTEGER,
        failing_since INTEGER""",
    "blind_times": "time INTEGER, thread TEXT",
    "subjects": "subject TEXT, thread TEXT",
    # One row for each re-run.
    "reruns": "thread TEXT, node TEXT, cause TEXT",
    # A record's effect. The last three are what a sure match shows of its log, else NULL.
    "placements": """row INTEGER PRIMARY KEY, log INTEGER, effect TEXT, basis TEXT, lesson BLOB,
        offset INTEGER, reached INTEGER""",
    # `lapse` is when a key of it expires, and `awaited` whether a longer log could change it.
    "effects": """id TEXT PRIMARY KEY, start INTEGER, rank INTEGER, weight REAL,
        key_repeated INTEGER, lapse INTEGER, awaited INTEGER, body BLOB""",
    "excess": "effect TEXT, currency TEXT, confirmed TEXT, possible TEXT",
    "effect_threads": "thread TEXT, effect TEXT, PRIMARY KEY (thread, effect)",
    # Effects that a row in doubt may have been about. That they have no record proves nothing.
    "doubted": "effect TEXT PRIMARY KEY",
    # `owner` is the thread or effect whose audit made it, as `level` says; or else the case.
    "findings": """id TEXT PRIMARY KEY, level TEXT, owner TEXT, rule TEXT, severity INTEGER,
        rank INTEGER, node TEXT, cause TEXT, time INTEGER, effect TEXT, weight REAL, body BLOB""",
    "finding_threads": """thread TEXT, finding TEXT, rule TEXT, node TEXT, severity INTEGER,
        PRIMARY KEY (thread, finding)""",
    # What a search looks through: a thread's id, or the ids, keys and subject of an effect.
    "words": "thread TEXT, effect TEXT, folded TEXT",
}
_NARROW = {"homes", "span_counts", "presence", "effect_threads", "finding_threads", "doubted"}

_READING_INDEXES = (
    "staged_by_origin ON staged (origin, part)",
    "staged_by_thread ON staged (key)",
    "traces_by_origin ON traces (origin, part)",
    "traces_by_id ON traces (key)",
    "placements_by_effect ON placements (effect) WHERE effect IS NOT NULL",
)
# Made once their tables are full, which is quicker than keeping them up row by row.
REQUEST_INDEXES = (
    "requests_by_thread ON requests (thread)",
    "requests_by_effect ON requests (effect, start, id)",
    "requests_by_key ON requests (key, start, id, effect) WHERE key IS NOT NULL",
    "requests_by_provider_id ON requests (provider_id, start, id) WHERE provider_id IS NOT NULL",
    "requests_by_subject ON requests (subject, start, id) WHERE subject IS NOT NULL",
    "requests_by_kind ON requests (kind, has_money)",
    "blind_times_in_order ON blind_times (time)",
    "threads_by_subject ON subjects (subject, thread)",
)
PAGE_INDEXES = (
    "threads_worst_first ON threads (verdict, thread)",
    "findings_worst_first ON findings (rank, weight DESC, time, id)",
    "findings_by_root_cause ON findings (rule, node, cause, rank, weight DESC, time, id, severity)",
    "effects_oldest_first ON effects (start, id)",
    "effects_worst_first ON effects (rank, weight DESC, start, id, key_repeated)",
    "effects_by_lapse ON effects (lapse) WHERE lapse IS NOT NULL",
    "effects_awaited ON effects (id) WHERE awaited",
    "threads_by_first ON threads (first, thread)",
    "threads_by_last ON threads (last, thread)",
    "threads_by_reruns ON threads (reruns DESC, thread)",
    "findings_by_owner ON findings (level, owner)",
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
        db.execute(f"CREATE TABLE {table} ({columns}) {'WITHOUT ROWID' * (table in _NARROW)}")
    add_indexes(db, _READING_INDEXES)


def add_indexes(db: sqlite3.Connection, indexes: tuple[str, ...]) -> None:
    for index in indexes:
        db.execute(f"CREATE INDEX IF NOT EXISTS {index}")
