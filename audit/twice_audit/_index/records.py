"""The providers' records, and which effect each has been given to."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping

from twice_audit._effects.log_calibration import Sample
from twice_audit._effects.record_folding import Held
from twice_audit._effects.record_matches import Circumstances, Placed, SureMatch
from twice_audit._index.cache import OF_AN_ACCOUNT
from twice_audit._index.rows import digest_of, money_in, pack, unpack
from twice_audit.model.base import Money
from twice_audit.model.effects import Match
from twice_audit.model.provider import Record

_PLACED = "effect, basis, log, sample, offset, reached"
_UNCLAIMED = "row IN unclaimed"
_OF_AN_ACCOUNT = f"basis = '{OF_AN_ACCOUNT}'"


class RecordRows:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def _where(self, condition: str, *values: object) -> Iterator[Held]:
        found = self._db.execute(f"SELECT row, log, body FROM records WHERE {condition}", values)
        return (Held(row, log, unpack(body, Record)) for row, log, body in found)


class RecordTable(RecordRows):
    """It is what `record_matches` asks for, which says what each method gives."""

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        for table in ("unsure", "unclaimed"):
            db.execute(f"CREATE TEMP TABLE {table} (row INTEGER PRIMARY KEY)")
        db.execute(f"CREATE TEMP TABLE placed (row INTEGER PRIMARY KEY, {_PLACED})")

    def put_sure(self, matches: Iterable[SureMatch]) -> None:
        """Every record that has no effect by them is then `unsure`, and most of those unclaimed."""
        db = self._db
        db.execute(f"DELETE FROM record_matches WHERE log IS NULL AND NOT {_OF_AN_ACCOUNT}")
        self._place((*m[:4], m.sample and pack(m.sample), *m[5:]) for m in matches)
        db.execute(
            "INSERT INTO unsure SELECT row FROM records EXCEPT "
            "SELECT row FROM record_matches WHERE log NOT NULL AND +effect NOT NULL ORDER BY 1"
        )
        db.execute(
            "INSERT INTO unclaimed SELECT row FROM unsure CROSS JOIN records USING (row) "
            "LEFT JOIN record_matches m USING (row) WHERE status = 'done' AND m.log IS NULL"
        )

    def samples(self) -> Iterator[tuple[int, Sample, int]]:
        found = self._db.execute(
            "SELECT log, sample, max(reached) FROM record_matches WHERE sample NOT NULL "
            "GROUP BY log, sample"
        )
        return ((log, unpack(sample, Sample), reached) for log, sample, reached in found)

    def offsets(self, log: int, most: int) -> list[int]:
        query = "SELECT offset FROM record_matches WHERE log = ? AND offset NOT NULL ORDER BY row"
        return [offset for (offset,) in self._db.execute(f"{query} LIMIT ?", (log, most))]

    def crowded(self) -> Iterator[Held]:
        return self._where(
            "row IN (SELECT row FROM unsure CROSS JOIN record_matches m USING (row) "
            "WHERE m.log NOT NULL)"
        )

    def unclaimed(self) -> Iterator[Held]:
        return self._where(f"{_UNCLAIMED} ORDER BY time, id, row")

    def unclaimed_kinds(self) -> set[str]:
        found = self._db.execute(f"SELECT DISTINCT kind FROM records WHERE {_UNCLAIMED}")
        return {kind for (kind,) in found}

    def unclaimed_repeats(self) -> Iterator[Held]:
        return self._where(
            f"{_UNCLAIMED} AND (kind, subject, money) IN (SELECT kind, subject, money FROM records "
            f"WHERE {_UNCLAIMED} GROUP BY kind, subject, money HAVING count(*) > 1)"
        )

    def claim(self, placed: Placed) -> None:
        self._place((*each, None, None, None, None) for each in placed)

    def claim_for_accounts(self) -> None:
        """These stand from one audit to the next, unless something else claims the record first."""
        db, placed = self._db, "SELECT effect FROM placements WHERE row = record_matches.row"
        db.execute(
            f"DELETE FROM record_matches WHERE {_OF_AN_ACCOUNT} AND effect IS NOT ({placed})"
        )
        db.execute(
            "INSERT OR IGNORE INTO record_matches (row, effect, basis) "
            f"SELECT row, effect, '{OF_AN_ACCOUNT}' FROM placements"
        )
        db.execute("DELETE FROM unclaimed WHERE row IN (SELECT row FROM placements)")

    def matches(self, effect: str) -> list[Match]:
        found = self._db.execute(
            "SELECT body, basis FROM record_matches CROSS JOIN records USING (row) "
            "WHERE effect = ? ORDER BY time, id, row",
            (effect,),
        )
        return [Match(unpack(body, Record), basis) for body, basis in found]

    def put_circumstances(self, by_effect: Mapping[str, Circumstances]) -> None:
        self._db.execute("DELETE FROM circumstances")
        rows = ((effect, digest_of(each), pack(each)) for effect, each in by_effect.items())
        self._db.executemany("INSERT INTO circumstances VALUES (?, ?, ?)", rows)

    def tallies(self) -> Iterator[tuple[int, Money | None, bool, bool, int]]:
        db = self._db
        db.execute("CREATE INDEX IF NOT EXISTS records_by_log ON records (log, money, status)")
        # The sure matches are counted by what is left, so that no record is looked up.
        for log, money, has, placed, count in db.execute(
            """WITH unsure_ones AS (
                SELECT r.log, money, effect NOT NULL AS has, basis NOT NULL AS placed, count(*) AS n
                FROM unsure CROSS JOIN records r USING (row) LEFT JOIN record_matches USING (row)
                WHERE status = 'done' GROUP BY 1, 2, 3, 4)
            SELECT log, money, has, placed, sum(n) FROM (
                SELECT * FROM unsure_ones UNION ALL SELECT log, money, 1, 1, -n FROM unsure_ones
                UNION ALL SELECT log, money, 1, 1, count(*) FROM records
                WHERE status = 'done' GROUP BY 1, 2
            ) GROUP BY 1, 2, 3, 4 HAVING sum(n)"""
        ):
            yield log, money_in(money) if money else None, has, placed, count

    def _place(self, matches: Iterable[tuple[object, ...]]) -> None:
        """By way of another table, since they may come from reading these."""
        db = self._db
        db.executemany("INSERT INTO placed VALUES (?, ?, ?, ?, ?, ?, ?)", matches)
        db.execute(
            f"REPLACE INTO record_matches (row, {_PLACED}, digest) SELECT placed.*, "
            "digest_of(row, digest, basis) FROM placed CROSS JOIN records USING (row)"
        )
        db.execute("DELETE FROM unclaimed WHERE row IN (SELECT row FROM placed)")
        db.execute("DELETE FROM placed")
