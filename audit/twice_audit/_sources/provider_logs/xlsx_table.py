"""The sheets of an Excel workbook."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import reduce
from itertools import islice
from typing import BinaryIO

from python_calamine import CalamineSheet, CalamineWorkbook

from twice_audit._sources.provider_logs.tables import (
    HEADER_WITHIN_LINES,
    Header,
    HeaderSearch,
    Layout,
    LogFile,
    Row,
    is_blank,
    number_text,
)
from twice_audit.model.errors import AuditError

MOST_CELLS = 20_000_000

_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)\d""")
_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*(\d{1,18})""")
_ERROR_TYPE = re.compile(rb"""t=["']e["'](?=[^<>]{0,200}>\s*<(?:\w+:)?[fv]\b)""")
# As a program writes it, until a spreadsheet has opened and saved the file.
_UNCALCULATED = re.compile(rb'(<c r="\w+")(?: s="\d+"| t="n")*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_DIGITS_KEPT = 15


class XlsxTable:
    def __init__(self, file: LogFile, sheet: CalamineSheet, line: int, header: Header) -> None:
        self.path, self.name = file.path, file.name
        self.layout = header.layout
        self.sheet = sheet
        self._line = line
        self._header = header

    def rows(self) -> Iterator[Row]:
        export = 0
        for number, cells in islice(_lines(self.sheet), self._line, None):
            if self._header.repeats(cells):
                export += 1
            elif not is_blank(cells):
                yield self._header.row(number, cells, export)


def open_workbook(
    file: LogFile, archive: zipfile.ZipFile, layouts: Sequence[Layout], left_out: list[str]
) -> list[XlsxTable]:
    """Every sheet that has a header. The others are added to `left_out`."""
    # A sheet is loaded as a full grid, so one far-off cell in a small file can fill memory.
    if sum(_grid(archive.read(part)) for part in archive.infolist()) > MOST_CELLS:
        raise AuditError(
            f"{file.path}: larger than the limit of {MOST_CELLS:,} cells, counting empty ones. "
            "Save the log as CSV."
        )
    search = HeaderSearch(file.path, layouts)
    tables = []
    with (
        _with_errors_as_text(archive) or file.open() as opened,
        CalamineWorkbook.from_filelike(opened) as book,
    ):
        for sheet in map(book.get_sheet_by_name, book.sheet_names):
            for number, cells in islice(_lines(sheet), HEADER_WITHIN_LINES):
                if header := search.header(cells):
                    tables.append(XlsxTable(file, sheet, number, header))
                    break
            else:
                left_out += [sheet.name] * bool(sheet.height)
    if not tables:
        raise search.failure()
    for table in tables[1:]:
        table.name += f"[{table.sheet.name}]"
    return tables


def _with_errors_as_text(archive: zipfile.ZipFile) -> BinaryIO | None:
    """A copy, if one is needed. Calamine gives a formula with no value as an empty cell."""
    changed = {}
    for name in archive.namelist():
        xml = archive.read(name) if "worksheets/" in name else b""
        shown = _ERROR_TYPE.sub(b't="str"', xml)
        shown = _UNCALCULATED.sub(rb'\1 t="str"><v>#UNCALCULATED!</v></c>', shown)
        if shown != xml:
            changed[name] = shown
    if not changed:
        return None
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
        for name in dict.fromkeys(archive.namelist()):
            written.writestr(name, changed.get(name) or archive.read(name))
    copy.seek(0)
    return copy


def _grid(xml: bytes) -> int:
    columns = (letters.upper()[:8] for letters in set(_COLUMN.findall(xml)))
    width = max((reduce(lambda n, c: n * 26 + c - 64, name, 0) for name in columns), default=0)
    return width * max(map(int, set(_ROW.findall(xml))), default=0)


def _lines(sheet: CalamineSheet) -> Iterator[tuple[int, list[str]]]:
    for number, values in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        yield number, list(map(_text, values))


def _text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if value.is_integer() and abs(value) < 2**53 and (abs(value) < 10**_DIGITS_KEPT or value % 10):
        return str(int(value))
    # An id whose last digits Excel has made zeros comes out as 4.5E+15, and is then rejected.
    return number_text(Decimal(f"{value:.{_DIGITS_KEPT}g}"))
