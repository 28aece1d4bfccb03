"""One provider log, taken into the index, and the account of its rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from pathlib import Path

from msgspec import Struct

from twice_audit._effects.coverage import Coverage
from twice_audit._effects.dialect import Dialect
from twice_audit._index.log_gaps import LogGaps
from twice_audit._index.progress import Progress, reported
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
        self.sums: dict[str, Decimal] = defaultdict(Decimal)

    def add(self, money: Money | None, rows: int = 1) -> None:
        self.rows += rows
        if money:
            self.sums[money.currency] += abs(money.amount) * rows

    def tally(self) -> Tally:
        return _tally(self.rows, self.sums)


def _rest(whole: Tally, parts: Iterable[Sum]) -> Tally:
    rows, sums = whole.rows, defaultdict(Decimal, {m.currency: m.amount for m in whole.sums})
    for part in parts:
        rows -= part.rows
        for currency, amount in part.sums.items():
            sums[currency] -= amount
    return _tally(rows, sums)


def _tally(rows: int, sums: dict[str, Decimal]) -> Tally:
    return Tally(rows, tuple(Money(sums[code], code) for code in sorted(sums) if sums[code]))


class Intake(Struct, kw_only=True):
    """What reading a log gave, beside its records. It is kept until the file changes."""

    name: str
    format: str
    provider: str | None
    kinds: set[str]
    first: int | None = None
    last: int | None = None
    read: Tally = Tally(0, ())
    rejected: list[RejectedRow] = []
    lack: str | None = None
    zone_is_unknown: bool = False


def take_in(
    log: ProviderLog | LogExtract,
    settings: ProviderLogSettings,
    add: Callable[[Record], None],
    progress: Progress,
) -> Intake:
    kinds = {kind.lower() for kind in (log.format.kind, settings.kind) if kind}
    name, format = Path(settings.path).name, log.format
    intake = Intake(name=name, format=format.name, provider=format.provider, kinds=kinds)
    if isinstance(log, LogExtract):
        kinds.update(log.kinds)
        intake.name, intake.first, intake.last = log.name, log.first, log.last
    read = Sum()
    for row in reported(log, progress, f"Reading {intake.name}", None):
        read.add(row.money)
        if isinstance(row, RejectedRow):
            intake.rejected.append(row)
            continue
        if row.time:
            intake.first = min(intake.first or row.time, row.time)
            intake.last = max(intake.last or row.time, row.time)
        if isinstance(row, Record):
            kinds.add(row.kind)
            add(row)
    intake.read, intake.lack, intake.zone_is_unknown = read.tally(), log.lack(), log.zone_is_unknown
    return intake


class LogAccount:
    def __init__(self, settings: ProviderLogSettings, intake: Intake, dialect: Dialect) -> None:
        self._path = settings.path
        self.intake = intake
        period = intake.first, intake.last
        self.coverage = Coverage(
            intake.name, dialect, settings.period, intake.kinds, *period, is_whole=not intake.lack
        )
        self.gaps = LogGaps(intake.name)
        self.matched, self.ambiguous, self.unmatched = Sum(), Sum(), Sum()

    def source(self) -> Source:
        intake, rejected = self.intake, Sum()
        for row in intake.rejected:
            rejected.add(row.money)
        records = (self.matched, self.ambiguous, self.unmatched)
        notes = (
            intake.lack and f"It is incomplete: {intake.lack}.",
            _UNKNOWN_ZONE * intake.zone_is_unknown,
        )
        return Source(
            "provider-log",
            self._path,
            read=sum(part.rows for part in records),
            rejected=rejected.rows,
            first=self.coverage.first,
            last=self.coverage.last,
            notes=tuple(filter(None, notes)),
            controls=Controls(
                format=intake.format,
                read=intake.read,
                skipped=_rest(intake.read, (rejected, *records)),
                rejected=rejected.tally(),
                matched=self.matched.tally(),
                ambiguous=self.ambiguous.tally(),
                unmatched=self.unmatched.tally(),
            ),
        )
