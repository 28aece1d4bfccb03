"""Finding requests and threads in the index, for the stages that look across threads."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

import msgspec

from twice_audit._effects.matching import normal
from twice_audit._index.rows import unpack, unpack_all
from twice_audit.model.effects import Request

# A junk key or a vague subject may be on every request. So many match nothing in particular.
_MOST = 200


class RequestLookup:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def with_provider_id(self, id: str) -> list[Request]:
        return self._where("provider_id = ?", id)

    def with_key(self, key: str) -> list[Request]:
        return self._where("key = ?", key)

    def with_subject(self, subject: str) -> list[Request]:
        return self._where("subject = ?", subject)

    def has_effect(self, effect: str) -> bool:
        return bool(self._where("effect = ?", effect, most=1))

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
                    SELECT 1 FROM placements p CROSS JOIN records USING (row)
                    WHERE p.effect = r.effect AND basis = 'id' AND records.id = r.provider_id))
            ORDER BY effect, start, id""",
            (msgspec.json.encode(list(kinds)).decode(),),
        )
        for _, found in groupby(ordered, key=lambda row: row[0]):
            yield [unpack(body, Request) for _, body in found]

    def earlier_key_users(self, requests: Sequence[Request], window: int | None) -> list[Request]:
        """For each of an effect's keys, another effect's request that the provider knew it from."""
        earlier_key_users: dict[str, Request] = {}
        claimed: set[str] = set()
        for request in requests:
            key = request.key
            if not key or request.key_origin == "sdk" or key in claimed or key in earlier_key_users:
                continue
            since = request.start - window if window else 0
            others = self._where(
                "key = ? AND start BETWEEN ? AND ? AND effect != ?",
                normal(key),
                since,
                request.start,
                request.effect,
                most=10,
            )
            if rival := next((other for other in others if request.collides_with(other)), None):
                earlier_key_users[key] = rival
            elif request.outcome != "refused":
                claimed.add(key)
        return list(earlier_key_users.values())

    def _where(self, condition: str, *values: object, most: int = _MOST) -> list[Request]:
        query = f"SELECT body FROM requests WHERE {condition} ORDER BY start, id LIMIT {most}"
        return unpack_all(self._db.execute(query, values), Request)


class ThreadLookup:
    """Ask only once every thread is in the index."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    @cached_property
    def recorded_period(self) -> tuple[int, int] | None:
        first, last = self._db.execute("SELECT min(first), max(last) FROM presence").fetchone()
        return (first, last) if first else None

    @cached_property
    def has_subjects(self) -> bool:
        return self._exists("subjects")

    def were_watched(self, earliest: int, latest: int) -> bool:
        """Whether a request that the app made at about this time would be in the journal."""
        period = self.recorded_period
        if not period or latest < period[0] or period[1] < earliest:
            return False
        return not self._exists("blind_times WHERE time BETWEEN ? AND ?", earliest, latest)

    def is_blind(self, thread: str) -> bool:
        return self._exists("presence WHERE thread = ? AND is_blind", thread)

    def holding(self, subjects: Iterable[str]) -> tuple[str, ...]:
        """The threads whose state has held one of these subjects."""
        query = f"SELECT thread FROM subjects WHERE subject = ? ORDER BY thread LIMIT {_MOST}"
        subjects = subjects if self.has_subjects else ()
        found = (thread for name in subjects for (thread,) in self._db.execute(query, (name,)))
        return tuple(dict.fromkeys(found))

    def first_held(self, subjects: Iterable[str]) -> str | None:
        return next((subject for subject in subjects if self.holding([subject])), None)

    def has_failed_since(self, thread: str, time: int) -> bool:
        """Whether the thread stands in failure, and has not reached its end since this time."""
        return self._exists("presence WHERE thread = ? AND failing_since <= ?", thread, time)

    def _exists(self, source: str, *values: object) -> bool:
        return bool(self._db.execute(f"SELECT 1 FROM {source} LIMIT 1", values).fetchone())
