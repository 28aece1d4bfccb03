"""Results, cached by the content of their inputs.

A stage works on units, such as threads or effects. Each row of its inputs has a digest, and a
unit's result stands while their sum does. In a new index none stands: a first audit is a refresh.
Only the units that a written row belongs to are added up again.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from twice_audit._index.rows import DIGEST_BITS, among, count

# A unit's name, then its rows of each input that has `columns`.
Unit = tuple[Any, ...]

# The basis of a record whose effect is made with its account.
OF_AN_ACCOUNT = "account"

_EVENTS = {"INSERT": ["new"], "DELETE": ["old"], "UPDATE": ["old", "new"]}
_HALF = DIGEST_BITS // 2
# In two halves, as SQLite refuses a sum that overflows.
_SUM = f"(sum({{0}} >> {_HALF}) % {2**_HALF}) << {_HALF} | sum({{0}} % {2**_HALF}) % {2**_HALF}"


@dataclass(frozen=True)
class Input:
    table: str
    unit: str
    # What the stage is handed of each row. With none, the rows only stand for what it looks up.
    columns: str = ""
    digest: str = "digest"
    # Which units it calls for. Both may go by the unit's own rows only, since those are watched.
    where: str = "1"
    having: str = "1"
    # The columns that name a sum of the stage's `sums`, which is added to the row's digest.
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stage:
    name: str
    # As progress is shown.
    doing: str
    inputs: tuple[Input, ...]
    # Each table that it writes, and which rows there are those of the units in `outdated`. No two
    # units, of this stage or another, may write the same row.
    outputs: Mapping[str, str]
    # Rows that its inputs refer to by name.
    sums: tuple[Input, ...] = ()
    # Fewer units are done before another process has started.
    many: int = 5000
    # Units that go by others' rows too.
    unwatched: tuple[str, ...] = ()


def _findings(level: str) -> dict[str, str]:
    theirs = f"level = '{level}' AND owner IN outdated"
    return {
        "finding_threads": f"finding IN (SELECT id FROM findings WHERE {theirs})",
        "amounts": f"finding IN (SELECT id FROM findings WHERE {theirs})",
        "findings": theirs,
    }


_IS_STORED = "key IN (SELECT thread FROM stored_threads)"
_OF_THREADS = """thread IN (
    SELECT unit FROM outdated UNION ALL SELECT thread FROM namesakes WHERE id IN outdated)"""

TRACES = Stage(
    "traces",
    "Reading other tracers' spans",
    (Input("spans_by_trace", "key", "origin, spans_by_trace.rowid, body"),),
    {"spans_by_thread": "origin IN (SELECT 'trace ' || unit FROM outdated)"},
)
THREADS = Stage(
    "threads",
    "Auditing threads",
    (
        Input(
            "spans_by_thread",
            "key",
            "origin, spans_by_thread.rowid, body",
            where=f"""NOT :only_stored OR {_IS_STORED}
                OR key = '' AND EXISTS (SELECT 1 FROM spans_by_thread WHERE {_IS_STORED})""",
        ),
        Input("stored_threads", "thread", "store"),
    ),
    {
        **dict.fromkeys(
            ("threads", "runs", "requests", "recording_coverage", "unrecorded", "subjects"),
            _OF_THREADS,
        ),
        **dict.fromkeys(
            ("span_counts", "checkpoint_counts", "reruns", "destinations"), _OF_THREADS
        ),
        **dict.fromkeys(("saved_calls", "clearances", "limits", "footprints"), _OF_THREADS),
        "register": f"{_OF_THREADS} AND account IS NULL",
        "words": f"{_OF_THREADS} AND +effect IS NULL",
        **_findings("thread"),
        "thread_versions": "thread IN outdated",
        "namesakes": "id IN outdated",
    },
    many=1000,
    unwatched=("",),
)
KEYS = Stage(
    "keys",
    "Comparing keys",
    (Input("requests", "key", "body", where="key NOT NULL", having="min(effect) < max(effect)"),),
    {"earlier_key_users": "key IN outdated"},
)
# A record is set against the requests that have one of its names as an id, a key or a subject.
RECORDS = Stage(
    "records",
    "Matching records",
    (
        Input(
            "records",
            "row",
            "log, body",
            where="status != 'reversal'",
            names=("id", "key", "subject"),
        ),
        Input(
            "records, json_each(other_names)",
            "row",
            digest="0",
            where="other_names NOT NULL AND status != 'reversal'",
            names=("value",),
        ),
    ),
    {"record_matches": "row IN outdated"},
    tuple(
        Input("requests", name, where=f"{name} NOT NULL")
        for name in ("provider_id", "key", "subject")
    ),
)
EFFECTS = Stage(
    "effects",
    "Counting effects",
    (
        Input("requests", "effect", "body, failing_since"),
        Input(
            "record_matches",
            "effect",
            "row, basis, (SELECT body FROM records WHERE row = record_matches.row)",
            where=f"effect NOT NULL AND basis != '{OF_AN_ACCOUNT}'",
        ),
        Input("earlier_key_users", "effect", "start, key, body"),
        Input("circumstances", "effect", "body"),
    ),
    {
        "effects": "id IN outdated",
        **dict.fromkeys(
            ("excess", "effect_threads", "words", "group_members", "sent"), "effect IN outdated"
        ),
        **_findings("effect"),
    },
)
GROUPS = Stage(
    "groups",
    "Comparing effects",
    (
        Input(
            "group_members",
            "name",
            "(SELECT body FROM effects WHERE id = effect)",
            having="count(*) > 1 OR max(is_enough)",
        ),
    ),
    _findings("group"),
)
INPUTS = Stage(
    "inputs",
    "Comparing effects",
    (Input("footprints", "name", "body", having="count(*) > 1"),),
    _findings("input"),
)
_OF_A_GROUP = Input("members", "leader", "member, body"), Input("answers", "unit", "question, body")
SURVEYS = Stage(
    "surveys",
    "Matching payments",
    tuple(replace(each, where=":is_wanted") for each in _OF_A_GROUP),
    {
        **dict.fromkeys(("amount_entries", "outcomes", "placements"), "account IN outdated"),
        "questions": "unit IN outdated AND stage = 'surveys'",
    },
    many=2000,
)
AMOUNTS = Stage(
    "amounts",
    "Comparing amounts",
    (Input("amount_entries", "digits", "body", having="max(is_open)"),),
    {"ties": "digits IN outdated"},
)
_OF_ACCOUNTS = "IN (SELECT effect FROM account_effects WHERE account IN outdated)"
ACCOUNTS = Stage(
    "accounts",
    "Testing payments",
    _OF_A_GROUP,
    {
        "effects": f"id {_OF_ACCOUNTS}",
        **dict.fromkeys(("excess", "effect_threads", "words"), f"effect {_OF_ACCOUNTS}"),
        **dict.fromkeys(
            ("account_effects", "register", "censuses", "blind_spots", "implied_records"),
            "account IN outdated",
        ),
        "questions": "unit IN outdated AND stage = 'accounts'",
        **_findings("account"),
    },
    many=2000,
)


class Cache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        for table in ("sums", "present", "due"):
            db.execute(f"CREATE TEMP TABLE {table} (unit PRIMARY KEY, digest) WITHOUT ROWID")
        for table in ("outdated", "units", "names"):
            db.execute(f"CREATE TEMP TABLE {table} (unit PRIMARY KEY) WITHOUT ROWID")
        # Whether some stage's results have changed.
        self.has_changed = False
        self._last_done: object = -1

    @contextmanager
    def due(
        self, stage: Stage, context: int = 0, **values: object
    ) -> Iterator[tuple[int, Iterator[Unit]]]:
        """Drops the results that do not stand, and gives the units that lack one, and how many.

        Store the result of each within. `context` is a digest of whatever else they all depend on,
        and `values` are for the names in the stage's inputs.
        """
        db, known = self._db, f"FROM results WHERE stage = '{stage.name}'"
        for table in ("sums", "present", "due", "outdated"):
            db.execute(f"DELETE FROM {table}")
        with (
            self.watching(stage.name, stage.inputs, context) as units,
            self.watching(f"{stage.name}_sums", stage.sums, context, "names") as names,
        ):
            if units:
                self._follow_names(stage)
            self._add_up("sums", stage.sums, names, values)
            self._add_up("present", stage.inputs, units, values)
            db.execute(
                f"INSERT INTO due SELECT unit, digest + ?1 FROM present "
                f"WHERE digest + ?1 IS NOT (SELECT digest {known} AND unit = present.unit)",
                (context,),
            )
            db.execute(
                f"INSERT INTO outdated SELECT unit {known} AND {among('unit', units)} "
                "AND (unit NOT IN (SELECT unit FROM present) OR +unit IN (SELECT unit FROM due))"
            )
            if outdated := count(db, "outdated"):
                for table, theirs in stage.outputs.items():
                    db.execute(f"DELETE FROM {table} WHERE {theirs}")
                db.execute(f"DELETE {known} AND unit IN outdated")
            total, self._last_done = count(db, "due"), -1
            self.has_changed |= bool(outdated or total)
            yield total, self._units(stage)
            self.done(stage)

    def done(self, stage: Stage, last: object = b"") -> None:
        """The results are stored up to this unit. By default all are: a blob sorts last."""
        query = "INSERT INTO results SELECT ?, * FROM due WHERE unit > ? AND unit <= ?"
        self._db.execute(query, (stage.name, self._last_done, last))
        self._last_done = last

    def void(self, stage: Stage, units: Iterable[tuple[object]]) -> None:
        """Something that these units consulted has changed, which is in no row of the index."""
        rows = [(stage.name, *unit) for unit in units]
        self._db.executemany("UPDATE results SET digest = NULL WHERE stage = ? AND unit = ?", rows)
        self._db.executemany("INSERT INTO written VALUES (?, ?)", rows)

    @contextmanager
    def watching(
        self, name: str, inputs: Iterable[Input], context: int = 0, table: str = "units"
    ) -> Iterator[str | None]:
        """Gives a table of the units whose rows were written since the last time that this ended.

        None stands for all of them: the first time, and in another context.
        """
        db = self._db
        last = db.execute("SELECT context FROM watchers WHERE name = ?", (name,)).fetchone()
        db.execute(f"DELETE FROM {table}")
        db.execute(f"INSERT OR IGNORE INTO {table} SELECT unit FROM written WHERE name = ?", [name])
        if last != (context,):
            # So that it is all of them again after a kill.
            db.execute("UPDATE watchers SET context = NULL WHERE name = ?", (name,))
        yield table if last == (context,) else None
        db.execute("DELETE FROM written WHERE name = ?", (name,))
        db.execute("REPLACE INTO watchers VALUES (?, ?)", (name, context))
        for watched, unit in () if last else {(e.table.split(",")[0], e.unit) for e in inputs}:
            for event, rows in _EVENTS.items():
                noted = ", ".join(f"('{name}', {row}.{unit})" for row in rows)
                db.execute(
                    f'CREATE TRIGGER "{name} {event} {watched} {unit}" AFTER {event} ON {watched} '
                    f"BEGIN INSERT INTO written VALUES {noted}; END"
                )

    def _follow_names(self, stage: Stage) -> None:
        """Adds the units that refer to one of `names`, then the names that `units` refer to."""
        db, referring = self._db, [each for each in stage.inputs if each.names]
        db.executemany("INSERT OR IGNORE INTO units VALUES (?)", zip(stage.unwatched, strict=True))
        for each in referring:
            is_named = " OR ".join(f"+{name} IN names" for name in each.names)
            found = f"SELECT {each.unit} FROM {each.table} WHERE {each.where} AND ({is_named})"
            db.execute(f"INSERT OR IGNORE INTO units {found}")
        for each in referring:
            for name in each.names:
                found = f"SELECT {name} FROM {each.table} WHERE {each.unit} IN units"
                db.execute(f"INSERT OR IGNORE INTO names {found}")

    def _add_up(
        self, table: str, inputs: tuple[Input, ...], units: str | None, values: dict[str, object]
    ) -> None:
        for each in inputs:
            named = (f"ifnull((SELECT digest FROM sums WHERE unit = {n}), 0)" for n in each.names)
            digest = _SUM.format(f"({' + '.join((each.digest, *named))})")
            self._db.execute(
                f"INSERT INTO {table} SELECT {each.unit}, {digest} FROM {each.table} "
                f"WHERE ({each.where}) AND {among(each.unit, units)} "
                f"GROUP BY 1 HAVING {each.having} "
                f"ON CONFLICT DO UPDATE SET digest = (digest + excluded.digest) % {2**DIGEST_BITS}",
                values,
            )

    def _units(self, stage: Stage) -> Iterator[Unit]:
        queries = (
            f"SELECT due.unit, {each.table}.{each.unit} NOT NULL, {each.columns} FROM due "
            f"LEFT JOIN {each.table} ON {each.table}.{each.unit} = +due.unit ORDER BY due.unit"
            for each in stage.inputs
            if each.columns
        )
        inputs = [groupby(self._db.execute(query), itemgetter(0)) for query in queries]
        for found in zip(*inputs, strict=True):
            yield found[0][0], *[[row[2:] for row in rows if row[1]] for _, rows in found]
