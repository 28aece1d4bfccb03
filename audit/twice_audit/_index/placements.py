"""Which effect each record has been given to."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from twice_audit._effects.coverage import Coverage
from twice_audit._effects.log_calibration import MOST_OFFSETS, Sample, offset_of, sample_of
from twice_audit._effects.matching import Requests, match_surely
from twice_audit._index.rows import pack, unpack
from twice_audit.model.effects import Basis, Match
from twice_audit.model.provider import Record

UNCLAIMED = "row IN (SELECT row FROM unclaimed)"
# The basis of a record that has no effect, because it could be several's.
AMBIGUOUS = "ambiguous"
# A record's row, its effect and the basis.
Placed = Iterator[tuple[int, str | None, str]]
# Its body and the basis.
PackedMatch = tuple[bytes, Basis]


class Placements:
    """A sure match depends on a few requests alone, and is kept. The rest is worked out anew."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def begin(self) -> None:
        db = self._db
        db.execute("CREATE TEMP TABLE unsure AS SELECT * FROM placements WHERE lesson IS NULL")
        db.execute(f"INSERT OR IGNORE INTO stale_effects {_OF_STALE_RECORDS}")
        db.execute("DELETE FROM placements WHERE row IN (SELECT row FROM unsure)")
        db.execute("DELETE FROM placements WHERE row IN stale_records")

    def place_surely(self, records: Iterable[tuple[int, int, Record]], requests: Requests) -> None:
        def placed() -> Iterator[tuple[object, ...]]:
            for row, log, record in records:
                if found := match_surely(record, requests):
                    request, basis = found
                    shown = pack(sample_of(record, *found)), offset_of(record, *found)
                    yield row, log, request.effect, basis, *shown, request.start

        self._db.executemany("INSERT INTO placements VALUES (?, ?, ?, ?, ?, ?, ?)", placed())
        self._db.execute("CREATE TEMP TABLE unclaimed (row INTEGER PRIMARY KEY)")
        self._db.execute(
            "INSERT INTO unclaimed SELECT row FROM records "
            "WHERE status = 'done' AND row NOT IN (SELECT row FROM placements)"
        )

    def calibrate(self, logs: Sequence[Coverage]) -> None:
        """Tells each log what its sure matches show."""
        for log, sample, reached in self._db.execute(
            "SELECT log, lesson, max(reached) FROM placements GROUP BY log, lesson"
        ):
            logs[log].calibration.learn(unpack(sample, Sample))
            logs[log].reached = max(logs[log].reached, reached)
        query = "SELECT offset FROM placements WHERE log = ? AND offset IS NOT NULL ORDER BY row"
        for number, coverage in enumerate(logs):
            offsets = coverage.calibration.offsets
            found = islice(self._db.execute(query, (number,)), MOST_OFFSETS - len(offsets))
            offsets += [offset for (offset,) in found]

    def place(self, placed: Placed) -> None:
        """They may come from reading the unclaimed records."""
        db = self._db
        db.execute("CREATE TEMP TABLE placed (row INTEGER PRIMARY KEY, effect TEXT, basis TEXT)")
        db.executemany("INSERT INTO placed VALUES (?, ?, ?)", placed)
        db.execute("INSERT INTO placements (row, effect, basis) SELECT * FROM placed")
        db.execute("DELETE FROM unclaimed WHERE row IN (SELECT row FROM placed)")
        db.execute("DROP TABLE placed")

    def finish(self) -> None:
        """Adds the effects whose records have changed to `stale_effects`."""
        before = "SELECT row, effect, basis FROM unsure"
        after = "SELECT row, effect, basis FROM placements WHERE lesson IS NULL"
        self._db.execute(
            f"INSERT OR IGNORE INTO stale_effects {_OF_STALE_RECORDS} "
            f"UNION SELECT effect FROM ({before} EXCEPT {after}) "
            f"UNION SELECT effect FROM ({after} EXCEPT {before})"
        )

    def each(self, condition: str) -> Iterator[tuple[int, int, Record]]:
        """The row, log and record of each that meets a condition in SQL."""
        for row, log, body in self._db.execute(
            f"SELECT row, log, body FROM records WHERE {condition}"
        ):
            yield row, log, unpack(body, Record)

    def of(self, effect: str) -> list[PackedMatch]:
        """Oldest first, with those that failed."""
        return self._db.execute(
            "SELECT body, basis FROM placements CROSS JOIN records USING (row) "
            "WHERE effect = ? ORDER BY time, id, row",
            (effect,),
        ).fetchall()


def unpack_matches(packed: Iterable[PackedMatch]) -> list[Match]:
    return [Match(unpack(body, Record), basis) for body, basis in packed]


_OF_STALE_RECORDS = "SELECT effect FROM placements WHERE row IN stale_records"
