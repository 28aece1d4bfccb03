"""A table's rows, made into records."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from twice.formats.profiles import Profiles
from twice.formats.profiles.profile import Profile
from twice_audit._ids import stable_id
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs.amounts import MoneyColumns
from twice_audit._sources.provider_logs.dates import TimeColumns
from twice_audit._sources.provider_logs.formats.format import Format, word
from twice_audit._sources.provider_logs.tables import Row, Table, quoted
from twice_audit.model.base import Money, Pointer
from twice_audit.model.errors import AuditError
from twice_audit.model.provider import Record, RejectedRow, SkippedRow, Status

T = TypeVar("T")

# What a spreadsheet makes of a long numeric id. Different records would then share one id.
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
# With decimals, or in thousands. A shorter one may be a version or an address.
_ID_AS_NUMBER = re.compile(r"(\d{6,})[.,]0{1,2}|([1-9]\d{0,2}(?:[.,'\s]\d{3}){4,})(?:[.,]00?)?")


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
        self._alike: Counter[str] = Counter()

    @property
    def has_looked_around(self) -> bool:
        """Whether the reading of some row has depended on other rows."""
        return bool(self._alike) or self.times.column.has_asked or self._amounts.column.has_asked

    def read(self, rows: Iterable[Row]) -> Iterator[Record | SkippedRow | RejectedRow]:
        self._alike.clear()
        for row in rows:
            if row.is_total:
                continue
            status = "done" if row.damage else self.format.status(row.cells)
            try:
                if status:
                    yield self._record(row, status)
                else:
                    yield self._skipped(row)
            except ValueError as error:
                if status == "failed" and not row.cells.get("id"):
                    yield self._skipped(row)
                else:
                    yield self._rejected(row, str(error))

    def _record(self, row: Row, status: Status) -> Record:
        if row.damage:
            raise ValueError(row.damage)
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
        references = (cells.get("intent"), *row.references)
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
            references=tuple({name: 0 for name in references if name and name != subject}),
            has_id=bool(given),
            entry=cells.get("entry") or None,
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

    def _skipped(self, row: Row) -> SkippedRow:
        # A log is not refused over the spelling of a row that is no effect.
        time = _maybe(self.times.read, row)
        return SkippedRow(time[0] if time else None, _maybe(self._money, row))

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
