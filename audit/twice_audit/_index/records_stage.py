"""The stage that reads the providers' logs and gives each record to its effect."""

import sqlite3
from collections.abc import Iterator, Sequence

from twice._profiles import Profiles
from twice_audit._effects.coverage import Coverage
from twice_audit._effects.dialect import Dialect
from twice_audit._effects.leftovers import Leftover, OpenRequests, Placement
from twice_audit._effects.matching import match_surely
from twice_audit._ids import stable_id
from twice_audit._index import rows, schema
from twice_audit._index.log_gaps import LogGaps
from twice_audit._index.log_intake import LogIntake
from twice_audit._index.lookup import RequestLookup, ThreadLookup
from twice_audit._index.progress import Progress, reported
from twice_audit._index.record_table import RecordTable
from twice_audit._records.base import Source
from twice_audit._records.provider import Orphan, Record, RejectedRow
from twice_audit._rules import check_orphan
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs.extract import open_log

_UNCLAIMED = "basis IS NULL AND status = 'done'"
# In the column `basis` of a record that has no effect.
_AMBIGUOUS = "ambiguous"

Placed = Iterator[tuple[int, str | None, str]]


class RecordsStage:
    def __init__(self, db: sqlite3.Connection, profiles: Profiles) -> None:
        self._db = db
        self._profiles = profiles
        self._requests = RequestLookup(db)
        self._threads = ThreadLookup(db)
        self._logs: list[LogIntake] = []
        self._gaps: list[LogGaps] = []
        self.table = RecordTable(db)
        # Effects that a row in doubt may have been about. That they have no record proves nothing.
        self.doubted: set[str] = set()

    @property
    def coverage(self) -> list[Coverage]:
        return [log.coverage for log in self._logs]

    @property
    def sources(self) -> list[Source]:
        return [log.source() for log in self._logs]

    def read(self, logs: Sequence[ProviderLogSettings], progress: Progress) -> None:
        """Comes first, so that a log which cannot be used is refused at once."""
        schema.add_indexes(self._db, ("records_by_id ON records (id)",))
        dialects: dict[str, Dialect] = {}
        for number, settings in enumerate(logs):
            log = open_log(settings, self._profiles)
            provider = log.format.provider
            dialect = dialects.setdefault(provider or settings.path, Dialect(provider))
            self._logs.append(intake := LogIntake(settings, log, dialect))
            self._gaps.append(LogGaps(intake.coverage.name))
            intake.read(number, self.table, progress)
        for number, reversal in self.table.fold(len(logs)):
            reason = "it takes back one of several refunds, and does not say which"
            self._logs[number].rejected.append(
                RejectedRow(reversal.pointer, reason, reversal.kind, None, reversal.money)
            )

    def match(self, progress: Progress) -> None:
        table = self.table
        table.assign(self._surely(progress))
        schema.add_indexes(self._db, schema.RECORD_INDEXES)
        table.assign(self._leftovers(progress))
        self._report_orphans(progress)
        table.assign(self._by_state())
        table.assign(self._paid_twice())
        for log, gaps in zip(self._logs, self._gaps, strict=True):
            self._doubt_rejected(log, gaps)
            gaps.store(self._db, log.lack)
        self._tally()

    def _surely(self, progress: Progress) -> Placed:
        records = self.table.each("status != 'reversal'" if self._requests.kinds else "0")
        for row, log, record in reported(records, progress, "Matching records", self.table.count()):
            if found := match_surely(record, self._requests):
                request, basis = found
                coverage = self._logs[log].coverage
                coverage.dialect.learn(record, request, basis)
                coverage.reached = max(coverage.reached, request.start)
                yield row, request.effect, basis

    def _leftovers(self, progress: Progress) -> Placed:
        if not self._db.execute(f"SELECT 1 FROM records WHERE {_UNCLAIMED} LIMIT 1").fetchone():
            return
        effects = self._requests.by_effect()
        open_requests = OpenRequests((rs, self.table.matches(rs[0].effect)) for rs in effects)
        leftovers = (
            Leftover(row, log, record, self._dialect(log))
            for row, log, record in self.table.each(f"{_UNCLAIMED} ORDER BY time, id")
        )
        for found in open_requests.place(reported(leftovers, progress, "Comparing amounts", None)):
            if isinstance(found, Placement):
                yield found.row, found.effect, found.basis
                continue
            leftover = found.leftover
            self.doubted.update(request.effect for request in found.requests)
            self._gaps[leftover.log].ambiguous(leftover.record, (r.thread for r in found.requests))
            yield leftover.row, None, _AMBIGUOUS

    def _report_orphans(self, progress: Progress) -> None:
        if not self._threads.recorded_period:
            return
        for _, log, record in reported(self.table.each(_UNCLAIMED), progress, "Orphans", None):
            dialect = self._dialect(log)
            if self._is_asked_for(record, dialect) and self._threads.were_watched(
                *dialect.on_our_clock(record)
            ):
                holders = self._threads.holding(record.names)
                if not any(map(self._threads.is_blind, holders)):
                    rows.put_findings(self._db, check_orphan(Orphan(record, holders)))

    def _is_asked_for(self, record: Record, dialect: Dialect) -> bool:
        """A provider does much that is no business of the graph's, such as taking payments."""
        kinds = self._requests.kinds
        if record.kind in kinds or any(kind == record.kind for kind, _ in dialect.kinds):
            return True
        # Runs that refunded nothing have named no kind, and any refund is then a surprise.
        return record.kind == "refund" and not any(kinds.values())

    def _by_state(self) -> Placed:
        """A thread that ran unrecorded, and whose state holds a record's subject, claims it."""
        records = self.table.each(_UNCLAIMED if self._threads.has_subjects else "0")
        for row, _, record in records:
            subject = self._threads.first_held(record.names)
            is_theirs = subject and any(
                map(self._threads.is_blind, self._threads.holding([subject]))
            )
            if is_theirs and (effect := self._unrequested(record, subject)):
                yield row, effect, "subject"

    def _paid_twice(self) -> Placed:
        """In a plain log, a subject names one effect even if nothing else is known of it."""
        for row, log, record in self.table.each(
            f"{_UNCLAIMED} AND (kind, subject, money) IN (SELECT kind, subject, money FROM records "
            f"WHERE {_UNCLAIMED} GROUP BY kind, subject, money HAVING count(*) > 1)"
        ):
            is_ours = not self._requests.kinds or self._is_asked_for(record, self._dialect(log))
            effect = is_ours and not record.provider and self._unrequested(record, record.subject)
            if effect:
                yield row, effect, "subject"

    def _unrequested(self, record: Record, subject: str | None) -> str | None:
        """The id that the effect would have if it had been declared, unless it was."""
        effect = stable_id("declared", record.kind, subject)
        return None if self._requests.has_effect(effect) else effect

    def _doubt_rejected(self, log: LogIntake, gaps: LogGaps) -> None:
        """A row that cannot be read is a gap in the threads of its subject, or else the case's."""
        for row in log.rejected:
            about = self._requests.with_subject(row.subject) if row.subject else []
            self.doubted.update(request.effect for request in about)
            holders = self._threads.holding([row.subject] if row.subject else [])
            gaps.unreadable(row, [*(request.thread for request in about), *holders] or [None])
            if not about:
                # It could be about any effect, so no missing record proves anything.
                log.coverage.is_whole = False

    def _tally(self) -> None:
        for log, money, has_effect, basis, count in self._db.execute(
            "SELECT log, money, effect IS NOT NULL AS has, basis, count(*) FROM records "
            "WHERE status = 'done' GROUP BY log, money, has, basis"
        ):
            intake = self._logs[log]
            part = intake.matched if has_effect else intake.ambiguous if basis else intake.unmatched
            part.add(rows.money_of(money), count)

    def _dialect(self, log: int) -> Dialect:
        return self._logs[log].coverage.dialect
