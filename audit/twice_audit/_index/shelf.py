"""Spans sorted on disk, so that memory does not grow with the case."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from twice_audit._index.rows import pack, unpack
from twice_audit._sources.spans.folder import Damage
from twice_audit.model.base import Gap
from twice_audit.model.spans import ForeignSpan, Span

# Where spans and gaps go that belong to no one thread. LangGraph allows no empty thread id.
NO_THREAD = ""

# A thread or a trace, the digest of some of what it holds, and that packed.
Parcel = tuple[str, int, bytes]


class Staged(Struct, array_like=True, gc=False):
    spans: list[Span] = []
    gaps: list[Gap] = []
    # What must be added to `spans` to make the number of distinct spans that were read.
    unjoined: int = 0


class Sorter:
    """Spans by thread. Other tracers' wait by trace: only a whole trace shows whose they are."""

    def __init__(self) -> None:
        self.threads: dict[str, Staged] = defaultdict(Staged)
        self.traces: dict[str, list[ForeignSpan]] = defaultdict(list)

    def add_damage(self, damage: Damage) -> None:
        for thread in damage.threads or (NO_THREAD,):
            self.threads[thread].gaps.append(damage.gap)


def parcels(contents: Mapping[str, object]) -> list[Parcel]:
    packed = ((key, pack(content)) for key, content in contents.items())
    return [(key, xxh3_64_intdigest(body) >> 1, body) for key, body in packed]


def whole(bodies: Iterable[bytes]) -> Staged:
    staged = Staged()
    for body in bodies:
        part = unpack(body, Staged)
        staged.spans += part.spans
        staged.gaps += part.gaps
        staged.unjoined += part.unjoined
    return staged


class Shelf:
    """A table of parcels, each from some part of an origin, such as a file."""

    def __init__(self, db: sqlite3.Connection, table: str) -> None:
        self._db = db
        self._table = table
        self._moves = f"{table}_moves"
        db.execute(f"CREATE TEMP TABLE {self._moves} (key TEXT, digest INTEGER, change INTEGER)")

    def put(self, origin: str, part: int, parcels: list[Parcel]) -> None:
        db = self._db
        rows = ((origin, part, *parcel) for parcel in parcels)
        db.executemany(f"INSERT INTO {self._table} VALUES (?, ?, ?, ?, ?)", rows)
        db.executemany(f"INSERT INTO {self._moves} VALUES (?, ?, 1)", (p[:2] for p in parcels))

    def drop(self, origin: str, from_part: int = 0) -> None:
        rows, values = f"FROM {self._table} WHERE origin = ? AND part >= ?", (origin, from_part)
        self._db.execute(f"INSERT INTO {self._moves} SELECT key, digest, -1 {rows}", values)
        self._db.execute(f"DELETE {rows}", values)

    @property
    def changed(self) -> str:
        """A query for the keys that hold something else than before. What was put back is not."""
        return f"SELECT DISTINCT key FROM {self._moves} GROUP BY key, digest HAVING sum(change)"

    def under(self, keys: str, ranks: Mapping[str, int]) -> Iterator[tuple[str, list[bytes]]]:
        """Each key in a temporary table, in order, with its bodies in their origins' order."""
        rows = self._db.execute(
            f"SELECT keys.id, origin, shelf.rowid, body FROM {keys} keys "
            f"LEFT JOIN {self._table} shelf ON key = keys.id ORDER BY keys.id"
        )
        for key, found in groupby(rows, itemgetter(0)):
            held = [row for row in found if row[1]]
            held.sort(key=lambda row: (ranks.get(row[1], len(ranks)), *row[1:3]))
            yield key, [row[3] for row in held]
