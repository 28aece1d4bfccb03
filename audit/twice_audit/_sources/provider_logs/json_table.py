"""JSON and JSON Lines as a table: each object is a row, and its dotted keys are the headings."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from twice_audit._sources.provider_logs.tables import (
    HEADER_WITHIN_LINES,
    Header,
    HeaderSearch,
    Layout,
    Row,
    heading,
    number_text,
)
from twice_audit.model.errors import AuditError

LARGEST_DOCUMENT = 200_000_000
# How a JSON file begins, and a CSV file with "[Refunds]" for a title does not.
OPENING = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*[{\]])')

_DEEPEST = 6
_DAMAGED = object()
_decode = msgspec.json.Decoder(float_hook=Decimal).decode

Unpacker = Callable[[dict[str, Any]], Iterable[dict[str, Any]]]


class JsonTable:
    """Rows are numbered by their line in JSON Lines, and else by their place in the list."""

    def __init__(self, path: Path, layouts: Sequence[Layout], unpack: Unpacker) -> None:
        """`unpack` gives the rows that one object stands for."""
        self.path = path
        self.name = path.name
        # Whether its last page says that there are more.
        self.has_more = False
        self._unpack = unpack
        self._document = None if _has_lines(path) else _whole(path)
        self.layout = self._recognise(layouts)
        self._header = lru_cache(maxsize=256)(self._header_of)

    def rows(self) -> Iterator[Row]:
        for number, cells in self._objects():
            if cells is None:
                yield Row(number, {}, "it is not a JSON object")
            elif cells:
                yield self._header(tuple(cells)).row(number, list(cells.values()))

    def _header_of(self, keys: tuple[str, ...]) -> Header:
        return Header(self.path, self.layout, list(map(heading, keys)))

    def _recognise(self, layouts: Sequence[Layout]) -> Layout:
        """An object may leave out its empty keys, so those of the first few are taken together."""
        first = list(islice(self._objects(), HEADER_WITHIN_LINES))
        search = HeaderSearch(self.path, layouts)
        if not first:
            return layouts[0]
        if header := search.header({heading(key): 0 for _, cells in first for key in cells or ()}):
            return header.layout
        raise search.failure()

    def _objects(self) -> Iterator[tuple[int, dict[str, str] | None]]:
        count = 0
        for line, document in (
            _lines(self.path) if self._document is None else [(0, self._document)]
        ):
            for item in self._items(document):
                count += 1
                number = line if line and item is document else count
                if isinstance(item, dict):
                    yield from ((number, _flat(row)) for row in self._unpack(item))
                else:
                    yield number, None

    def _items(self, document: Any) -> Iterator[Any]:
        """The objects of a list, of a page such as {"data": [...]}, or of a list of pages."""
        for part in document if isinstance(document, list) else [document]:
            page = _page(part) if isinstance(part, dict) else None
            if page is not None:
                self.has_more = part.get("has_more") is True
            yield from [part] if page is None else page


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
                cells.update(_flat(value, f"{prefix}{key}.", depth + 1))
        elif isinstance(value, Decimal):
            cells[prefix + key] = number_text(value)
        else:
            cells[prefix + key] = "" if value is None or isinstance(value, list) else str(value)
    return cells


def _has_lines(path: Path) -> bool:
    """The second line is tried too, since the first may be the damaged one."""
    with path.open("rb") as file:
        opening = file.read(100).removeprefix(BOM_UTF8).lstrip()
    if not opening.startswith(b"{") or opening.splitlines()[0].strip() == b"{":
        return False
    first = [value for _, value in islice(_lines(path), 2)]
    return len(first) == 2 and any(isinstance(value, dict) for value in first)


def _lines(path: Path) -> Iterator[tuple[int, Any]]:
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(LARGEST_DOCUMENT + 1), b""), 1):
            _check_size(path, len(line))
            if text := line.removeprefix(BOM_UTF8).strip():
                try:
                    yield number, _decode(text)
                except (ValueError, ArithmeticError, RecursionError):
                    yield number, _DAMAGED


def _whole(path: Path) -> Any:
    _check_size(path, path.stat().st_size)
    try:
        return _decode(path.read_bytes().removeprefix(BOM_UTF8))
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise AuditError(
            f"{path}: {error}. Give one whole JSON document in UTF-8, or one on each line."
        ) from error


def _check_size(path: Path, size: int) -> None:
    if size > LARGEST_DOCUMENT:
        raise AuditError(
            f"{path}: larger than the limit of {LARGEST_DOCUMENT // 10**6} MB for one JSON "
            "document. Save it as JSON Lines, with one object on each line."
        )
