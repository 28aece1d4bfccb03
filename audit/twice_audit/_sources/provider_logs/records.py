"""A table's rows, made into records."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from twice.formats.profiles import Profiles
from twice.formats.profiles.profile import Profile
from twice_audit._ids import stable_id
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs.amounts import MoneyColumns, spellings
from twice_audit._sources.provider_logs.csv_table import CsvTable
from twice_audit._sources.provider_logs.dates import ZONE_DOUBT, TimeColumns
from twice_audit._sources.provider_logs.formats.format import Format, word
from twice_audit._sources.provider_logs.tables import Row, Table, keyword, parts_of, quoted, tidy
from twice_audit.model.base import Money, Pointer
from twice_audit.model.errors import AuditError
from twice_audit.model.provider import Charge, Record, RejectedRow, SkippedRow, Status, Stretch

T = TypeVar("T")
LogRow = Record | SkippedRow | RejectedRow

# Providers state no bound. This allows for a few working days, a weekend and a holiday.
SETTLEMENT_LAG = 7 * 86_400 * 10**9

# What a spreadsheet makes of a long numeric id. Different records would then share one id.
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_EPOCH_SECONDS = re.compile(r"[1-8][0-9]{9}")
# An order's or an invoice's number in a description, and no part of an address or a date.
_NUMBERED = re.compile(r"(?<![\w@./-])(?=[A-Za-z_-]{0,20}\d)[\w-]{4,40}(?![\w@/-]|\.\w)")
_DIGIT = re.compile(r"\d")
# With decimals, or in thousands. A shorter one may be a version or an address.
_ID_AS_NUMBER = re.compile(r"(\d{6,})[.,]0{1,2}|([1-9]\d{0,2}(?:[.,'\s]\d{3}){4,})(?:[.,]00?)?")


class Outline(Struct):
    """What some rows show of their table as a whole."""

    # The first and last time of each export, account and batch.
    times_of: dict[tuple[int, str, str], list[int]] = {}
    # Of the rows that have an amount and are no effects.
    skipped_types: dict[str, int] = {}
    zone_is_unknown: bool = False
    # Whether what was made of them holds whatever the table's other rows are.
    stands_alone: bool = False

    def add(self, part: "Outline") -> None:
        for name, times in part.times_of.items():
            both = times + self.times_of.get(name, [])
            self.times_of[name] = [min(both), max(both)]
        for type, rows in part.skipped_types.items():
            self.skipped_types[type] = self.skipped_types.get(type, 0) + rows
        self.zone_is_unknown |= part.zone_is_unknown


class Part(NamedTuple):
    """Some rows of a log. Before asking for the next, add its outline to `whole`."""

    # Plain values. If they are the same, and it stood alone, it need not be read again.
    content: object
    read: Callable[[], tuple[list[LogRow], Outline]]
    whole: Outline


class RecordReader:
    def __init__(
        self, table: Table, format: Format, settings: ProviderLogSettings, profiles: Profiles
    ) -> None:
        self.table = table
        self.format = format
        # An export that is in UTC stays so, whatever zone the account is in.
        zone = settings.time_zone if format.is_local or not format.provider else None
        self.times = TimeColumns(table, settings.date_order, zone, is_local=format.is_local)
        self._amounts = MoneyColumns(table, settings.decimal_mark, settings.currency)
        self._minor = Profile(units="minor", decimals=profiles.named(format.provider).decimals)
        self._needed = [
            name for name in ("id", "created", "kind") if name in format.layout.required
        ]
        words = {"succeeded": settings.succeeded, "failed": settings.failed}
        self._words = {keyword(tidy(w)): means for means in words for w in words[means] or ()}
        self._alike: Counter[str] = Counter()
        self._in_parts: dict[tuple[int, str, Status], Record] = {}
        # Of all the parts so far.
        self.outline = Outline()

    @property
    def stretches(self) -> Iterator[Stretch]:
        for (_, account, batch), (first, last) in self.outline.times_of.items():
            is_numbered = batch.isdecimal() and len(batch) < 10
            number = (account, int(batch)) if is_numbered else None
            yield Stretch(first + ZONE_DOUBT * self.outline.zone_is_unknown, last, number)

    @property
    def lag(self) -> int:
        in_batches = self.format.is_settlement or any(batch for *_, batch in self.outline.times_of)
        return SETTLEMENT_LAG * in_batches

    def parts(self) -> Iterator[Part]:
        table, self.outline, self._in_parts = self.table, Outline(), {}
        self._alike.clear()
        for content, rows in table.parts() if isinstance(table, CsvTable) else parts_of(table):
            read = partial(self._read_part, rows)
            yield Part((table.name, self.format.name, content), read, self.outline)
        if self._in_parts:
            yield Part(None, lambda: (list(self._in_parts.values()), Outline()), self.outline)

    def _read_part(self, rows: Iterable[Row]) -> tuple[list[LogRow], Outline]:
        read: list[LogRow] = []
        outline, in_parts, self.times.zone_is_unknown = Outline(), self._in_parts, False
        for row in rows:
            if row.is_caption or (_may_be_sum(row) and row.number in self._sums):
                continue
            found = self._read(row, outline)
            if not isinstance(found, RejectedRow) and found.time:
                _reach(outline, row, found.time)
            if not (isinstance(found, Record) and found.measure == "part"):
                read.append(found)
            elif earlier := in_parts.get(name := (row.export, found.id, found.status)):
                in_parts[name] = replace(earlier, money=_sum(earlier.money, found.money))
                read.append(SkippedRow(found.time, None))
            else:
                in_parts[name] = found
        asked = self.times.column.has_asked or self._amounts.has_asked or "_sums" in vars(self)
        outline.stands_alone = not (asked or self._alike or in_parts)
        outline.zone_is_unknown = self.times.zone_is_unknown
        return read, outline

    def _read(self, row: Row, outline: Outline) -> LogRow:
        status = None
        if prepare := self.format.prepare:
            row = replace(row, cells=prepare(row.cells))
        try:
            if status := self._status(row):
                return self._record(row, status)
        except ValueError as error:
            if status != "failed" or row.cells.get("id"):
                return self._rejected(row, str(error))
        # A log is not refused over the spelling of a row that is no effect.
        time, money = _maybe(self.times.read, row), _maybe(self._money, row)
        if status or not (id := _as_issued(self.format.charge(row.cells))):
            if not status and row.cells.get("amount") and (type := row.cells.get("type")):
                outline.skipped_types[type] = outline.skipped_types.get(type, 0) + 1
            return SkippedRow(time[0] if time else None, money)
        try:
            charge = self._charge(row, id, time[0], money) if time and money else None
        except ValueError as error:
            return self._rejected(row, str(error))
        if not charge and "refunded" in row.cells:
            return self._rejected(row, "its time or its amount cannot be read")
        return SkippedRow(time[0] if time else None, money, charge)

    def _charge(self, row: Row, id: str, time: int, money: Money) -> Charge:
        cells, refunded = row.cells, None
        if cells.get("refunded"):
            refunded = self._amounts.read(replace(row, cells=cells | {"amount": cells["refunded"]}))
        return Charge(
            id=id,
            entry=cells.get("entry") or cells.get("id"),
            intent=cells.get("intent") or None,
            time=time,
            money=Money(abs(money.amount), money.currency),
            measure=self.format.measure(cells),
            pointer=Pointer("record", id, self._place(row)),
            customer=cells.get("customer") or None,
            references=_references(row, id),
            refunded=abs(refunded.amount) if refunded else None,
        )

    def _status(self, row: Row) -> Status | None:
        cells = row.cells
        if row.damage:
            raise ValueError(row.damage)
        if cells.get("type") == "" and cells.get("amount"):
            raise ValueError("it has an amount, and does not say of what type it is")
        if self._words and (means := self._words.get(word(cells, "status"))):
            cells = cells | {"status": means}
        return self.format.status(cells)

    @cached_property
    def _sums(self) -> set[int]:
        """The rows with no label whose amount is that of all above, or of all since a subtotal."""
        found = set()
        # By currency, by type and of all.
        whole: dict[str, Decimal] = defaultdict(Decimal)
        part: dict[str, Decimal] = defaultdict(Decimal)
        for row in self.table.rows():
            amounts = spellings(row.cells.get("amount", ""))
            if row.is_caption or _may_be_sum(row):
                if not amounts.isdisjoint([*whole.values(), *part.values()]):
                    found.add(row.number)
                if row.is_caption or row.number in found:
                    part.clear()
            elif money := _maybe(self._amounts.read, row):
                for name in ("all", money.currency.lower(), f"type {word(row.cells, 'type')}"):
                    whole[name] += money.amount
                    part[name] += money.amount
        return found

    def _record(self, row: Row, status: Status) -> Record:
        cells = row.cells
        for name in self._needed:
            if not cells.get(name):
                raise ValueError(f"the cell under {name} is empty")
        given, subject = _as_issued(cells.get("id")), _as_issued(cells.get("subject"))
        if cells.get("id") and not given:
            raise ValueError(f"a spreadsheet has rounded the id to {quoted(cells['id'])}")
        if status == "failed":
            # All that matters of it is which record it is.
            money, (time, spread) = _maybe(self._paid, row), _maybe(self.times.read, row) or (0, 0)
        else:
            money, (time, spread) = self._paid(row), self.times.read(row)
        kind = self._kind(row)
        id = given or cells.get("entry") or self._name_for(time, kind, subject, money)
        return Record(
            id=id,
            time=time,
            kind=kind,
            subject=subject,
            money=money,
            key=cells.get("key") or None,
            pointer=Pointer("record", id, self._place(row)),
            spread=spread,
            status=status,
            provider=self.format.provider,
            references=_references(row, subject, cells.get("intent")),
            has_id=bool(given),
            entry=cells.get("entry") or None,
            measure=self.format.measure(cells),
            customer=cells.get("customer") or None,
        )

    def _name_for(self, time: int, kind: str, subject: str | None, money: Money | None) -> str:
        """Equal rows of one file are several effects; in another file, they are the same ones."""
        content = stable_id(
            time, kind, subject, money and (money.amount.normalize(), money.currency)
        )
        self._alike[content] += 1
        return f"row-{content}-{self._alike[content]}"

    def _money(self, row: Row) -> Money | None:
        money = self._amounts.read(row)
        if not money or self.format.units == "major":
            return money
        whole = money.amount == int(money.amount)
        if not (whole and (major := self._minor.money(str(int(money.amount)), money.currency))):
            raise ValueError(f"{quoted(row.cells['amount'])} is not an amount in minor units")
        return Money(*major)

    def _paid(self, row: Row) -> Money | None:
        money, sign = self._money(row), self.format.sign
        if not money:
            if self.format.provider:
                raise ValueError("it has no amount")
            return None
        if money.amount and sign != "either" and (money.amount < 0) != (sign == "negative"):
            found = "negative" if money.amount < 0 else "positive"
            raise ValueError(
                f"the amount {quoted(row.cells['amount'])} is {found}, as a reversal's is"
            )
        return Money(abs(money.amount), money.currency) if money.amount.is_signed() else money

    def _rejected(self, row: Row, reason: str) -> RejectedRow:
        return RejectedRow(
            Pointer("file", self.table.path.name, self._place(row)),
            reason,
            self._kind(row) or None,
            _as_issued(row.cells.get("subject")),
            None if row.damage else _maybe(self._money, row),
        )

    def _kind(self, row: Row) -> str:
        return word(row.cells, "kind") or self.format.kind or ""

    def _place(self, row: Row) -> str:
        return f"{self.table.name}:{row.number}"


def _reach(outline: Outline, row: Row, time: int) -> None:
    cells = row.cells
    # An event may tell of a refund from long before the export begins.
    if "logged" in cells and _EPOCH_SECONDS.fullmatch(cells["logged"]):
        time = int(cells["logged"]) * 10**9
    name = row.export, cells.get("account", ""), cells.get("batch", "")
    known = outline.times_of.setdefault(name, [time, time])
    if time > known[1]:
        known[1] = time
    elif time < known[0]:
        known[0] = time


def _references(row: Row, own: str | None, intent: str | None = None) -> tuple[str, ...]:
    mentioned = _NUMBERED.findall(row.cells.get("description", "")[:200])
    return tuple(
        {name: 0 for name in (intent, *row.references, *mentioned) if name and name != own}
    )


def _may_be_sum(row: Row) -> bool:
    """Whether it has an amount, and nothing that names an effect or its time."""
    cells = row.cells
    if cells.get("subject") or cells.get("key") or not cells.get("amount"):
        return False
    return not any(_DIGIT.search(cells.get(field, "")) for field in ("id", "entry", "created"))


def _sum(one: Money | None, other: Money | None) -> Money | None:
    return Money(one.amount + other.amount, one.currency) if one and other else one or other


def _maybe(read: Callable[[Row], T], row: Row) -> T | None:
    try:
        return read(row)
    except (ValueError, AuditError):
        return None


def _as_issued(id: str | None) -> str | None:
    """An id without the looks that a spreadsheet gives a number. None if it has lost digits."""
    if not id or not id[0].isdigit():
        return id or None
    if found := _ID_AS_NUMBER.fullmatch(id):
        return re.sub(r"\D", "", found[1] or found[2])
    return None if _ROUNDED_ID.fullmatch(id) else id
