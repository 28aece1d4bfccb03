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

_MATCH_DIGEST = "(SELECT digest_of(row, digest, ?3) FROM records WHERE row = ?1)"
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
        db.execute("CREATE TEMP TABLE unclaimed (row INTEGER PRIMARY KEY)")
        db.execute("CREATE TEMP TABLE placed (row INTEGER PRIMARY KEY, effect TEXT, basis TEXT)")

    def put_sure(self, matches: Iterable[SureMatch]) -> None:
        """Every other record that happened is then unclaimed."""
        db = self._db
        db.execute(f"DELETE FROM record_matches WHERE log IS NULL AND NOT {_OF_AN_ACCOUNT}")
        db.executemany(
            f"REPLACE INTO record_matches VALUES (?1, ?2, ?3, {_MATCH_DIGEST}, ?4, ?5, ?6, ?7)",
            ((*m[:4], m.sample and pack(m.sample), *m[5:]) for m in matches),
        )
        db.execute(
            "INSERT INTO unclaimed SELECT row FROM records WHERE status = 'done' "
            f"AND row NOT IN (SELECT row FROM record_matches WHERE NOT {_OF_AN_ACCOUNT})"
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
            "row IN (SELECT row FROM record_matches WHERE log NOT NULL AND effect IS NULL)"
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
        # By way of another table, since they come from reading the unclaimed records.
        db = self._db
        db.executemany("INSERT INTO placed VALUES (?, ?, ?)", placed)
        db.execute(
            "REPLACE INTO record_matches (row, effect, basis, digest) SELECT row, effect, basis, "
            "digest_of(row, digest, basis) FROM placed CROSS JOIN records USING (row)"
        )
        db.execute("DELETE FROM unclaimed WHERE row IN (SELECT row FROM placed)")
        db.execute("DELETE FROM placed")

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
        for log, money, has, placed, count in self._db.execute(
            "SELECT r.log, money, effect NOT NULL AS has, basis NOT NULL AS placed, count(*) "
            "FROM records r LEFT JOIN record_matches USING (row) "
            "WHERE status = 'done' GROUP BY r.log, money, has, placed"
        ):
            yield log, money_in(money) if money else None, has, placed, count
