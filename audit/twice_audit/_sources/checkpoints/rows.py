"""What a store of checkpoints gives: each thread's rows, as stored and not yet decoded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter
from typing import Any

from msgspec import Raw, Struct, msgpack
from xxhash import xxh3_64

from twice_audit._lazy import Lazy
from twice_audit.model.base import Gap

# A larger value stays in the database until it is asked for.
INLINE_BYTES = 16 * 1024
MAX_BYTES = 256 * 1024 * 1024
# No more threads are read in a transaction once it holds this many rows.
BATCH_ROWS = 500
# A store with less than a saver's whole history says so under this name in each checkpoint's
# metadata, where a pack carries it along. See `History.kept`.
KEPT = "twice.kept"


class Unreadable(Exception):
    """A value that cannot be decoded. The message is why, and completes "It is ..."."""


class Blob(Struct, frozen=True, gc=False):
    # The serializer's name for the format: msgpack, json, pickle, msgpack+aes ...
    type: str
    content: bytes | Raw | Callable[[], bytes]

    def load(self) -> bytes | Raw:
        return self.content() if callable(self.content) else self.content


class CheckpointRow(Struct, frozen=True, gc=False):
    namespace: str
    id: str
    parent: str | None
    body: Blob
    metadata: Blob


class WriteRow(Struct, frozen=True, gc=False):
    namespace: str
    checkpoint: str
    task: str
    # Empty in databases from before it was stored.
    path: str
    index: int
    channel: str
    value: Blob


@dataclass(eq=False)
class CheckpointCells(Lazy[CheckpointRow]):
    namespaces: Sequence[str]
    ids: Sequence[str]
    parents: Sequence[str | None]
    types: Sequence[str]
    bodies: Sequence[Any]
    metadata: Sequence[Any]
    # The same for threads whose names, in both tables, differ only by their ids.
    pattern: Hashable = None

    def __len__(self) -> int:
        return len(self.ids)

    def make(self) -> list[CheckpointRow]:
        blobs = map(Blob, self.types, self.bodies), map(Blob, repeat("json"), self.metadata)
        return list(map(CheckpointRow, self.namespaces, self.ids, self.parents, *blobs))


@dataclass(eq=False)
class WriteCells(Lazy[WriteRow]):
    # The columns' places, in the order in which the rows were saved.
    order: Sequence[int]
    namespaces: Sequence[str]
    checkpoints: Sequence[str]
    tasks: Sequence[str]
    paths: Sequence[str]
    indexes: Sequence[int]
    channels: Sequence[str]
    types: Sequence[str]
    contents: Sequence[Any]
    pattern: Hashable = None
    # All the contents as one, if the store has them so.
    joined: bytes | None = None

    def __len__(self) -> int:
        return len(self.order)

    def make(self) -> list[WriteRow]:
        names = self.namespaces, self.checkpoints, self.tasks, self.paths, self.indexes
        rows = list(map(WriteRow, *names, self.channels, map(Blob, self.types, self.contents)))
        return [rows[place] for place in self.order]


_of_checkpoint = attrgetter(
    "namespace", "id", "parent", "body.type", "body.content", "metadata.content"
)
_of_write = attrgetter(*WriteRow.__struct_fields__[:-1], "value.type", "value.content")


class StoredThread(Struct, frozen=True):
    thread: str
    # Oldest first.
    checkpoints: Sequence[CheckpointRow]
    # In the order in which they were saved.
    writes: Sequence[WriteRow]
    # Values kept outside their checkpoint, by namespace, channel and version.
    blobs: dict[tuple[str, str, str], Blob] = {}
    gaps: tuple[Gap, ...] = ()

    def cells(self) -> tuple[CheckpointCells, WriteCells]:
        saved, written = self.checkpoints, self.writes
        if type(saved) is not CheckpointCells:
            columns = zip(*map(_of_checkpoint, saved), strict=True) if saved else [()] * 6
            saved = CheckpointCells(*columns)
        if type(written) is not WriteCells:
            columns = zip(*map(_of_write, written), strict=True) if written else [()] * 8
            written = WriteCells(range(len(written)), *columns)
        return saved, written

    def all_written(self) -> bytes | None:
        """The values of its writes as one, to search. None if one is too large to say at once."""
        rows = self.writes
        if type(rows) is WriteCells and rows.joined is not None:
            return rows.joined
        try:
            return b"".join([row.value.content for row in rows])  # type: ignore[misc]
        except TypeError:
            return None


class Store(ABC):
    """Made from its location. Raises AuditError if that cannot be read."""

    # Safe to show and to store: never holds a password.
    location: str
    # The files that hold all its rows, if it is no server.
    files: Sequence[str] = ()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def threads(self) -> Iterator[str]:
        """Each thread's id once."""

    def listing(self) -> Iterator[tuple[str, bytes]]:
        """Each id, with its version if the list shows that. `versions` need then tell nothing."""
        return ((thread, b"") for thread in self.threads())

    @abstractmethod
    def read_many(self, threads: Sequence[str]) -> Iterator[StoredThread]:
        """In this order, with no rows for an unknown one. Large values load later, while open."""

    def read(self, thread: str) -> StoredThread:
        return next(self.read_many([thread]))

    def versions(self, threads: Sequence[str]) -> list[bytes]:
        """For each thread, a few bytes that differ whenever anything in its rows does."""
        return list(map(_digest, self.read_many(threads)))

    def read_versioned(self, threads: Sequence[str]) -> Iterator[tuple[bytes, StoredThread]]:
        """No version is newer than its rows, so what is written meanwhile shows as a change."""
        if threads:
            yield from zip(self.versions(threads), self.read_many(threads), strict=True)


def _digest(stored: StoredThread) -> bytes:
    def load(content: Callable[[], bytes]) -> bytes | None:
        with suppress(Unreadable):
            return xxh3_64(content()).digest()
        return None

    return xxh3_64(msgpack.encode(stored, enc_hook=load)).digest()


def deferred(size: int, fetch: Callable[[], bytes | None]) -> Callable[[], bytes]:
    """The content of a value that is too large to read with its row."""

    def load() -> bytes:
        if size > MAX_BYTES:
            raise Unreadable(f"larger than {MAX_BYTES >> 20} MB")
        content = fetch()
        if content is None:
            raise Unreadable("damaged or deleted")
        return content

    return load
