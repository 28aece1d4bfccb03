"""The index's table of records, which holds each once however many rows showed it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from twice_audit._effects.overlaps import TIME_TOLERANCE, may_be_twins, merged, share_only_an_id
from twice_audit._index import schema
from twice_audit._index.rows import money_column, pack, unpack
from twice_audit.model.provider import Record

_MOST_TWINS = 64
# What another row of the same record may add to.
_CHANGING = "status, entry, subject, key, other_names, time, money, body"
_INSERT = f"INSERT INTO records (log, id, kind, has_id, {_CHANGING}) VALUES (?{', ?' * 11})"
_UPDATE = f"UPDATE records SET ({_CHANGING}) = (?{', ?' * 7}) WHERE rowid = ?"


class RecordTable:
    """A record counts for the first log that had it. Logs are numbered in the case's order."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._widest = 0
        # The other logs that showed a record. None of their other rows can be its twin.
        db.execute("DROP TABLE IF EXISTS temp.sightings")
        db.execute("CREATE TEMP TABLE sightings (row, log, PRIMARY KEY (row, log)) WITHOUT ROWID")

    @contextmanager
    def refilled(self) -> Iterator[None]:
        """Empties it. Afterwards the rows that are new, gone or different are stale."""
        db = self._db
        for index in ("id", "entry", "money"):
            db.execute(f"DROP INDEX IF EXISTS records_by_{index}")
        db.execute("ALTER TABLE records RENAME TO earlier")
        db.execute(f"CREATE TABLE records ({schema.RECORDS})")
        db.execute("CREATE INDEX records_by_id ON records (id)")
        yield
        db.execute(
            "INSERT OR IGNORE INTO stale_records "
            "SELECT row FROM records new LEFT JOIN earlier old USING (row) "
            "WHERE (new.log, new.body) IS NOT (old.log, old.body) "
            "UNION ALL SELECT row FROM earlier WHERE row NOT IN (SELECT row FROM records)"
        )
        db.execute("DROP TABLE earlier")

    def add(self, log: int, record: Record) -> int | None:
        """Returns its row."""
        self._widest = max(self._widest, record.spread)
        for row, _, known in self._where("id = ? AND kind = ?", record.id, record.kind):
            if not share_only_an_id(known, record):
                self._merge(row, known, log, record)
                return row
        columns = (log, record.id, record.kind, record.has_id, *_changing(record))
        return self._db.execute(_INSERT, columns).lastrowid

    def append(self, log: int, record: Record) -> None:
        row = self.add(log, record)
        self._db.execute("INSERT OR IGNORE INTO stale_records VALUES (?)", (row,))

    def needs_folding(self, logs: int) -> bool:
        return bool(self._rows(f"status = 'reversal' OR (NOT has_id AND {logs} > 1)"))

    def fold(self, logs: int) -> list[tuple[int, Record]]:
        """Joins the rows that show one record under no common id.

        Returns the reversals that could be of several records, each with its log.
        """
        reversals = self._rows("status = 'reversal'")
        nameless = self._rows("NOT has_id AND status != 'reversal'") if logs > 1 else []
        self._db.execute("CREATE INDEX records_by_entry ON records (entry) WHERE entry IS NOT NULL")
        self._db.execute("CREATE INDEX records_by_money ON records (money, kind, time)")
        for row in nameless:
            self._fold_twin(*self._where("rowid = ?", row)[0])
        found = (self._where("rowid = ?", row)[0] for row in reversals)
        return [(log, reversal) for _, log, reversal in found if not self._reverse(log, reversal)]

    def _fold_twin(self, row: int, log: int, record: Record) -> None:
        same_entry = self._where("entry = ? AND rowid != ?", record.entry, row)
        twins = same_entry or self._where(
            "money IS ? AND kind = ? AND time BETWEEN ? AND ? "
            "AND log != ? AND status != 'reversal' "
            # Of two rows with no id, the one from the earlier log is kept.
            "AND (has_id OR log < ?) "
            "AND NOT EXISTS (SELECT 1 FROM sightings s WHERE s.row = records.rowid AND s.log = ?) "
            "AND log NOT IN (SELECT log FROM sightings WHERE row = ?) "
            f"ORDER BY time LIMIT {_MOST_TWINS}",
            money_column(record.money),
            record.kind,
            record.time - self._widest - TIME_TOLERANCE,
            record.time + record.spread + TIME_TOLERANCE,
            *(log, log, log, row),
        )
        fitting = [twin for twin in twins if may_be_twins(record, twin[2])]
        if fitting:
            kept_row, _, kept = min(fitting, key=lambda twin: abs(twin[2].time - record.time))
            self._merge(kept_row, kept, log, record)
            self._db.execute("DELETE FROM records WHERE rowid = ?", (row,))

    def _reverse(self, log: int, reversal: Record) -> bool:
        """False if it is not certain which record it takes back."""
        earlier = self._where(
            "money = ? AND kind = ? AND time <= ? AND status = 'done' "
            "AND coalesce(subject = ?, 1) ORDER BY time DESC LIMIT 2",
            money_column(reversal.money),
            reversal.kind,
            reversal.time + reversal.spread,
            reversal.subject,
        )
        if len(earlier) > 1 and not (reversal.subject and earlier[0][2].subject):
            return False
        for row, _, record in earlier[:1]:
            self._merge(row, record, log, reversal)
        return True

    def _merge(self, row: int, kept: Record, log: int, other: Record) -> None:
        record = merged(kept, other)
        self._db.execute("INSERT OR IGNORE INTO sightings VALUES (?, ?)", (row, log))
        self._db.execute(_UPDATE, (*_changing(record), row))

    def _rows(self, condition: str) -> list[int]:
        query = f"SELECT rowid FROM records WHERE {condition} ORDER BY rowid"
        return [row for (row,) in self._db.execute(query)]

    def _where(self, condition: str, *values: object) -> list[tuple[int, int, Record]]:
        found = self._db.execute(f"SELECT rowid, log, body FROM records WHERE {condition}", values)
        return [(row, log, unpack(body, Record)) for row, log, body in found]


def _changing(record: Record) -> tuple[object, ...]:
    others = msgspec.json.encode(record.references).decode() if record.references else None
    names = record.entry, record.subject, record.key, others
    return record.status, *names, record.time, money_column(record.money), pack(record)
