"""A table of text under named columns, whatever kind of file held it."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from msgspec import Struct

_LONGEST_QUOTE = 40


class Row(Struct, frozen=True, gc=False):
    number: int
    # By column name. A damaged row holds only the cells whose column is still certain.
    cells: dict[str, str]
    damage: str | None = None


class Table(Protocol):
    path: Path

    def rows(self) -> Iterator[Row]:
        """Every row that is not empty, from the top each time it is called."""


def tidy(cell: str) -> str:
    """A cell without the padding and the invisible differences that saving a file can add."""
    if cell.isascii():
        return cell.strip(" \t\r\n\0")
    return unicodedata.normalize("NFC", cell.strip("\ufeff\u200b\0").strip())


@lru_cache(maxsize=1024)
def keyword(cell: str) -> str:
    """A column's name or a word such as a status, however it was typed."""
    return unicodedata.normalize("NFKC", cell).lower().rstrip(".:")


def quoted(cell: str) -> str:
    """A cell as a message shows it: short, and on one line."""
    shown = "".join(c if c.isprintable() else " " for c in cell[:_LONGEST_QUOTE])
    return f'"{shown}..."' if len(cell) > _LONGEST_QUOTE else f'"{shown}"'
