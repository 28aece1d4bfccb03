"""A thread's rows opened all at once, where they are one sound chain in today's format."""

from functools import lru_cache

import msgspec
from msgspec import Raw, Struct

from twice_audit._sources.checkpoints.rows import StoredThread, WriteRow
from twice_audit._sources.checkpoints.snapshots import SENDS, Metadata, Seen

_VERSION = 4
_SOURCES = ("input", "loop")
_NO_SENDS = Raw(b"\x90")


class Body(Struct, gc=False):
    v: int
    ts: str
    channel_values: dict[str, Raw]
    versions_seen: Seen
    pending_sends: Raw = Raw()


class Plain(Struct, gc=False):
    """Each list has an item for each checkpoint, oldest first."""

    bodies: list[Body]
    # `input` or `loop`.
    sources: list[str]
    writes: list[list[WriteRow]]
    # The bytes of all the writes, to search in.
    written: bytes


_decode_body = msgspec.msgpack.Decoder(Body).decode
# Most threads have the same few.
_decode_metadata = lru_cache(maxsize=256)(msgspec.json.Decoder(Metadata).decode)
_check_value = msgspec.msgpack.Decoder(Raw).decode


def open_plain(stored: StoredThread) -> Plain | None:
    """None for a thread with a subgraph, a branch, a `Send`, or any value that is odd or large."""
    if stored.blobs or stored.gaps or not stored.checkpoints:
        return None
    writes: dict[str, list[WriteRow]] = {}
    parent = None
    for row in stored.checkpoints:
        if row.namespace or row.parent != parent or row.id in writes:
            return None
        parent = row.id
        writes[parent] = []
    bodies, sources, written = [], [], []
    try:
        for write in stored.writes:
            value = write.value
            if write.namespace or write.channel == SENDS or write.checkpoint not in writes:
                return None
            writes[write.checkpoint].append(write)
            if value.type != "null":
                if value.type != "msgpack" or callable(value.content):
                    return None
                _check_value(value.content)
                written.append(value.content)
        for step, row in enumerate(stored.checkpoints, -1):
            content, about = row.body.content, row.metadata.content
            if row.body.type != "msgpack" or callable(content) or callable(about):
                return None
            body, metadata = _decode_body(content), _decode_metadata(bytes(about))
            if body.v != _VERSION or metadata.step != step or metadata.source not in _SOURCES:
                return None
            if metadata.counters_since_delta_snapshot or body.pending_sends:
                return None
            if (sends := body.channel_values.get(SENDS)) and sends != _NO_SENDS:
                return None
            bodies.append(body)
            sources.append(metadata.source)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    if sources[0] != "input":
        return None
    return Plain(bodies, sources, list(writes.values()), b"".join(written))
