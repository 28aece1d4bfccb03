"""The stage that looks across threads: each stale effect, with all its requests and records."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter

from msgspec.structs import replace

from twice_audit._effects.assemble import from_records
from twice_audit._effects.coverage import Coverage
from twice_audit._effects.matching import CLOCK_SLACK
from twice_audit._index import crew as crews
from twice_audit._index import rows, staleness
from twice_audit._index.crew import Crew
from twice_audit._index.effect_shards import EffectShard, Gathered, judge_effects
from twice_audit._index.freshness import digest_of
from twice_audit._index.lookup import RequestLookup, ThreadLookup
from twice_audit._index.placements import Placements, unpack_matches
from twice_audit._rules import check
from twice_audit.model.effects import Effect, Request
from twice_audit.model.progress import Progress, reported

_MANY_EFFECTS = 5000
_STALE_REQUESTS = """
    SELECT effect, body, failing_since, effect IN doubted,
        key NOT NULL AND EXISTS (SELECT 1 FROM requests WHERE key = r.key AND effect != r.effect)
    FROM stale_effects s CROSS JOIN requests r ON effect = s.id ORDER BY s.id, start, r.id"""


def note_lapses(db: sqlite3.Connection, now: int) -> None:
    """A parked thread's key expires with no new evidence."""
    then = rows.get_fact(db, "now", int, now)
    db.execute(
        "INSERT OR IGNORE INTO stale_effects SELECT id FROM effects WHERE lapse >= ? AND lapse < ?",
        sorted((then, now)),
    )


class EffectsStage:
    def __init__(self, db: sqlite3.Connection, logs: list[Coverage], now: int) -> None:
        self._db = db
        self._logs = logs
        self._now = now
        self._requests = RequestLookup(db)
        self._threads = ThreadLookup(db)
        self._placements = Placements(db)

    def run(self, crew: Crew, progress: Progress) -> None:
        db = self._db
        self._note_coverage()
        staleness.forget_effects(db)
        total = rows.count(db, "stale_effects")
        crew.enlist(if_large=total > _MANY_EFFECTS)
        gathered = reported(self._gathered(), progress, "Counting effects", total)
        batches = iter(lambda: list(islice(gathered, 2 * crews.BATCH)), [])
        shards = (EffectShard(rows.pack(b), self._logs, self._now) for b in batches)
        for judged in crew.map(judge_effects, shards):
            judged.store(db)
        for effect in self._unrequested():
            judged = rows.Rows()
            judged.add_effect(effect, check(effect), None, False)
            judged.store(db)
        rows.put_fact(db, "now", self._now)

    def _note_coverage(self) -> None:
        """What a log is about bears on every effect; how far it reaches, on those it lacks."""
        db, logs = self._db, self._logs
        now = [digest_of([log.nature for log in logs]), digest_of([log.extent for log in logs])]
        known = rows.get_fact(db, "coverage", list[str], ["", ""])
        if now[0] != known[0]:
            staleness.all_effects(db)
        elif now != known:
            db.execute("INSERT OR IGNORE INTO stale_effects SELECT id FROM effects WHERE awaited")
        rows.put_fact(db, "coverage", now)

    def _gathered(self) -> Iterator[Gathered]:
        for effect, found in groupby(self._db.execute(_STALE_REQUESTS), itemgetter(0)):
            _, bodies, failing_since, doubted, shares_key = zip(*found, strict=True)
            yield Gathered(
                list(bodies),
                self._placements.of(effect) if self._logs else [],
                self._rivals(bodies) if any(shares_key) else [],
                bool(doubted[0]),
                failing_since[-1],
            )

    def _rivals(self, bodies: Sequence[bytes]) -> list[Request]:
        requests = [rows.unpack(body, Request) for body in bodies]
        return self._requests.earlier_key_users(requests, requests[-1].key_window)

    def _unrequested(self) -> Iterator[Effect]:
        for (id,) in self._db.execute(
            "SELECT id FROM stale_effects s "
            "WHERE EXISTS (SELECT 1 FROM placements WHERE effect = s.id) "
            "AND NOT EXISTS (SELECT 1 FROM requests WHERE effect = s.id)"
        ):
            matches = unpack_matches(self._placements.of(id))
            names, time = matches[0].record.names, matches[-1].record.time + CLOCK_SLACK
            subject = self._threads.first_held(names) or names[0]
            threads = self._threads.holding([subject])
            # One thread that saw the effect through is enough.
            has_failed = all(self._threads.has_failed_since(thread, time) for thread in threads)
            effect = from_records(id, matches, subject, threads)
            yield replace(effect, failed_threads=threads if has_failed else ())
