"""Excel workbooks in which numbers are numbers, times are times, and text is never a formula."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

import xlsxwriter

from twice_audit.model.base import Money
from twice_audit.model.wording import as_datetime, plain_amount

# What Excel allows, less the header.
_MOST_ROWS = 1_048_575
_ROWS_MEASURED = 100


class Sheet(NamedTuple):
    name: str
    header: Sequence[str]
    # Times must be in UTC, since a cell has no zone. Say so in the header.
    rows: Iterable[Sequence[object]]

    @classmethod
    def of(cls, name: str, header: str, rows: Iterable[Sequence[object]]) -> "Sheet":
        return cls(name, header.split(", "), rows)


def number(money: Money) -> Decimal:
    return Decimal(plain_amount(money.amount, money.currency))


def priced(money: Money | None) -> tuple[Decimal | None, str | None]:
    return (number(money), money.currency) if money else (None, None)


def time_cell(time: int | None) -> datetime | None:
    return None if time is None else as_datetime(time)


def write_workbook(sheets: Iterable[Sheet], out: BinaryIO) -> None:
    """Rows are written as they come. Those that one sheet cannot hold go on to another."""
    options = {
        "constant_memory": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    with xlsxwriter.Workbook(out, options) as book:
        for name, header, rows in sheets:
            rest, part = iter(rows), 1
            while (first := list(islice(rest, min(_ROWS_MEASURED, _MOST_ROWS)))) or part == 1:
                sheet = book.add_worksheet(name if part == 1 else f"{name} {part}")
                _start(book, sheet, header, first)
                _fill(book, sheet, chain(first, islice(rest, _MOST_ROWS - len(first))))
                part += 1


def _start(book: Any, sheet: Any, header: Sequence[str], sample: list[Sequence[object]]) -> None:
    sheet.add_write_handler(str, _write_text)
    for column, values in enumerate(zip(header, *sample, strict=True)):
        widest = max(19 if isinstance(v, datetime) else len(str(v)) for v in values)
        sheet.set_column(column, column, min(widest + 3, 60))
    sheet.write_row(0, 0, header, book.add_format({"bold": True, "bottom": 1}))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, _MOST_ROWS, len(header) - 1)


def _fill(book: Any, sheet: Any, rows: Iterable[Sequence[object]]) -> None:
    amounts = [book.add_format({"num_format": f"#,##{0:.{places}f}"}) for places in range(9)]
    for line, row in enumerate(rows, 1):
        for column, value in enumerate(row):
            if isinstance(value, Decimal):
                places = len(f"{value:f}".partition(".")[2])
                sheet.write_number(line, column, value, amounts[min(places, len(amounts) - 1)])
            else:
                sheet.write(line, column, value)


def _write_text(sheet: Any, row: int, column: int, text: str, style: object = None) -> Any:
    # XlsxWriter takes a string of this shape for XML of its own making, and would not escape it.
    if text.startswith("<r>"):
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:32_000])
    # Its -2, for a string cut to Excel's limit, would end a row early.
    sheet.write_string(row, column, text, style)
    return 0
