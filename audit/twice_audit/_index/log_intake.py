"""One provider log, taken into the index, and the account of its rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from pathlib import Path

from msgspec import Struct

from twice_audit._effects.coverage import Coverage
from twice_audit._effects.log_calibration import LogCalibration
from twice_audit._index.log_gaps import LogGaps
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs import ProviderLog
from twice_audit._sources.provider_logs.extract import LogExtract
from twice_audit.model.base import Controls, Money, Source, Tally
from twice_audit.model.provider import Reach, Record, RejectedRow, SkippedRow

_UNKNOWN_ZONE = (
    "It does not say which time zone its times are in, so each is taken as good to a day only. "
    "Set `time_zone` in twice.toml."
)
_NOTHING = Tally(0, ())


class Sum:
    """Rows, and their amounts without signs."""

    def __init__(self, so_far: Tally = _NOTHING) -> None:
        self.rows = so_far.rows
        self.sums = defaultdict(Decimal, {each.currency: each.amount for each in so_far.sums})

    def add(self, money: Money | None, rows: int = 1) -> None:
        self.rows += rows
        if money:
            self.sums[money.currency] += abs(money.amount) * rows

    def tally(self) -> Tally:
        sums = self.sums
        return Tally(self.rows, tuple(Money(sums[c], c) for c in sorted(sums) if sums[c]))


def _rest(whole: Tally, parts: Iterable[Sum]) -> Tally:
    rest = Sum(whole)
    for part in parts:
        rest.rows -= part.rows
        for currency, amount in part.sums.items():
            rest.sums[currency] -= amount
    return rest.tally()


class Intake(Struct, kw_only=True):
    """What reading a log gave, beside its records. It is kept until the file changes."""

    name: str
    format: str
    provider: str | None
    kinds: set[str]
    first: int | None = None
    last: int | None = None
    read: Tally = _NOTHING
    rejected: list[RejectedRow] = []
    lack: str | None = None
    zone_is_unknown: bool = False
    reach: Reach = Reach()
    notes: tuple[str, ...] = ()


def new_intake(log: ProviderLog | LogExtract, settings: ProviderLogSettings) -> Intake:
    kinds = {kind.lower() for kind in (log.format.kind, settings.kind) if kind}
    name, format = Path(settings.path).name, log.format
    intake = Intake(name=name, format=format.name, provider=format.provider, kinds=kinds)
    if isinstance(log, LogExtract):
        kinds.update(log.kinds)
        intake.name, intake.first, intake.last = log.name, log.first, log.last
    return intake


def take_in(
    intake: Intake,
    log: ProviderLog | LogExtract,
    rows: Iterable[Record | SkippedRow | RejectedRow],
    add: Callable[[Record], object],
) -> None:
    """`rows` are all of the log's, or those that `intake` has not had."""
    read = Sum(intake.read)
    for row in rows:
        read.add(row.money)
        if isinstance(row, RejectedRow):
            intake.rejected.append(row)
            continue
        if row.time:
            intake.first = min(intake.first or row.time, row.time)
            intake.last = max(intake.last or row.time, row.time)
        if isinstance(row, Record):
            intake.kinds.add(row.kind)
            add(row)
    intake.read, intake.lack = read.tally(), log.lack()
    intake.reach, intake.notes = log.reach, log.notes
    intake.zone_is_unknown |= log.zone_is_unknown


class LogAccount:
    def __init__(
        self, settings: ProviderLogSettings, intake: Intake, calibration: LogCalibration
    ) -> None:
        self._path = settings.path
        self.intake = intake
        period = intake.first, intake.last
        self.coverage = Coverage(
            intake.name,
            calibration,
            settings.period,
            intake.kinds,
            *period,
            is_whole=not intake.lack,
            reach=intake.reach,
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
            *intake.notes,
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
