"""The plain provider log: a CSV file with one row for each thing that the provider did."""

import re
from collections.abc import Iterator
from pathlib import Path

from twice_audit._records.base import Pointer
from twice_audit._records.provider import Record, RejectedRow
from twice_audit._settings import ProviderLogSettings
from twice_audit._sources.provider_logs.amounts import MoneyColumns
from twice_audit._sources.provider_logs.conventions import Column
from twice_audit._sources.provider_logs.csv_table import CsvTable
from twice_audit._sources.provider_logs.dates import time_column
from twice_audit._sources.provider_logs.tables import Row, keyword, quoted

_REQUIRED = ("id", "created", "kind", "subject", "amount", "currency")
_OPTIONAL = ("key", "status")
_DID_NOT_HAPPEN = re.compile(r"fail(ed|ure)?|cancel(l?ed)?|declined|denied|refused|rejected")
_TOTAL = re.compile(r"(grand |sub)?totals?|sum")
# What a spreadsheet makes of a long numeric id. Different records would then share one id.
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


def read_provider_log(settings: ProviderLogSettings) -> Iterator[Record | RejectedRow]:
    """The rows that happened, and those that cannot be read, in the file's order."""
    table = CsvTable(Path(settings.path), _REQUIRED, _OPTIONAL)
    times = time_column(table, "created", settings.date_order)
    amounts = MoneyColumns(table, "amount", "currency", settings.decimal_mark)
    name = table.path.name
    for row in table.rows():
        if not row.damage and _DID_NOT_HAPPEN.fullmatch(keyword(row.cells.get("status", ""))):
            continue
        at = f"{name}:{row.number}"
        try:
            yield _record(row, at, times, amounts)
        except ValueError as error:
            if not _is_total(row):
                kind, subject = keyword(row.cells.get("kind", "")), row.cells.get("subject")
                yield RejectedRow(
                    Pointer("file", name, at), str(error), kind or None, subject or None
                )


def _record(row: Row, at: str, times: Column[int], amounts: MoneyColumns) -> Record:
    if row.damage:
        raise ValueError(row.damage)
    cells = row.cells
    for name in ("id", "created", "kind"):
        if not cells[name]:
            raise ValueError(f"the cell under {name} is empty")
    if _ROUNDED_ID.fullmatch(cells["id"]):
        raise ValueError(f"a spreadsheet has rounded the id to {quoted(cells['id'])}")
    money = amounts.read(row)
    if money and money.amount < 0:
        raise ValueError(f"the amount {quoted(cells['amount'])} is negative, as a reversal's is")
    return Record(
        id=cells["id"],
        time=times.read(row),
        kind=keyword(cells["kind"]),
        subject=cells["subject"] or None,
        money=money,
        key=cells.get("key") or None,
        pointer=Pointer("record", cells["id"], at),
    )


def _is_total(row: Row) -> bool:
    labels = [
        cell for name, cell in row.cells.items() if cell and name not in ("amount", "currency")
    ]
    return len(labels) == 1 and bool(_TOTAL.fullmatch(keyword(labels[0])))
