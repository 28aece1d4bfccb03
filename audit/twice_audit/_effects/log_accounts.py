"""The account of each provider log's rows, and the gaps that it leaves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from msgspec import Struct

from twice_audit._effects.coverage import Coverage
from twice_audit._effects.log_calibration import LogCalibration
from twice_audit._settings import ProviderLogSettings
from twice_audit.model.base import Controls, Gap, Money, Pointer, Source, Tally
from twice_audit.model.provider import Reach, Record, RejectedRow
from twice_audit.model.wording import counted, moment, money

_MAX_POINTERS = 20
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
    """What reading a log, or a part of one, gave beside its records."""

    name: str = ""
    format: str = ""
    provider: str | None = None
    kinds: set[str] = set()
    first: int | None = None
    last: int | None = None
    read: Tally = _NOTHING
    rejected: list[RejectedRow] = []
    lack: str | None = None
    zone_is_unknown: bool = False
    widest_spread: int = 0
    reach: Reach = Reach()
    notes: tuple[str, ...] = ()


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


def open_accounts(logs: Sequence[ProviderLogSettings], intakes: list[Intake]) -> list[LogAccount]:
    """All the exports of one provider share a calibration."""
    shared = {each.provider: LogCalibration(each.provider) for each in intakes if each.provider}
    return [
        LogAccount(log, intake, shared.get(intake.provider or "") or LogCalibration(None))
        for log, intake in zip(logs, intakes, strict=True)
    ]


class LogGaps:
    """The rows of one log that are in doubt, gathered into one gap of each sort for each thread."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._counts: Counter[tuple[str, str | None]] = Counter()
        self._pointers: dict[tuple[str, str | None], list[Pointer]] = defaultdict(list)
        self._examples: dict[tuple[str, str | None], str] = {}

    def unreadable(self, row: RejectedRow, threads: Iterable[str | None]) -> None:
        self._add("rows", threads, row.pointer, row.reason.rstrip("."))

    def ambiguous(self, record: Record, threads: Iterable[str | None]) -> None:
        amount = f" of {money(record.money)}" if record.money else ""
        example = f"a {record.kind}{amount} at {moment(record.time)}"
        self._add("ambiguous", threads, record.pointer, example)

    def found(self, lack: str | None) -> Iterator[tuple[Gap, tuple[str, ...]]]:
        """Each with its thread, or with none if it is the whole case's."""
        if lack:
            what = f"{self._name} is incomplete: {lack}. That a record is not in it proves nothing."
            fix = "Export all of it into one file, with each page appended to the one before."
            yield Gap(f"incomplete:{self._name}", what, fix), ()
        for (sort, thread), count in self._counts.items():
            pointers = self._pointers[sort, thread]
            example = f"{pointers[0].at}: {self._examples[sort, thread]}"
            if sort == "rows":
                what = f"{counted(count, 'row')} of {self._name} could not be read, and may show"
                what += f" a duplicate ({example})."
                fix = "Correct it, or export the log again."
            else:
                what = f"{counted(count, 'record')} of {self._name} may be this thread's, and the"
                what += f" evidence does not settle it ({example})."
                fix = (
                    "Give an export that has the provider's ids or the keys, and have the app note "
                    "each id with `call.applied(id)`."
                )
            gap = Gap(f"{sort}:{self._name}", what, fix, evidence=tuple(pointers))
            yield gap, (thread,) if thread else ()

    def _add(
        self, sort: str, threads: Iterable[str | None], pointer: Pointer, example: str
    ) -> None:
        for thread in dict.fromkeys(threads):
            self._counts[sort, thread] += 1
            self._examples.setdefault((sort, thread), example)
            if len(pointers := self._pointers[sort, thread]) < _MAX_POINTERS:
                pointers.append(pointer)
