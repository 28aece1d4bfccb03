"""A CSV file as people save it: any common separator, and perhaps a title above the header."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from twice_audit._errors import AuditError
from twice_audit._sources.provider_logs.tables import Row, keyword, tidy

LONGEST_LINE = 100_000
HEADER_WITHIN_LINES = 100
MOST_LINES_IN_A_ROW = 100

_SEPARATORS = ",;\t|"
_UNDECODABLE = "\ufffd"
_SAVE_AS_CSV = "Save the log as CSV in UTF-8."


class _Header(Struct, frozen=True):
    line: int
    separator: str
    names: list[str]


class CsvTable:
    """The named columns of a CSV file. Rows are numbered by the line on which they start."""

    def __init__(self, path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        self.path = path
        self._header = _find_header(path, required)
        names = self._header.names
        self._positions = {n: names.index(n) for n in (*required, *optional) if n in names}
        for name in self._positions:
            if names.count(name) > 1:
                raise AuditError(f"{path}: two columns are named {name}. Rename or remove one.")

    def rows(self) -> Iterator[Row]:
        header = self._header
        lines = islice(_lines(self.path), header.line, None)
        for number, cells, damage in _split_rows(lines, header):
            # Exports that were joined into one file repeat their header.
            if any(cells) and not self._is_header(cells):
                yield self._row(number, cells, damage)

    def _is_header(self, cells: list[str]) -> bool:
        return all(
            at < len(cells) and keyword(cells[at]) == name for name, at in self._positions.items()
        )

    def _row(self, number: int, cells: list[str], damage: str | None) -> Row:
        width = len(self._header.names)
        if len(cells) < width or any(cells[width:]):
            damage = damage or f"the header has {width} cells and this row has {len(cells)}"
            # A short row may be cut in its last cell. In a long one, any cell may have moved.
            cells = cells[:-1] if len(cells) < width else []
        named = {name: cells[at] for name, at in self._positions.items() if at < len(cells)}
        if _UNDECODABLE in "".join(named.values()):
            damage = "its text is not UTF-8"
            named = {name: cell for name, cell in named.items() if _UNDECODABLE not in cell}
        return Row(number, named, damage)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), 1):
                if len(line.removesuffix("\n")) > LONGEST_LINE:
                    raise AuditError(
                        f"{path}, row {number}: longer than the limit of {LONGEST_LINE:,} "
                        f"characters. {_SAVE_AS_CSV}"
                    )
                yield number, line
    except OSError as error:
        raise AuditError(f"{path}: {error.strerror}. Check the provider log's path.") from error


def _find_header(path: Path, required: Sequence[str]) -> _Header:
    # A pipe would not do: the file is read more than once.
    if not path.is_file():
        problem = "not a regular file" if path.exists() else "no such file"
        raise AuditError(f"{path}: {problem}. Give the path of the provider's log, a CSV file.")
    missing = list(required)
    empty = True
    for number, line in islice(_lines(path), HEADER_WITHIN_LINES):
        empty = empty and line.isspace()
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = [keyword(tidy(cell)) for cell in cells]
            missing = min(missing, [name for name in required if name not in names], key=len)
            if not missing:
                while not names[-1]:
                    names.pop()
                return _Header(number, separator, names)
    if empty:
        raise AuditError(f"{path}: the file is empty. Export the provider's log again.")
    columns = ", ".join(required)
    if len(missing) < len(required):
        raise AuditError(
            f"{path}: no column is named {' or '.join(missing)}. A provider log needs {columns}."
        )
    raise AuditError(
        f"{path}: not a provider log, as none of its first {HEADER_WITHIN_LINES} lines names the "
        f"columns {columns}. {_SAVE_AS_CSV}"
    )


def _split_rows(
    lines: Iterator[tuple[int, str]], header: _Header
) -> Iterator[tuple[int, list[str], str | None]]:
    """Each row's number, cells and damage. A stray quote costs its own line and no other."""
    separator = header.separator
    put_back: deque[tuple[int, str]] = deque()

    def next_line() -> tuple[int, str] | None:
        return put_back.popleft() if put_back else next(lines, None)

    def lines_of_row(taken: list[tuple[int, str]]) -> Iterator[str]:
        """Feeds the parser while a quote is open, but never a second line that is a whole row."""
        whole_rows = 0
        while True:
            line = taken[-1][1]
            whole_rows += line.count(separator) >= len(header.names) - 1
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
        yield number, list(map(tidy, cells)), damage
