"""One provider log, taken into the index, and the account of its rows."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from twice_audit._effects.coverage import Coverage
from twice_audit._effects.dialect import Dialect
from twice_audit._index.progress import Progress, reported
from twice_audit._index.record_table import RecordTable
from twice_audit._records.base import Controls, Money, Source, Tally
from twice_audit._records.provider import Record, RejectedRow
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs import ProviderLog
from twice_audit._sources.provider_logs.extract import LogExtract

_UNKNOWN_ZONE = (
    "It does not say which time zone its times are in, so each is taken as good to a day only. "
    "Set `time_zone` in twice.toml."
)


class Sum:
    """Rows, and their amounts without signs."""

    def __init__(self) -> None:
        self.rows = 0
        self._sums: dict[str, Decimal] = defaultdict(Decimal)

    def add(self, money: Money | None, rows: int = 1) -> None:
        self.rows += rows
        if money:
            self._sums[money.currency] += abs(money.amount) * rows

    def tally(self, less: Iterable["Sum"] = ()) -> Tally:
        rows, sums = self.rows, self._sums.copy()
        for part in less:
            rows -= part.rows
            for currency, amount in part._sums.items():
                sums[currency] -= amount
        return Tally(rows, tuple(Money(sums[code], code) for code in sorted(sums) if sums[code]))


class LogIntake:
    def __init__(
        self, settings: ProviderLogSettings, log: ProviderLog | LogExtract, dialect: Dialect
    ) -> None:
        self._path = settings.path
        self._log = log
        kinds = {kind.lower() for kind in (log.format.kind, settings.kind) if kind}
        self.coverage = Coverage(Path(settings.path).name, dialect, settings.period, kinds)
        if isinstance(log, LogExtract):
            kinds.update(log.kinds)
            self.coverage = Coverage(log.name, dialect, settings.period, kinds, log.first, log.last)
        self.rejected: list[RejectedRow] = []
        self.lack: str | None = None
        self._read = Sum()
        self.matched, self.ambiguous, self.unmatched = Sum(), Sum(), Sum()

    def read(self, number: int, table: RecordTable, progress: Progress) -> None:
        coverage = self.coverage
        for row in reported(self._log, progress, f"Reading {coverage.name}", None):
            self._read.add(row.money)
            if isinstance(row, RejectedRow):
                self.rejected.append(row)
                continue
            if row.time:
                coverage.first = min(coverage.first or row.time, row.time)
                coverage.last = max(coverage.last or row.time, row.time)
            if isinstance(row, Record):
                coverage.kinds.add(row.kind)
                table.add(number, row)
        self.lack = self._log.lack()
        coverage.is_whole = not self.lack

    def source(self) -> Source:
        rejected = Sum()
        for row in self.rejected:
            rejected.add(row.money)
        records = (self.matched, self.ambiguous, self.unmatched)
        notes = (self.lack and f"It is incomplete: {self.lack}.", self._zone_note())
        return Source(
            "provider-log",
            self._path,
            read=sum(part.rows for part in records),
            rejected=rejected.rows,
            first=self.coverage.first,
            last=self.coverage.last,
            notes=tuple(filter(None, notes)),
            controls=Controls(
                format=self._log.format.name,
                read=self._read.tally(),
                skipped=self._read.tally(less=(rejected, *records)),
                rejected=rejected.tally(),
                matched=self.matched.tally(),
                ambiguous=self.ambiguous.tally(),
                unmatched=self.unmatched.tally(),
            ),
        )

    def _zone_note(self) -> str | None:
        return _UNKNOWN_ZONE if self._log.zone_is_unknown else None
