"""A CSV file as people save it: any common separator, and perhaps a title above the header."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from twice_audit._sources.provider_logs import tables
from twice_audit._sources.provider_logs.tables import (
    HEADER_WITHIN_LINES,
    Header,
    HeaderSearch,
    Layout,
    LogFile,
    Row,
    is_blank,
    tidy,
)
from twice_audit.model.errors import AuditError

LONGEST_LINE = 100_000
MOST_LINES_IN_A_ROW = 100

_SEPARATORS = ",;\t|"
_UNDECODABLE = "\ufffd"
# A row's number, cells and damage.
_Split = tuple[int, list[str], str | None]


class CsvTable:
    """Rows are numbered by the line on which they start."""

    def __init__(self, file: LogFile, layouts: Sequence[Layout]) -> None:
        self.path, self.name, self._file = file.path, file.name, file
        self._line, self._separator, self._header = _find_header(file, layouts)
        self.layout = self._header.layout

    def rows(self) -> Iterator[Row]:
        return (row for _, rows in self.parts() for row in rows)

    def parts(self) -> Iterator[tuple[object, Iterator[Row]]]:
        """As `tables.parts_of`, with no row made until it is asked for."""
        header, export = self._header, 0
        lines = islice(_lines(self._file), self._line, None)
        split = _split_rows(lines, self._separator, len(header.names))
        while some := list(islice(split, tables.PART_ROWS)):
            headers = [number for number, cells, _ in some if header.repeats(cells)]
            yield (header.names, export, some), self._rows(some, export, set(headers))
            export += len(headers)

    def _rows(self, split: list[_Split], export: int, headers: set[int]) -> Iterator[Row]:
        for number, cells, damage in split:
            if number in headers:
                export += 1
            elif not is_blank(cells):
                yield self._row(number, cells, export, damage)

    def _row(self, number: int, cells: list[str], export: int, damage: str | None) -> Row:
        width = len(self._header.names)
        if len(cells) < width or any(map(tidy, cells[width:])):
            damage = damage or f"the header has {width} cells and this row has {len(cells)}"
            # A short row may be cut in its last cell. In a long one, any cell may have moved.
            cells = cells[:-1] if len(cells) < width else []
        row = self._header.row(number, cells, export, damage)
        if _UNDECODABLE not in "".join(row.cells.values()):
            return row
        sound = {name: cell for name, cell in row.cells.items() if _UNDECODABLE not in cell}
        return Row(number, sound, "it has bytes that are not text")


def _lines(file: LogFile) -> Iterator[tuple[int, str]]:
    with file.text() as text:
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
            if len(line.removesuffix("\n")) > LONGEST_LINE:
                raise AuditError(
                    f"{file.path}, row {number}: longer than the limit of {LONGEST_LINE:,} "
                    "characters. Save the log as CSV."
                )
            yield number, line


def _find_header(file: LogFile, layouts: Sequence[Layout]) -> tuple[int, str, Header]:
    search = HeaderSearch(file.path, layouts)
    for number, line in islice(_lines(file), HEADER_WITHIN_LINES):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if header := search.header(cells):
                return number, separator, header
    raise search.failure()


def _split_rows(lines: Iterator[tuple[int, str]], separator: str, width: int) -> Iterator[_Split]:
    """A stray quote costs its own line and no other."""
    put_back: deque[tuple[int, str]] = deque()

    def next_line() -> tuple[int, str] | None:
        return put_back.popleft() if put_back else next(lines, None)

    def lines_of_row(taken: list[tuple[int, str]]) -> Iterator[str]:
        """Feeds the parser while a quote is open, but never a second line that is a whole row."""
        whole_rows = 0
        while True:
            line = taken[-1][1]
            whole_rows += line.count(separator) >= width - 1
            if whole_rows > 1:
                return
            yield line
            if len(taken) == MOST_LINES_IN_A_ROW or not (following := next_line()):
                return
            taken.append(following)

    for number, line in iter(next_line, None):
        cells, damage = line.split(separator), None
        if '"' in line:
            taken = [(number, line)]
            feed = lines_of_row(taken)
            try:
                cells = next(
                    csv.reader(feed, delimiter=separator, skipinitialspace=True, strict=True)
                )
            except csv.Error:
                put_back.extendleft(reversed(taken[1:]))
                cells = line.replace('"', "").split(separator)
                damage = "a quote is not closed where its cell ends"
        yield number, cells, damage
