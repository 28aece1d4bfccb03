"""A thread's joined rows, by column.

Making a string of every name would cost more than all the checks on them. Most threads have the
names of an earlier one, but for the ids. So only the ids are cut out of the text, and it is proved
that they, put into the earlier text, give this one.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from twice_audit._lazy import Picker, picker
from twice_audit._sources.checkpoints.rows import CheckpointCells, StoredThread, WriteCells
from twice_audit._sources.checkpoints.sqlite_table import Joined, split

# LangGraph means something by an id that begins with zeros or with f's, so those stay in the text.
_ID = re.compile(r"((?!0000|ffffffff)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_LEAST, _BEYOND = "0001", "ffffffff"
_BLURRED = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_MOST_KINDS, _PATTERNS_OF_A_KIND = 256, 4
_LONGEST_PATTERN = 16_000
_Saved = list[tuple[str, str, str | None, str]]
_Written = list[tuple[str, str, str, str, int, str, str]]
_decode_names = msgspec.json.Decoder(tuple[_Saved, _Written]).decode
_decode_rowids = msgspec.json.Decoder(list[int]).decode

# The columns that may hold ids: of the checkpoints, then of the writes. And the others.
_Names = tuple[list[Sequence[Any]], list[Sequence[Any]]]


class _Pattern:
    """The texts that fit one differ only in that each id is replaced by another of its own."""

    def __init__(self, text: str, names: _Names) -> None:
        linking, self._plain = names
        ids = {found[0]: slice(*found.span()) for found in _ID.finditer(text)}
        cells = {cell: None for column in linking for cell in column if cell not in ids}
        mixed = [cell for cell in cells if cell and _ID.search(cell)]
        parts = [_ID.split(each) for each in (text, *mixed)]
        fixed = {part: None for each in (cells, *parts) for part in each if part not in ids}
        self._fixed = tuple(part for part in fixed if part not in mixed)
        places = {cell: place for place, cell in enumerate((*ids, *self._fixed, *mixed))}

        def picking(cells: Sequence[Any]) -> Picker:
            return picker([places[cell] for cell in cells])

        self._cut = picker(list(ids.values()))
        self._text, *self._mixed = map(picking, parts)
        self._linking = list(map(picking, linking))

    def names_in(self, text: str) -> _Names | None:
        """None if it does not fit."""
        ids = self._cut(text)
        cells = ids + self._fixed
        if "".join(self._text(cells)) != text or len(set(ids)) < len(ids):
            return None
        if min(ids) < _LEAST or max(ids) >= _BEYOND:
            return None
        for parts in self._mixed:
            cells += ("".join(parts(cells)),)
        return [column(cells) for column in self._linking], self._plain


class _Kind:
    """The texts that are the same once their hexadecimal digits are blurred."""

    def __init__(self) -> None:
        self.patterns: list[_Pattern] = []
        self.misses = 0


@lru_cache(maxsize=_MOST_KINDS)
def _kind(blurred: int) -> _Kind:
    return _Kind()


def by_column(thread: str, saved: Joined, written: Joined) -> StoredThread | None:
    """None if a table has no rows, a value is large, or a cell is not of its column's type."""
    try:
        (checkpoints, bodies, metadata), (writes, contents) = split(saved), split(written)
        # By their first names: the order of the index would depend on tasks' ids.
        by_id, by_path = _sorter(checkpoints), _sorter(writes)
        tables = b"],[".join(by_id(checkpoints)), b"],[".join(by_path(writes))
        (linking, plain), pattern = _names_in(b"[[[%b]],[[%b]]]" % tables)
    except (ValueError, msgspec.DecodeError):
        return None
    ids, rowids = linking[1], by_path(_decode_rowids(b"[%b]" % written[1]))
    if list(ids) != sorted(set(ids)):
        return None
    order = sorted(range(len(rowids)), key=rowids.__getitem__)
    saved_cells = *linking[:3], plain[0], by_id(bodies), by_id(metadata), pattern
    written_cells = order, *linking[3:], *plain[1:], by_path(contents), pattern, written[3]
    return StoredThread(thread, CheckpointCells(*saved_cells), WriteCells(*written_cells))  # type: ignore[arg-type]


def _sorter(rows: list[bytes]) -> Picker:
    return picker(sorted(range(len(rows)), key=rows.__getitem__))


def _names_in(joined: bytes) -> tuple[_Names, _Pattern | None]:
    if len(joined) > _LONGEST_PATTERN:
        return _decoded(joined), None
    text, kind = joined.decode(), _kind(xxh3_64_intdigest(joined.translate(_BLURRED)))
    for pattern in kind.patterns:
        if names := pattern.names_in(text):
            return names, pattern
    names = _decoded(joined)
    kind.misses += 1
    # A pattern takes long to make, and many a text is met only once or twice.
    is_worthwhile = kind.misses % 3 == 0 and len(kind.patterns) < _PATTERNS_OF_A_KIND
    # The digits of an escape could pass for the start of an id.
    if is_worthwhile and "\\" not in text and _ID.search(text) and not _ID.search(str(names[1])):
        kind.patterns.append(_Pattern(text, names))
    return names, None


def _decoded(joined: bytes) -> _Names:
    saved, written = _decode_names(joined)
    ids, spaces, parents, formats = zip(*saved, strict=True)
    paths, homes, namespaces, tasks, *rest = zip(*written, strict=True)
    linking = [spaces, ids, [parent or None for parent in parents], namespaces, homes, tasks]
    return linking, [formats, paths, *rest]
