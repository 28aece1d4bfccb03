"""A table of text under named columns, whatever kind of file held it."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TextIO

from msgspec import Struct

from twice_audit._masking import mask
from twice_audit.model.errors import AuditError, Question

HEADER_WITHIN_LINES = 100
PART_ROWS = 1000
_LONGEST_QUOTE = 40
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_TOTAL = re.compile(
    r"\b((grand ?|sub-?)?tota(ls?|le|ux|al)|sum|\w*summe|gesamt\w*|insgesamt|som[am]e?|suma)\b"
    r"|合計|总计|итого"
)
# What a formula that failed shows, such as #N/A, #DIV/0! or #WERT!.
_FORMULA_ERROR = re.compile(r"#(N/?[ABDV]|[\u00a1\u00bf]?[^\W\d][\w/]*[!?])")
# In the cells of a line that is no text, or was split at the wrong separator.
_MISREAD = re.compile("[\ufffd\0;\t|]")
# A line of sums has nothing under these, unless its label is there.
_OF_EVERY_RECORD = ("created", "kind", "type", "object")
_OF_FEW_VALUES = ("kind", "type", "status", "currency")


@dataclass(frozen=True)
class LogFile:
    """A file on disk or in an archive."""

    # For messages.
    path: Path
    # What a pointer to one of its rows begins with.
    name: str
    size: int
    open: Callable[[], BinaryIO]

    def text(self) -> TextIO:
        return io.TextIOWrapper(self.open(), self._encoding or "utf-8", errors="replace")

    @cached_property
    def _encoding(self) -> str | None:
        # Slow to load, and most of an audit's processes read no log.
        import chardet

        with self.open() as file:
            return chardet.detect(
                file.read(),
                max_bytes=self.size + 1,
                include_encodings=_ENCODINGS,
                no_match_encoding="utf-8",
            )["encoding"]


class Row(Struct, frozen=True, gc=False):
    number: int
    # By field. A damaged row holds only the cells whose column is still certain.
    cells: dict[str, str]
    damage: str | None = None
    references: tuple[str, ...] = ()
    # Whether it is no entry: a line that is labelled as one of sums, or a caption such as units.
    is_caption: bool = False
    # Which of the exports that were joined into its file it is from.
    export: int = 0


class Layout(Struct, frozen=True):
    """The headings that each field may have. The first whose cell is not empty is read."""

    required: Mapping[str, tuple[str, ...]]
    optional: Mapping[str, tuple[str, ...]] = {}
    # How the headings begin or end whose cells are other names for a row's subject.
    references: tuple[str, ...] = ()
    # The rows that a JSON object stands for, if not just itself.
    unpack: Callable[[dict[str, Any]], Iterable[dict[str, Any]]] | None = None

    def missing(self, names: Collection[str]) -> list[str]:
        """`names` have been through `heading`."""
        fields = self.required.values()
        return [spelled[0] for spelled in fields if not any(heading(s) in names for s in spelled)]


class Header:
    """A layout's fields, found among a table's headings."""

    def __init__(self, path: Path, layout: Layout, names: Sequence[str]) -> None:
        self.layout = layout
        self.names = names
        self._places: list[tuple[str, int]] = []
        for field, spellings in {**layout.required, **layout.optional}.items():
            for name in map(heading, spellings):
                if names.count(name) > 1:
                    raise AuditError(f"{path}: two columns are named {name}. Rename or remove one.")
                if name in names:
                    self._places.append((field, names.index(name)))
        # Cells of few different values first, since `heading` remembers those.
        self._by_variety = sorted(self._places, key=lambda place: place[0] not in _OF_FEW_VALUES)
        starts = tuple(map(heading, layout.references))
        self._references = [
            at for at, name in enumerate(names) if name.startswith(starts) or name.endswith(starts)
        ]

    def repeats(self, cells: Sequence[str]) -> bool:
        """Exports that were joined into one file repeat their header."""
        for _, at in self._by_variety:
            if at >= len(cells) or heading(cells[at]) != self.names[at]:
                return False
        return True

    def row(self, number: int, cells: Sequence[str], export: int, damage: str | None = None) -> Row:
        named: dict[str, str] = {}
        width = len(cells)
        for field, at in self._places:
            if at < width and not named.get(field):
                named[field] = cell = tidy(cells[at])
                if _is_error(cell):
                    damage = damage or f"the formula under {field} has no value ({quoted(cell)})"
                    del named[field]
        names = (tidy(cells[at]) for at in self._references if at < width)
        references = tuple(name for name in names if name and not _is_error(name))
        is_caption = not named.get("created", "")[:1].isdigit() and (
            (all(_says_nothing(named.get(f)) for f in _OF_EVERY_RECORD) and _has_label(cells))
            or not (damage or named.get("id") or named.get("subject") or _has_digit(cells))
        )
        return Row(number, named, damage, references, is_caption, export)


class Table(Protocol):
    path: Path
    name: str
    layout: Layout

    def rows(self) -> Iterator[Row]:
        """Every row that is not empty, from the top each time it is called."""


def parts_of(table: Table) -> Iterator[tuple[object, Iterable[Row]]]:
    """Its rows, some at a time, each time with all that they are made from."""
    rows = table.rows()
    while some := list(islice(rows, PART_ROWS)):
        yield some, some


class HeaderSearch:
    """Tries lines as the header of each layout, and remembers which came nearest."""

    def __init__(self, path: Path, layouts: Sequence[Layout]) -> None:
        self._path = path
        self._layouts = layouts
        self._nearest: list[str] = []
        self._most_found = 0
        self._is_empty = True
        # The line with the most cells that could be headings.
        self._wordiest: dict[str, str] = {}
        self._most_words = 1

    def header(self, cells: Collection[str]) -> Header | None:
        names = list(map(heading, cells))
        self._weigh(cells, names)
        while names and not names[-1]:
            names.pop()
        self._is_empty = self._is_empty and not names
        for layout in self._layouts:
            missing = layout.missing(names)
            if not missing:
                return Header(self._path, layout, names)
            found = len(layout.required) - len(missing)
            is_near = found >= max(len(missing), 2) or len(self._layouts) == 1
            if is_near and (found > self._most_found or not self._nearest):
                self._nearest, self._most_found = missing, found
        return None

    def failure(self) -> AuditError:
        if self._is_empty:
            return AuditError(f"{self._path}: the file is empty. Export the provider's log again.")
        text = f"Twice does not know the columns of {self._path}."
        question = Question(str(self._path), "columns", text, self._wordiest)
        return AuditError(self._why(), question=question)

    def _weigh(self, cells: Collection[str], names: Sequence[str]) -> None:
        if _MISREAD.search("".join(cells)):
            return
        counts = Counter(names)
        words = [name for name in names if name[:1].isalpha() and name.isprintable()]
        if len(words) > self._most_words:
            once = (c for c, name in zip(cells, names, strict=True) if name and counts[name] == 1)
            self._wordiest, self._most_words = dict.fromkeys(map(tidy, once), ""), len(words)

    def _why(self) -> str:
        if len(self._layouts) == 1:
            fields = self._layouts[0].required.items()
            keys = (f"`{field}`" for field, spelled in fields if spelled[0] in self._nearest)
            return (
                f"{self._path}: no column is named {' or '.join(self._nearest)}. Correct "
                f"{' and '.join(keys)} under [provider_log.columns] in twice.toml."
            )
        problem = (
            f"no column is named {' or '.join(self._nearest)}."
            if self._nearest
            else f"not a provider log, as none of its first {HEADER_WITHIN_LINES} lines is a "
            "header that Twice knows. Save the log as CSV or as xlsx."
        )
        return (
            f"{self._path}: {problem} To read a table with other headings, give them under "
            "[provider_log.columns] in twice.toml."
        )


def _is_error(cell: str) -> bool:
    return cell[:1] == "#" and cell.isupper() and bool(_FORMULA_ERROR.fullmatch(cell))


def _says_nothing(cell: str | None) -> bool:
    return not cell or (not cell[0].isdigit() and bool(_TOTAL.search(cell.lower())))


def _has_digit(cells: Sequence[str]) -> bool:
    return any(map(str.isdigit, "".join(cells)))


def _has_label(cells: Sequence[str]) -> bool:
    """Words such as "Total refunds" are a label only at the start: later, they may be a payee."""
    said = [keyword(cell) for cell in map(tidy, cells) if cell]
    return any(map(_TOTAL.search, said[:1])) or any(map(_TOTAL.fullmatch, said))


def is_blank(cells: Sequence[str]) -> bool:
    """An empty row, or a rule of dashes."""
    return not any(tidy(cell).strip("-=_*`") for cell in cells)


def tidy(cell: str) -> str:
    """A cell without the padding and the invisible differences that saving a file can add."""
    if cell.isascii():
        return cell.strip(" \t\r\n\0")
    return unicodedata.normalize("NFC", cell.strip("\ufeff\u200b\0").strip())


def number_text(number: Decimal) -> str:
    """A number that a file holds as one. A fourth decimal keeps 1.234 from reading two ways."""
    text = str(number)
    return f"{text}0" if text[-4:-3] == "." and text[-3:].isdigit() else text


@lru_cache(maxsize=1024)
def keyword(cell: str) -> str:
    """A word such as a status, however it was typed."""
    return unicodedata.normalize("NFKC", cell).lower().rstrip(".:")


@lru_cache(maxsize=4096)
def heading(cell: str) -> str:
    return " ".join(keyword(tidy(cell)).replace("_", " ").split())


def quoted(cell: str) -> str:
    """A cell as a message shows it: short, and on one line."""
    cell = mask(cell[:600])
    shown = "".join(c if c.isprintable() else " " for c in cell[:_LONGEST_QUOTE])
    return f'"{shown}..."' if len(cell) > _LONGEST_QUOTE else f'"{shown}"'
