"""JSON and JSON Lines as a table: each object is a row, and its dotted keys are the headings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from twice.formats.otlp import name_prefix
from twice_audit._sources.provider_logs.tables import (
    HEADER_WITHIN_LINES,
    Header,
    HeaderSearch,
    Layout,
    LogFile,
    Row,
    heading,
    number_text,
)
from twice_audit.model.errors import AuditError

LARGEST_DOCUMENT = 200_000_000
# How a JSON file begins, and a CSV file with "[Refunds]" for a title does not.
OPENING = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')

_DEEPEST = 6
_DAMAGED = object()
_decoder = msgspec.json.Decoder(float_hook=Decimal)


class Page(NamedTuple):
    oldest: int
    has_more: bool


class JsonTable:
    """Rows are numbered by their line in JSON Lines, and else by their place in the list."""

    def __init__(self, file: LogFile, layouts: Sequence[Layout]) -> None:
        self.path, self.name, self._file = file.path, file.name, file
        self._documents = None if _has_lines(file) else _whole(file)
        self.layout = self._recognise(layouts)
        self._header = lru_cache(maxsize=256)(self._header_of)

    def rows(self) -> Iterator[Row]:
        for number, item, export in self._objects():
            if not isinstance(item, dict):
                yield Row(number, {}, "it is not a JSON object")
                continue
            unpacked = self.layout.unpack(item) if self.layout.unpack else [item]
            for cells in filter(None, map(_flat, unpacked)):
                yield self._header(tuple(cells)).row(number, list(cells.values()), export)

    def _header_of(self, keys: tuple[str, ...]) -> Header:
        return Header(self.path, self.layout, list(map(heading, keys)))

    def _recognise(self, layouts: Sequence[Layout]) -> Layout:
        """An object may leave out its empty keys, so those of the first few are taken together."""
        first = list(islice(self._objects(), HEADER_WITHIN_LINES))
        search = HeaderSearch(self.path, layouts)
        if not first:
            return layouts[0]
        objects = (_flat(item) for _, item, _ in first if isinstance(item, dict))
        if header := search.header({heading(key): 0 for cells in objects for key in cells}):
            return header.layout
        raise search.failure()

    def _objects(self) -> Iterator[tuple[int, Any, int]]:
        """Those of lists and of pages such as {"data": [...]}, each with its number and export."""
        count = export = 0
        self.pages: list[Page] = []
        pages = self.pages
        for line, document in self._documents or _lines(self._file):
            for part in document if isinstance(document, list) else [document]:
                page = _page(part) if isinstance(part, dict) else None
                for item in [part] if page is None else page:
                    count += 1
                    yield line if line and item is document else count, item, export
                if page is not None:
                    has_more = part.get("has_more") is True
                    times = (item.get("created") for item in page if isinstance(item, dict))
                    oldest = min((time for time in times if isinstance(time, int)), default=0)
                    pages.append(Page(oldest, has_more))
                    export += not has_more


def lacks_pages(pages: Iterable[Page]) -> bool:
    """A listing runs from new to old. One that was cut off is not ended by a newer one's end."""
    cut_at = None
    for oldest, has_more in pages:
        if has_more:
            cut_at = oldest if cut_at is None else min(cut_at, oldest)
        elif not cut_at or oldest <= cut_at:
            cut_at = None
    return cut_at is not None


def _page(document: dict[str, Any]) -> list[Any] | None:
    if isinstance(data := document.get("data"), list):
        return data
    lists = [value for value in document.values() if isinstance(value, list)]
    others = [value for value in document.values() if isinstance(value, str)]
    # A row that happens to hold a list has its own id, time and so on beside it.
    is_page = len(lists) == 1 and len(others) < 3 and "id" not in document
    return lists[0] if is_page and all(isinstance(item, dict) for item in lists[0]) else None


def _flat(item: dict[str, Any], prefix: str = "", depth: int = 0) -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in item.items():
        if isinstance(value, dict):
            if depth < _DEEPEST:
                cells.update(_flat(value, name_prefix(prefix + key) or ".", depth + 1))
        elif isinstance(value, Decimal):
            cells[prefix + key] = number_text(value)
        else:
            cells[prefix + key] = "" if value is None or isinstance(value, list) else str(value)
    return cells


def _has_lines(file: LogFile) -> bool:
    """The second line is tried too, since the first may be the damaged one."""
    with file.text() as text:
        opening = text.read(100).lstrip()
    if not opening.startswith("{") or opening.splitlines()[0].strip() == "{":
        return False
    first = [value for _, value in islice(_lines(file), 2)]
    return len(first) == 2 and any(isinstance(value, dict) for value in first)


def _lines(file: LogFile) -> Iterator[tuple[int, Any]]:
    with file.text() as text:
        for number, line in enumerate(iter(lambda: text.readline(LARGEST_DOCUMENT + 1), ""), 1):
            _check_size(file, len(line))
            try:
                documents = _decoder.decode_lines(line.removeprefix("\ufeff"))
            except (ValueError, ArithmeticError, RecursionError):
                documents = [_DAMAGED]
            yield from ((number, document) for document in documents)


def _whole(file: LogFile) -> list[tuple[int, Any]]:
    """One document, or several that were appended to one another."""
    _check_size(file, file.size)
    try:
        with file.text() as text:
            return [(0, document) for document in _decoder.decode_lines(text.read())]
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise AuditError(f"{file.path}: {error}. Give only whole JSON documents.") from error


def _check_size(file: LogFile, size: int) -> None:
    if size > LARGEST_DOCUMENT:
        raise AuditError(
            f"{file.path}: larger than the limit of {LARGEST_DOCUMENT // 10**6} MB for one JSON "
            "document. Save it as JSON Lines, with one object on each line."
        )
