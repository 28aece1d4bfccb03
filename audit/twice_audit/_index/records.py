"""The providers' records, and which effect each has been given to."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from twice_audit._effects.log_calibration import Sample
from twice_audit._effects.record_folding import Held
from twice_audit._effects.record_matches import Circumstances, Placed, SureMatch
from twice_audit._index.cache import OF_AN_ACCOUNT
from twice_audit._index.rows import digest_of, money_column, money_in, pack, unpack
from twice_audit.model.base import Money
from twice_audit.model.effects import Match
from twice_audit.model.provider import Charge, Record

# What another row of the same record may add to.
_CHANGING = "status, entry, subject, key, other_names, time, money, digest, body"
_INSERT = f"INSERT INTO records (log, id, kind, has_id, {_CHANGING}) VALUES (?{', ?' * 12})"
_UPDATE = f"UPDATE records SET ({_CHANGING}) = (?{', ?' * 8}) WHERE row = ?"
_MATCH_DIGEST = "(SELECT digest_of(row, digest, ?3) FROM records WHERE row = ?1)"
_UNCLAIMED = "row IN unclaimed"
_OF_AN_ACCOUNT = f"basis = '{OF_AN_ACCOUNT}'"


class RecordTable:
    """It is what `record_folding` and `record_matches` ask for. They say what each method gives."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("CREATE TEMP TABLE unclaimed (row INTEGER PRIMARY KEY)")
        db.execute("CREATE TEMP TABLE placed (row INTEGER PRIMARY KEY, effect TEXT, basis TEXT)")

    def clear(self) -> None:
        for index in ("entry", "money"):
            self._db.execute(f"DROP INDEX IF EXISTS records_by_{index}")
        for table in ("records", "sightings", "charges"):
            self._db.execute(f"DELETE FROM {table}")

    def insert(self, log: int, record: Record) -> None:
        columns = (log, record.id, record.kind, record.has_id, *_changing(log, record))
        self._db.execute(_INSERT, columns)

    def add_charge(self, log: int, charge: Charge) -> None:
        """Another log's row of the same charge and entry is the same money."""
        entry = "" if charge.refunded is not None else charge.entry or "its only entry"
        row = (charge.id, entry, log, charge.time, pack(charge))
        self._db.execute("REPLACE INTO charges VALUES (?, ?, ?, ?, ?)", row)

    def update(self, held: Held, record: Record, seen_in: int) -> None:
        self._db.execute("INSERT OR IGNORE INTO sightings VALUES (?, ?)", (held.row, seen_in))
        self._db.execute(_UPDATE, (*_changing(held.log, record), held.row))

    def delete(self, held: Held) -> None:
        self._db.execute("DELETE FROM records WHERE row = ?", (held.row,))

    def with_id(self, record: Record) -> list[Held]:
        return list(self._where("id = ? AND kind = ?", record.id, record.kind))

    def reversals(self) -> Iterator[Held]:
        return self._to_fold("status = 'reversal'")

    def nameless(self) -> Iterator[Held]:
        return self._to_fold("NOT has_id AND status != 'reversal'")

    def with_entry(self, held: Held) -> list[Held]:
        return list(self._where("entry = ? AND row != ?", held.record.entry, held.row))

    def alike_elsewhere(self, held: Held, earliest: int, latest: int) -> Iterator[Held]:
        record = held.record
        found = self._db.execute(
            """SELECT row FROM records WHERE money IS ?1 AND kind = ?2 AND time BETWEEN ?3 AND ?4
            AND log != ?5 AND status != 'reversal' AND (has_id OR log < ?5)
            AND NOT EXISTS (SELECT 1 FROM sightings s WHERE s.row = records.row AND s.log = ?5)
            AND log NOT IN (SELECT log FROM sightings WHERE row = ?6)
            ORDER BY ifnull(subject != ?7, 0), abs(time - ?8), time, row""",
            (
                *(money_column(record.money), record.kind, earliest, latest),
                *(held.log, held.row, record.subject, record.time),
            ),
        )
        return self._at(found.fetchall())

    def latest_alike(self, reversal: Record) -> list[Held]:
        alike = self._where(
            "money = ? AND kind = ? AND time <= ? AND status = 'done' "
            "AND coalesce(subject = ?, 1) ORDER BY time DESC LIMIT 200",
            money_column(reversal.money),
            reversal.kind,
            reversal.time + reversal.spread,
            reversal.subject,
        )
        return list(alike)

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

    def _to_fold(self, condition: str) -> Iterator[Held]:
        """Each as it is when its turn comes."""
        db = self._db
        if rows := db.execute(f"SELECT row FROM records WHERE {condition} ORDER BY row").fetchall():
            for index in ("entry ON records (entry)", "money ON records (money, kind, time)"):
                db.execute(f"CREATE INDEX IF NOT EXISTS records_by_{index}")
        return self._at(rows)

    def _at(self, rows: list[tuple[int]]) -> Iterator[Held]:
        return (held for (row,) in rows for held in list(self._where("row = ?", row)))

    def _where(self, condition: str, *values: object) -> Iterator[Held]:
        found = self._db.execute(f"SELECT row, log, body FROM records WHERE {condition}", values)
        return (Held(row, log, unpack(body, Record)) for row, log, body in found)


def _changing(log: int, record: Record) -> tuple[object, ...]:
    others = msgspec.json.encode(record.references).decode() if record.references else None
    names, body = (record.entry, record.subject, record.key, others), pack(record)
    money = money_column(record.money)
    return record.status, *names, record.time, money, digest_of(log, body), body
