"""The stage that looks across threads: each effect, with all its requests and records."""

import sqlite3
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain

from msgspec.structs import replace

from twice._profiles import Profiles
from twice_audit._effects.assemble import assemble, from_records, key_lapse
from twice_audit._effects.coverage import find_absences, is_covered
from twice_audit._effects.matching import CLOCK_SLACK, pair
from twice_audit._index import rows
from twice_audit._index.lookup import RequestLookup, ThreadLookup
from twice_audit._index.progress import Progress, reported
from twice_audit._index.records_stage import RecordsStage
from twice_audit._records.effects import Effect, Excess, Request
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
        self._threads = ThreadLookup(db)
        self._logs = records.coverage
        self.excess: dict[str, Excess] = {}
        # When a parked thread's key next expires, which changes the findings with no new evidence.
        self.valid_until: int | None = None

    def run(self, progress: Progress) -> None:
        total = self._db.execute("SELECT count(DISTINCT effect) FROM requests").fetchone()[0]
        effects = chain(map(self._assemble, self._lookup.by_effect()), self._unrequested())
        for effect in reported(effects, progress, "Counting effects", total):
            weight = float(sum(part.confirmed + part.possible for part in effect.excess))
            rows.put_effect(self._db, effect, weight)
            rows.put_findings(self._db, check_effect(effect), weight)
            for part in effect.excess:
                self._add(part)

    def _assemble(self, requests: list[Request]) -> Effect:
        id = requests[0].effect
        matches = pair(requests, self._records.table.matches(id))
        seconds = self._profiles.key_window(requests[-1].provider)
        window = int(seconds * 10**9) if seconds else None
        if (lapse := key_lapse(requests, window)) and lapse >= self._now:
            self.valid_until = min(self.valid_until or lapse, lapse)
        happened = [match for match in matches if match.record.status == "done"]
        logs = () if id in self._records.doubted else self._logs
        covered = bool(logs) and is_covered(requests, happened, logs)
        rivals = self._lookup.rivals(requests, window)
        effect = assemble(
            requests, matches, rivals=rivals, covered=covered, window=window, now=self._now
        )
        last = requests[-1]
        failed = self._failed([last.thread] if last.thread and happened else [], last.start)
        absences = tuple(find_absences(requests, matches, logs))
        return replace(effect, absences=absences, failed_threads=failed)

    def _unrequested(self) -> Iterator[Effect]:
        for (id,) in self._db.execute(
            "SELECT effect FROM records WHERE effect IS NOT NULL EXCEPT SELECT effect FROM requests"
        ):
            matches = self._records.table.matches(id)
            names, time = matches[0].record.names, matches[-1].record.time + CLOCK_SLACK
            subject = self._threads.first_held(names) or names[0]
            threads = self._threads.holding([subject])
            effect = from_records(id, matches, subject, threads)
            yield replace(effect, failed_threads=self._failed(threads, time))

    def _failed(self, threads: Sequence[str], time: int) -> tuple[str, ...]:
        """One thread that saw the effect through is enough."""
        has_failed = all(self._threads.has_failed_since(thread, time) for thread in threads)
        return tuple(threads) if has_failed else ()

    def _add(self, part: Excess) -> None:
        if part.confirmed or part.possible:
            total = self.excess.get(part.currency) or Excess(part.currency, Decimal(0), Decimal(0))
            self.excess[part.currency] = Excess(
                part.currency, total.confirmed + part.confirmed, total.possible + part.possible
            )
