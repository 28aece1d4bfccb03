"""Finding requests and threads in the index, for the work that looks across threads."""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from operator import itemgetter

import msgspec

from twice_audit._index.rows import unpack
from twice_audit.model.effects import Request


class Lookup:
    """Requests come oldest first."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def requests(self, field: str, value: str) -> Iterator[Request]:
        """`field` is `provider_id`, `key` or `subject`."""
        query = f"SELECT body FROM requests WHERE {field} = ? ORDER BY start, id"
        return (unpack(body, Request) for (body,) in self._db.execute(query, (value,)))

    def has_effect(self, effect: str) -> bool:
        return self._exists("requests WHERE effect = ?", effect)

    @cached_property
    def kinds(self) -> dict[str, bool]:
        """Each kind in lower case, and whether some request of it had an amount."""
        return dict(self._db.execute("SELECT kind, max(has_money) FROM requests GROUP BY kind"))

    def without_own_record(self, kinds: Iterable[str]) -> Iterator[list[Request]]:
        """The requests of each effect that may be of these kinds and may lack a record."""
        ordered = self._db.execute(
            """SELECT effect, body FROM requests WHERE effect IN (
                SELECT effect FROM requests r WHERE outcome != 'refused'
                AND (is_bare OR kind IN (SELECT value FROM json_each(?)))
                AND NOT EXISTS (
                    SELECT 1 FROM record_matches m CROSS JOIN records USING (row)
                    WHERE m.effect = r.effect AND basis = 'id' AND records.id = r.provider_id))
            ORDER BY effect, start, id""",
            (msgspec.json.encode(list(kinds)).decode(),),
        )
        for _, found in groupby(ordered, itemgetter(0)):
            yield [unpack(body, Request) for _, body in found]

    @cached_property
    def recorded_period(self) -> tuple[int, int] | None:
        query = "SELECT min(first), max(last) FROM recording_coverage"
        first, last = self._db.execute(query).fetchone()
        return (first, last) if first else None

    @cached_property
    def has_subjects(self) -> bool:
        return self._exists("subjects")

    def ran_unrecorded(self, earliest: int, latest: int) -> bool:
        return self._exists("unrecorded WHERE time BETWEEN ? AND ?", earliest, latest)

    def is_unrecorded(self, thread: str) -> bool:
        return self._exists("recording_coverage WHERE thread = ? AND is_unrecorded", thread)

    def holding(self, subject: str) -> list[str]:
        """The threads whose state has held it."""
        query = "SELECT thread FROM subjects WHERE subject = ? ORDER BY thread"
        return [thread for (thread,) in self._db.execute(query, (subject,))]

    def has_failed_since(self, thread: str, time: int) -> bool:
        """Whether the thread stands in failure, and has not reached its end since this time."""
        failing = "recording_coverage WHERE thread = ? AND failing_since <= ?"
        return self._exists(failing, thread, time)

    def _exists(self, source: str, *values: object) -> bool:
        return bool(self._db.execute(f"SELECT 1 FROM {source} LIMIT 1", values).fetchone())
