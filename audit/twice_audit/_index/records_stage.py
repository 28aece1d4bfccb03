"""The stage that gives each record to its effect."""

import sqlite3
from collections.abc import Iterator, Sequence

from twice_audit._effects.coverage import Coverage
from twice_audit._effects.log_calibration import LogCalibration
from twice_audit._effects.match_by_amount import Leftover, OpenRequests, Placement
from twice_audit._ids import stable_id
from twice_audit._index import rows
from twice_audit._index.log_intake import Intake, LogAccount
from twice_audit._index.lookup import RequestLookup, ThreadLookup
from twice_audit._index.placements import AMBIGUOUS, UNCLAIMED, Placed, Placements, unpack_matches
from twice_audit._rules import check
from twice_audit._settings import ProviderLogSettings
from twice_audit.model.base import Source
from twice_audit.model.findings import Finding
from twice_audit.model.progress import Progress, reported
from twice_audit.model.provider import Orphan, Record


class RecordsStage:
    def __init__(
        self, db: sqlite3.Connection, logs: Sequence[ProviderLogSettings], intakes: list[Intake]
    ) -> None:
        self._db = db
        self._requests = RequestLookup(db)
        self._threads = ThreadLookup(db)
        self._table = Placements(db)
        self._doubted: set[str] = set()
        self._logs: list[LogAccount] = []
        calibrations: dict[str, LogCalibration] = {}
        for log, intake in zip(logs, intakes, strict=True):
            calibration = calibrations.setdefault(
                intake.provider or log.path, LogCalibration(intake.provider)
            )
            self._logs.append(LogAccount(log, intake, calibration))

    @property
    def coverage(self) -> list[Coverage]:
        return [log.coverage for log in self._logs]

    @property
    def sources(self) -> list[Source]:
        return [log.source() for log in self._logs]

    def match(self, progress: Progress) -> None:
        db, table = self._db, self._table
        table.begin()
        stale = "row IN stale_records AND status != 'reversal'" if self._requests.kinds else "0"
        total = rows.count(db, "stale_records")
        records = reported(table.each(stale), progress, "Matching records", total)
        table.place_surely(records, self._requests)
        table.calibrate(self.coverage)
        table.place(self._leftovers(progress))
        rows.put_case_findings(db, self._orphans(progress))
        table.place(self._by_state())
        table.place(self._paid_twice())
        table.finish()
        for log in self._logs:
            self._doubt_rejected(log)
            rows.put_case_findings(db, log.gaps.findings(log.intake.lack))
        self._store_doubts()
        self._tally()

    def _leftovers(self, progress: Progress) -> Placed:
        found_kinds = self._db.execute(f"SELECT DISTINCT kind FROM records WHERE {UNCLAIMED}")
        if not (kinds := {kind for (kind,) in found_kinds}):
            return
        named = (pair for log in self.coverage for pair in log.calibration.kinds)
        kinds |= {ours for theirs, ours in named if theirs in kinds}
        open_requests = OpenRequests(
            (requests, unpack_matches(self._table.of(requests[0].effect)))
            for requests in self._requests.without_own_record(kinds)
        )
        leftovers = (
            Leftover(row, log, record, self._calibration(log))
            for row, log, record in self._table.each(f"{UNCLAIMED} ORDER BY time, id, row")
        )
        for found in open_requests.place(reported(leftovers, progress, "Comparing amounts", None)):
            if isinstance(found, Placement):
                yield found.row, found.effect, found.basis
                continue
            leftover, threads = found.leftover, (request.thread for request in found.requests)
            self._doubted.update(request.effect for request in found.requests)
            self._logs[leftover.log].gaps.ambiguous(leftover.record, threads)
            yield leftover.row, None, AMBIGUOUS

    def _orphans(self, progress: Progress) -> Iterator[Finding]:
        if not self._threads.recorded_period:
            return
        for _, log, record in reported(self._table.each(UNCLAIMED), progress, "Orphans", None):
            calibration = self._calibration(log)
            if self._is_asked_for(record, calibration) and self._threads.were_watched(
                *calibration.on_our_clock(record)
            ):
                holders = self._threads.holding(record.names)
                if not any(map(self._threads.is_blind, holders)):
                    yield from check(Orphan(record, holders))

    def _is_asked_for(self, record: Record, calibration: LogCalibration) -> bool:
        """A provider does much that is no business of the graph's, such as taking payments."""
        kinds = self._requests.kinds
        if record.kind in kinds or any(kind == record.kind for kind, _ in calibration.kinds):
            return True
        # Runs that refunded nothing have named no kind, and any refund is then a surprise.
        return record.kind == "refund" and not any(kinds.values())

    def _by_state(self) -> Placed:
        """A thread that ran unrecorded, and whose state holds a record's subject, claims it."""
        records = self._table.each(UNCLAIMED if self._threads.has_subjects else "0")
        for row, _, record in records:
            subject = self._threads.first_held(record.names)
            is_theirs = subject and any(
                map(self._threads.is_blind, self._threads.holding([subject]))
            )
            if is_theirs and (effect := self._unrequested(record, subject)):
                yield row, effect, "subject"

    def _paid_twice(self) -> Placed:
        """In a plain log, a subject names one effect even if nothing else is known of it."""
        for row, log, record in self._table.each(
            f"{UNCLAIMED} AND (kind, subject, money) IN (SELECT kind, subject, money FROM records "
            f"WHERE {UNCLAIMED} GROUP BY kind, subject, money HAVING count(*) > 1)"
        ):
            is_ours = not self._requests.kinds or self._is_asked_for(record, self._calibration(log))
            effect = is_ours and not record.provider and self._unrequested(record, record.subject)
            if effect:
                yield row, effect, "subject"

    def _unrequested(self, record: Record, subject: str | None) -> str | None:
        """The id that the effect would have if it had been declared, unless it was."""
        effect = stable_id("declared", record.kind, subject)
        return None if self._requests.has_effect(effect) else effect

    def _doubt_rejected(self, log: LogAccount) -> None:
        """A row that cannot be read is a gap in the threads of its subject, or else the case's."""
        for row in log.intake.rejected:
            about = self._requests.with_subject(row.subject) if row.subject else []
            self._doubted.update(request.effect for request in about)
            holders = self._threads.holding([row.subject] if row.subject else [])
            threads = [*(request.thread for request in about), *holders]
            log.gaps.unreadable(row, threads or [None])
            if not about:
                # It could be about any effect, so no missing record proves anything.
                log.coverage.is_whole = False

    def _store_doubts(self) -> None:
        db = self._db
        changed = self._doubted ^ {effect for (effect,) in db.execute("SELECT * FROM doubted")}
        db.executemany("INSERT OR IGNORE INTO stale_effects VALUES (?)", zip(changed))
        db.executemany("DELETE FROM doubted WHERE effect = ?", zip(changed))
        db.executemany("INSERT INTO doubted VALUES (?)", zip(changed & self._doubted))

    def _tally(self) -> None:
        for log, money, has_effect, placed, count in self._db.execute(
            "SELECT r.log, money, effect NOT NULL AS has, basis NOT NULL AS placed, count(*) "
            "FROM records r LEFT JOIN placements USING (row) "
            "WHERE status = 'done' GROUP BY r.log, money, has, placed"
        ):
            intake = self._logs[log]
            part = (
                intake.matched if has_effect else intake.ambiguous if placed else intake.unmatched
            )
            part.add(rows.money_of(money), count)

    def _calibration(self, log: int) -> LogCalibration:
        return self._logs[log].coverage.calibration
