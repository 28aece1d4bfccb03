"""Results, cached by the content of their inputs.

A stage works on units, such as threads or effects. Each row of its inputs has a digest, and a
unit's result stands while their sum does. In a new index none stands: a first audit is a refresh.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from twice_audit._index.rows import DIGEST_BITS, count

# A unit's name, then its rows of each input that has `columns`.
Unit = tuple[Any, ...]

# The basis of a record whose effect is made with its account.
OF_AN_ACCOUNT = "account"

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
    # Which units it calls for.
    where: str = "1"


@dataclass(frozen=True)
class Stage:
    name: str
    # As progress is shown.
    doing: str
    inputs: tuple[Input, ...]
    # Each table that it writes, and which rows there are those of the units in `outdated`. No two
    # units, of this stage or another, may write the same row.
    outputs: Mapping[str, str]
    # Sums that its inputs may refer to, as the table `sums`.
    sums: tuple[Input, ...] = ()
    # Fewer units are done before another process has started.
    many: int = 5000


def _findings(level: str) -> dict[str, str]:
    theirs = f"level = '{level}' AND owner IN outdated"
    return {
        "finding_threads": f"finding IN (SELECT id FROM findings WHERE {theirs})",
        "amounts": f"finding IN (SELECT id FROM findings WHERE {theirs})",
        "findings": theirs,
    }


def _named(column: str) -> str:
    return f"ifnull((SELECT digest FROM sums WHERE unit = {column}), 0)"


_IS_STORED = "key IN (SELECT thread FROM thread_versions)"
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
        Input("thread_versions", "thread", "store"),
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
        "namesakes": "id IN outdated",
    },
    many=1000,
)
KEYS = Stage(
    "keys",
    "Comparing keys",
    (
        Input(
            "requests",
            "key",
            "body",
            where="""key IN (SELECT key FROM requests WHERE key NOT NULL
                GROUP BY key HAVING min(effect) < max(effect))""",
        ),
    ),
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
            digest=" + ".join(("digest", *map(_named, ("id", "key", "subject")))),
            where="status != 'reversal'",
        ),
        Input(
            "records, json_each(other_names)",
            "row",
            digest=_named("value"),
            where="other_names NOT NULL AND status != 'reversal'",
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
        # These two move all the time, so they count only for an effect that consulted them.
        Input("effects", "id", digest="lapse / 8 + (lapse < :now)", where="lapse NOT NULL"),
        Input("effects", "id", digest=":extent_of_logs", where="awaits_log"),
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
            where="""name IN (SELECT name FROM group_members
                GROUP BY name HAVING count(*) > 1 OR max(is_enough))""",
        ),
    ),
    _findings("group"),
)
INPUTS = Stage(
    "inputs",
    "Comparing effects",
    (
        Input(
            "footprints",
            "name",
            "body",
            where="name IN (SELECT name FROM footprints GROUP BY name HAVING count(*) > 1)",
        ),
    ),
    _findings("input"),
)
_OF_ACCOUNTS = "IN (SELECT effect FROM account_effects WHERE account IN outdated)"
ACCOUNTS = Stage(
    "accounts",
    "Testing payments",
    (Input("accounts", "name", "body"),),
    {
        "effects": f"id {_OF_ACCOUNTS}",
        **dict.fromkeys(("excess", "effect_threads", "words"), f"effect {_OF_ACCOUNTS}"),
        **dict.fromkeys(("account_effects", "register"), "account IN outdated"),
        **_findings("account"),
    },
    many=2000,
)


class Cache:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        for table in ("sums", "present", "due"):
            db.execute(f"CREATE TEMP TABLE {table} (unit PRIMARY KEY, digest) WITHOUT ROWID")
        db.execute("CREATE TEMP TABLE outdated (unit PRIMARY KEY) WITHOUT ROWID")
        # Whether some stage's results have changed.
        self.has_changed = False

    def due(self, stage: Stage, context: int = 0, **values: object) -> tuple[int, Iterator[Unit]]:
        """Drops the results that do not stand, and gives the units that lack one, and how many.

        Store the result of each before the next stage. `context` is a digest of whatever else they
        all depend on, and `values` are for the names in the stage's inputs.
        """
        db, known = self._db, f"FROM results WHERE stage = '{stage.name}'"
        for table in ("sums", "present", "due", "outdated"):
            db.execute(f"DELETE FROM {table}")
        self._add_up("sums", stage.sums, values)
        self._add_up("present", stage.inputs, values)
        db.execute(
            f"INSERT INTO due SELECT unit, digest + ?1 FROM present "
            f"WHERE digest + ?1 IS NOT (SELECT digest {known} AND unit = present.unit)",
            (context,),
        )
        db.execute(
            f"INSERT INTO outdated SELECT unit {known} AND NOT EXISTS "
            "(SELECT 1 FROM present WHERE unit = results.unit) "
            f"UNION ALL SELECT unit FROM due WHERE EXISTS (SELECT 1 {known} AND unit = due.unit)"
        )
        if outdated := count(db, "outdated"):
            for table, theirs in stage.outputs.items():
                db.execute(f"DELETE FROM {table} WHERE {theirs}")
            db.execute(f"DELETE {known} AND unit IN outdated")
        total = db.execute("INSERT INTO results SELECT ?, * FROM due", (stage.name,)).rowcount
        self.has_changed |= bool(outdated or total)
        return total, self._units(stage)

    def _add_up(self, table: str, inputs: tuple[Input, ...], values: dict[str, object]) -> None:
        for each in inputs:
            self._db.execute(
                f"INSERT INTO {table} SELECT {each.unit}, {_SUM.format(f'({each.digest})')} "
                f"FROM {each.table} WHERE {each.where} GROUP BY 1 "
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
