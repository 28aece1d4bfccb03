"""The index's tables. Columns are for searching and sorting; `body` is the record in msgpack."""

import sqlite3
from pathlib import Path

_CHUNKS = "origin TEXT, part INTEGER, key TEXT, records INTEGER, digest INTEGER, body BLOB"
_RECORDS = """row INTEGER PRIMARY KEY, id TEXT, kind TEXT, log INTEGER, status TEXT, has_id INTEGER,
    entry TEXT, subject TEXT, key TEXT, other_names TEXT, time INTEGER, money TEXT, digest INTEGER,
    body BLOB"""
_CHARGES = "row INTEGER PRIMARY KEY, id TEXT, entry TEXT, log INTEGER, time INTEGER, body BLOB"

TABLES = {
    "facts": "name TEXT PRIMARY KEY, body BLOB",
    # The digest of the inputs from which each unit's rows were made.
    "results": "stage TEXT, unit, digest INTEGER, PRIMARY KEY (stage, unit)",
    # Who has asked which units' rows were written, and what triggers have noted for each since.
    "watchers": "name TEXT PRIMARY KEY, context INTEGER",
    "written": "name TEXT, unit",
    # What has been read. A part's body says how its file's reading stood after it.
    "span_parts": """origin TEXT, part INTEGER, digest INTEGER, body BLOB,
        PRIMARY KEY (origin, part)""",
    "spans_by_thread": _CHUNKS,
    "spans_by_trace": _CHUNKS,
    "stored_threads": "thread TEXT, store INTEGER, digest INTEGER, PRIMARY KEY (thread, store)",
    # As each was when it was read.
    "thread_versions": "thread TEXT, store INTEGER, version BLOB, PRIMARY KEY (thread, store)",
    "charges": _CHARGES,
    "folded_charges": _CHARGES,
    "log_parts": "row INTEGER PRIMARY KEY, digest INTEGER, body BLOB",
    "records": _RECORDS,
    "folded_records": _RECORDS,
    # The other logs that showed a record. None of their other rows can be its twin.
    "sightings": "row INTEGER, log INTEGER, PRIMARY KEY (row, log)",
    # What each thread shows by itself.
    "threads": """thread TEXT PRIMARY KEY, verdict INTEGER, state TEXT, first INTEGER,
        last INTEGER, version TEXT, checkpoints INTEGER, invocations INTEGER, reruns INTEGER,
        effects INTEGER, gaps INTEGER""",
    # What follows from a thread's history is left out of the body: see `run_in`.
    "runs": "thread TEXT PRIMARY KEY, kept TEXT, body BLOB",
    "span_counts": "thread TEXT PRIMARY KEY, spans INTEGER",
    "limits": "thread TEXT PRIMARY KEY, what TEXT",
    "checkpoint_counts": """thread TEXT, store INTEGER, read INTEGER, rejected INTEGER,
        first INTEGER, last INTEGER, PRIMARY KEY (thread, store)""",
    # The threads whose name is not their id, since an older one has that.
    "namesakes": "thread TEXT PRIMARY KEY, id TEXT",
    "requests": """effect TEXT, start INTEGER, id TEXT, thread TEXT, key TEXT, provider_id TEXT,
        subject TEXT, kind TEXT, has_money INTEGER, is_bare INTEGER, outcome TEXT,
        failing_since INTEGER, digest INTEGER, body BLOB""",
    # One row for each way in which a thread's requests to a route were read.
    "destinations": """thread TEXT, route TEXT, reading INTEGER, is_read INTEGER,
        requests INTEGER, last INTEGER, body BLOB""",
    # These three hold each thread's `RecordingCoverage`.
    "recording_coverage": """thread TEXT PRIMARY KEY, first INTEGER, last INTEGER,
        is_unrecorded INTEGER, failing_since INTEGER""",
    "unrecorded": "time INTEGER, thread TEXT",
    "subjects": "subject TEXT, thread TEXT",
    "footprints": "name TEXT, thread TEXT, digest INTEGER, body BLOB",
    # One row for each re-run.
    "reruns": "thread TEXT, node TEXT, cause TEXT",
    "earlier_key_users": "effect TEXT, key TEXT, start INTEGER, digest INTEGER, body BLOB",
    # A record's effect. Only a `SureMatch` has the last four.
    "record_matches": """row INTEGER PRIMARY KEY, effect TEXT, basis TEXT, digest INTEGER,
        log INTEGER, sample BLOB, offset INTEGER, reached INTEGER""",
    "circumstances": "effect TEXT PRIMARY KEY, digest INTEGER, body BLOB",
    # `lapse` is when a key of it expires. If a longer log could change it, `awaits_log` is when its
    # requests ended.
    "effects": """id TEXT PRIMARY KEY, start INTEGER, rank INTEGER, weight REAL,
        key_repeated INTEGER, lapse INTEGER, awaits_log INTEGER, paid_at INTEGER, body BLOB""",
    "excess": "effect TEXT, currency TEXT, confirmed TEXT, possible TEXT",
    "effect_threads": "thread TEXT, effect TEXT, PRIMARY KEY (thread, effect)",
    # The groups that rules across threads put each effect in.
    "group_members": "name TEXT, is_enough INTEGER, effect TEXT, digest INTEGER",
    # `owner` is what made it, as `level` says: a thread, effect, group or input; or else the case.
    "findings": """id TEXT PRIMARY KEY, level TEXT, owner TEXT, rule TEXT, severity INTEGER,
        rank INTEGER, node TEXT, cause TEXT, time INTEGER, effect TEXT, weight REAL, folded TEXT,
        body BLOB""",
    "finding_threads": """thread TEXT, finding TEXT, rule TEXT, node TEXT, severity INTEGER,
        PRIMARY KEY (thread, finding)""",
    # What each finding says was overpaid or is owed, as `sort` tells.
    "amounts": "finding TEXT, sort TEXT, currency TEXT, confirmed TEXT, possible TEXT",
    # Refunds that only a charge's sum shows.
    "implied_records": "account TEXT, time INTEGER, money TEXT",
    "blind_spots": "account TEXT, reason TEXT, time INTEGER, money TEXT",
    "saved_calls": """thread TEXT, id TEXT, tool TEXT, start INTEGER, end INTEGER, shape TEXT,
        provider_id TEXT, digest INTEGER, body BLOB""",
    # The journal's effects that have an amount, and those that a policy applied to.
    "sent": """effect TEXT PRIMARY KEY, kind TEXT, subject TEXT, charge TEXT, money TEXT,
        least INTEGER, is_unpaid INTEGER, thread TEXT""",
    "clearances": "thread TEXT, effect TEXT, is_approved INTEGER",
    # The groups of `linking`. Wherever a table has an `account` or a `unit`, that is a leader.
    "members": "member TEXT, leader TEXT, digest INTEGER, note BLOB, body BLOB",
    "mentions": "name TEXT, role INTEGER, member TEXT, PRIMARY KEY (name, role, member)",
    "questions": """unit TEXT, stage TEXT, question BLOB, is_answered INTEGER,
        PRIMARY KEY (unit, question, stage)""",
    "answers": "unit TEXT, question BLOB, digest INTEGER, body BLOB, PRIMARY KEY (unit, question)",
    "amount_entries": "account TEXT, digits TEXT, is_open INTEGER, digest INTEGER, body BLOB",
    "ties": "digits TEXT, digest INTEGER PRIMARY KEY, body BLOB",
    "outcomes": "account TEXT, body BLOB",
    "placements": "row INTEGER PRIMARY KEY, effect TEXT, account TEXT",
    "censuses": "account TEXT, body BLOB",
    "account_effects": "account TEXT, effect TEXT",
    # An entry with no account is of a request that the journal has.
    "register": "account TEXT, time INTEGER, thread TEXT, body BLOB",
    # What a search looks through: a thread's id, or the ids, keys and subject of an effect.
    "words": "thread TEXT, effect TEXT, folded TEXT",
}
_NARROW = {
    *("results", "thread_versions", "sightings", "span_counts", "checkpoint_counts"),
    *("stored_threads", "recording_coverage", "effect_threads", "finding_threads"),
    *("mentions", "questions"),
}

_FIRST_INDEXES = (
    "spans_by_origin ON spans_by_thread (origin, part, key, records)",
    "spans_in_thread ON spans_by_thread (key, digest)",
    "traces_by_origin ON spans_by_trace (origin, part)",
    "spans_in_trace ON spans_by_trace (key, digest)",
    "records_by_id ON records (id)",
    "charges_by_id ON charges (id, entry)",
    "members_by_name ON members (member, digest)",
    "members_by_leader ON members (leader, digest)",
    "mentions_by_member ON mentions (member)",
    "entries_by_digits ON amount_entries (digits, is_open, digest)",
    "matches_by_effect ON record_matches (effect, digest) WHERE effect IS NOT NULL",
    "key_users_by_effect ON earlier_key_users (effect)",
    "effects_by_lapse ON effects (lapse, id) WHERE lapse IS NOT NULL",
    "effects_awaiting ON effects (awaits_log, id) WHERE awaits_log",
)
# Made once their tables are full, which is quicker than keeping them up row by row.
GROUP_INDEXES = (
    "members_by_group ON group_members (name, is_enough, digest)",
    "footprints_by_name ON footprints (name, digest)",
    "footprints_by_thread ON footprints (thread)",
    "findings_by_effect ON findings (effect, rule) WHERE effect IS NOT NULL",
    "amounts_by_finding ON amounts (finding)",
)
REQUEST_INDEXES = (
    "requests_by_thread ON requests (thread)",
    "requests_by_effect ON requests (effect, digest)",
    "requests_by_key ON requests (key, start, id, effect, digest) WHERE key IS NOT NULL",
    "requests_by_id ON requests (provider_id, start, id, digest) WHERE provider_id IS NOT NULL",
    "requests_by_subject ON requests (subject, start, id, digest) WHERE subject IS NOT NULL",
    "requests_by_kind ON requests (kind, has_money)",
    "unrecorded_in_order ON unrecorded (time)",
    "saved_calls_by_thread ON saved_calls (thread)",
    "clearances_by_effect ON clearances (effect)",
    "threads_by_subject ON subjects (subject, thread)",
)
PAGE_INDEXES = (
    "threads_worst_first ON threads (verdict, thread)",
    "findings_worst_first ON findings (rank, weight DESC, time, id)",
    "findings_by_root_cause ON findings (rule, node, cause, rank, weight DESC, time, id, severity)",
    "effects_oldest_first ON effects (start, id)",
    "effects_worst_first ON effects (rank, weight DESC, start, id, key_repeated)",
    "threads_by_first ON threads (first, thread)",
    "threads_by_last ON threads (last, thread)",
    "threads_by_reruns ON threads (reruns DESC, thread)",
    "findings_by_owner ON findings (level, owner)",
    "findings_by_time ON findings (time, id, severity, rule, node, cause)",
    "findings_by_severity ON findings (severity, rank, weight DESC, time, id)",
    "finding_threads_by_rule ON finding_threads (rule, thread, node)",
    "finding_threads_by_node ON finding_threads (node, thread) WHERE node IS NOT NULL",
    "excess_by_effect ON excess (effect, currency)",
    "reruns_by_cause ON reruns (cause, thread, node)",
    "destinations_by_thread ON destinations (thread)",
    "destinations_by_route ON destinations (route, reading, thread, is_read, requests, last)",
    "words_by_thread ON words (thread)",
    "words_by_effect ON words (effect) WHERE effect IS NOT NULL",
)


def start_afresh(db: sqlite3.Connection) -> None:
    _drop_all(db)
    for table, columns in TABLES.items():
        db.execute(f"CREATE TABLE {table} ({columns}) {'WITHOUT ROWID' * (table in _NARROW)}")
    add_indexes(db, _FIRST_INDEXES)


def add_indexes(db: sqlite3.Connection, indexes: tuple[str, ...]) -> None:
    for index in indexes:
        db.execute(f"CREATE INDEX IF NOT EXISTS {index}")


def copy_from(db: sqlite3.Connection, other: Path) -> None:
    """Another index's content in place of this one's, within the transaction."""
    _drop_all(db)
    db.execute("ATTACH ? AS other", (str(other),))
    made = "SELECT name, sql FROM other.sqlite_master WHERE sql NOT NULL AND type = ?"
    tables, indexes, triggers = (
        dict(db.execute(made, (type,))) for type in ("table", "index", "trigger")
    )
    for sql in (*tables.values(), *indexes.values()):
        db.execute(sql)
    for table in tables:
        db.execute(f"INSERT INTO main.{table} SELECT * FROM other.{table}")
    for sql in triggers.values():
        db.execute(sql)


def _drop_all(db: sqlite3.Connection) -> None:
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
    for (table,) in db.execute(tables).fetchall():
        db.execute(f'DROP TABLE "{table}"')
