"""The stage that looks across threads: each effect, with all its requests and records."""

import sqlite3
from decimal import Decimal
from itertools import groupby

from twice._profiles import Profiles
from twice_audit._effects.assemble import assemble, key_lapse
from twice_audit._effects.matching import is_covered
from twice_audit._index import rows
from twice_audit._index.lookup import RequestLookup
from twice_audit._index.progress import Progress, reported
from twice_audit._index.records_stage import RecordsStage
from twice_audit._records.effects import Effect, Excess, Match, Request
from twice_audit._records.provider import Record
from twice_audit._rules import check_effect


class EffectsStage:
    def __init__(
        self, db: sqlite3.Connection, records: RecordsStage, profiles: Profiles, now: int
    ) -> None:
        self._db = db
        self._records = records
        self._profiles = profiles
        self._now = now
        self._lookup = RequestLookup(db)
        self.excess: dict[str, Excess] = {}
        # When a parked thread's key next expires, which changes the findings with no new evidence.
        self.valid_until: int | None = None

    def run(self, progress: Progress) -> None:
        total = self._db.execute("SELECT count(DISTINCT effect) FROM requests").fetchone()[0]
        ordered = self._db.execute("SELECT effect, body FROM requests ORDER BY effect, start, id")
        by_effect = groupby(ordered, key=lambda row: row[0])
        for _, found in reported(by_effect, progress, "Counting effects", total):
            effect = self._assemble([rows.unpack(body, Request) for _, body in found])
            weight = float(sum(part.confirmed + part.possible for part in effect.excess))
            rows.put_effect(self._db, effect, weight)
            rows.put_findings(self._db, check_effect(effect), weight)
            for part in effect.excess:
                self._add(part)

    def _assemble(self, requests: list[Request]) -> Effect:
        id = requests[0].effect
        matched = self._db.execute(
            "SELECT body, basis FROM records WHERE effect = ? ORDER BY time, id", (id,)
        )
        matches = [Match(rows.unpack(body, Record), basis) for body, basis in matched]
        seconds = self._profiles.key_window(requests[-1].provider)
        window = int(seconds * 10**9) if seconds else None
        if (lapse := key_lapse(requests, window)) and lapse >= self._now:
            self.valid_until = min(self.valid_until or lapse, lapse)
        covered = id not in self._records.doubted and is_covered(
            requests, matches, self._records.coverage
        )
        rivals = self._lookup.rivals(requests, window)
        return assemble(
            requests, matches, rivals=rivals, covered=covered, window=window, now=self._now
        )

    def _add(self, part: Excess) -> None:
        if part.confirmed or part.possible:
            total = self.excess.get(part.currency) or Excess(part.currency, Decimal(0), Decimal(0))
            self.excess[part.currency] = Excess(
                part.currency, total.confirmed + part.confirmed, total.possible + part.possible
            )
