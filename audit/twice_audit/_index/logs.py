"""The providers' logs, read part by part, and folded so that each record is there once.

A row's number is its log, its part and its place there. Folding puts the rows that it changes
aside, so that the next audit can start from them as they were read.
"""

from collections.abc import Iterable, Iterator

import msgspec

from twice_audit._effects.record_folding import Held
from twice_audit._index.records import RecordRows
from twice_audit._index.rows import digest_of, money_column, pack
from twice_audit.model.provider import Charge, Record

# What another row of the same record may add to.
_CHANGING = "status, entry, subject, key, other_names, time, money, digest, body"
_INSERT = f"INSERT INTO records (row, log, id, kind, has_id, {_CHANGING}) VALUES (?{', ?' * 13})"
_UPDATE = f"UPDATE records SET ({_CHANGING}) = (?{', ?' * 8}) WHERE row = ?"
_PUT_ASIDE = "INSERT OR IGNORE INTO folded_records SELECT * FROM records WHERE row = ?"
_FOLDED = ("records", "charges")


def _first_row(log: int, part: int) -> int:
    return log << 48 | part << 26


class LogTables(RecordRows):
    """It is what `record_folding` asks for, which says what each method gives."""

    def unfold(self) -> None:
        for table in _FOLDED:
            self._db.execute(f"REPLACE INTO {table} SELECT * FROM folded_{table}")
            self._db.execute(f"DELETE FROM folded_{table}")
        self._db.execute("DELETE FROM sightings")

    def part(self, log: int, part: int, digest: int) -> bytes | None:
        """What was kept of it, if it had this content."""
        query = "SELECT body FROM log_parts WHERE row = ? AND digest = ?"
        found = self._db.execute(query, (_first_row(log, part), digest))
        return next((body for (body,) in found), None)

    def put_part(
        self, log: int, part: int, records: Iterable[Record], charges: Iterable[Charge]
    ) -> None:
        first = _first_row(log, part)
        self._drop(first, _first_row(log, part + 1))
        self._db.executemany(
            _INSERT,
            (
                (n, log, r.id, r.kind, r.has_id, *_changing(log, r))
                for n, r in enumerate(records, first)
            ),
        )
        self._db.executemany(
            "INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)",
            ((n, c.id, _entry(c), log, c.time, pack(c)) for n, c in enumerate(charges, first)),
        )

    def keep_part(self, log: int, part: int, digest: int, body: bytes) -> None:
        row = (_first_row(log, part), digest, body)
        self._db.execute("INSERT INTO log_parts VALUES (?, ?, ?)", row)

    def end_log(self, log: int, parts: int) -> None:
        self._drop(_first_row(log, parts), _first_row(log + 1, 0))

    def fold_charges(self) -> None:
        """A later row of the same charge and entry is the same money."""
        self._db.execute(
            "INSERT INTO folded_charges SELECT * FROM charges "
            "WHERE row NOT IN (SELECT max(row) FROM charges GROUP BY id, entry)"
        )
        self._db.execute("DELETE FROM charges WHERE row IN (SELECT row FROM folded_charges)")

    def update(self, held: Held, record: Record, seen_in: int) -> None:
        self._db.execute(_PUT_ASIDE, (held.row,))
        self._db.execute("INSERT OR IGNORE INTO sightings VALUES (?, ?)", (held.row, seen_in))
        self._db.execute(_UPDATE, (*_changing(held.log, record), held.row))

    def delete(self, held: Held) -> None:
        self._db.execute(_PUT_ASIDE, (held.row,))
        self._db.execute("DELETE FROM records WHERE row = ?", (held.row,))

    def with_shared_id(self) -> Iterator[Held]:
        shared = "SELECT id FROM records GROUP BY id HAVING count(*) > 1"
        query = f"SELECT row FROM records WHERE id IN ({shared}) ORDER BY +row"
        return self._at(self._db.execute(query).fetchall())

    def earlier_with_id(self, held: Held) -> list[Held]:
        names = held.record.id, held.record.kind
        return list(self._where("id = ? AND kind = ? AND row < ? ORDER BY row", *names, held.row))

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

    def _to_fold(self, condition: str) -> Iterator[Held]:
        """Each as it is when its turn comes."""
        db = self._db
        if rows := db.execute(f"SELECT row FROM records WHERE {condition} ORDER BY row").fetchall():
            for index in ("entry ON records (entry)", "money ON records (money, kind, time)"):
                db.execute(f"CREATE INDEX IF NOT EXISTS records_by_{index}")
        return self._at(rows)

    def _at(self, rows: list[tuple[int]]) -> Iterator[Held]:
        return (held for (row,) in rows for held in list(self._where("row = ?", row)))

    def _drop(self, first: int, end: int) -> None:
        for table in (*_FOLDED, "log_parts"):
            self._db.execute(f"DELETE FROM {table} WHERE row >= ? AND row < ?", (first, end))


def _entry(charge: Charge) -> str:
    return "" if charge.refunded is not None else charge.entry or "its only entry"


def _changing(log: int, record: Record) -> tuple[object, ...]:
    others = msgspec.json.encode(record.references).decode() if record.references else None
    names, body = (record.entry, record.subject, record.key, others), pack(record)
    money = money_column(record.money)
    return record.status, *names, record.time, money, digest_of(log, body), body
