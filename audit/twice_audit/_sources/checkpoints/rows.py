"""One thread's rows, as stored and not yet decoded."""

from collections.abc import Callable

from msgspec import Raw, Struct

from twice_audit.model.base import Gap

# A larger value stays in the database until it is asked for.
INLINE_BYTES = 16 * 1024
MAX_BYTES = 256 * 1024 * 1024
# No more threads are read in a transaction once it holds this many rows.
BATCH_ROWS = 500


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


class StoredThread(Struct, frozen=True):
    thread: str
    # Oldest first.
    checkpoints: list[CheckpointRow]
    # In the order in which they were saved.
    writes: list[WriteRow]
    # Values kept outside their checkpoint, by namespace, channel and version.
    blobs: dict[tuple[str, str, str], Blob] = {}
    gaps: tuple[Gap, ...] = ()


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
