"""A thread's checkpoints opened all at once, where they are small, sound and in today's format.

The loops are the decoders' own, which takes a third of the time of a `Snapshot` for each.
"""

from datetime import datetime
from itertools import compress, repeat
from operator import ne

from msgspec import DecodeError, Raw, Struct, json, msgpack

from twice_audit._sources.checkpoints.rows import Blob, CheckpointCells, WriteCells
from twice_audit._sources.checkpoints.snapshots import Metadata, Seen

_VERSION = 4


class Unusual(Exception):
    """The thread has to be read checkpoint by checkpoint."""


class _Body(Struct, gc=False):
    v: int
    ts: str
    channel_values: dict[str, Raw]
    versions_seen: Seen
    pending_sends: Raw = Raw()


class _Split(_Body, gc=False):
    """PostgreSQL keeps only plain values in a checkpoint, and the others by their versions."""

    channel_values: dict[str, str | int | float | bool | None]  # type: ignore[assignment]
    channel_versions: dict[str, str] = {}


class _Wired(Struct, gc=False):
    versions_seen: dict[str, dict[str, Raw]]


class Columns(Struct, gc=False):
    """Each list has an item for each checkpoint, oldest first."""

    # That of the checkpoints and their marks. The values are in msgpack whatever it is.
    format: str
    times: list[int]
    # Sources and steps.
    steps: list[tuple[str, int]]
    values: list[dict[str, Raw]]
    # See `Snapshot.resume_mark`.
    marks: list[Raw]
    # The `DeltaChannel`s that any of them counts.
    deltas: set[str]


_decode_body = msgpack.Decoder(_Body).decode
_decode_split = json.Decoder(_Split).decode
_decode_metadata = json.Decoder(Metadata).decode
_decode_values = msgpack.Decoder(dict[str, Raw]).decode
_decode_wired = {"msgpack": msgpack.Decoder(_Wired).decode, "json": json.Decoder(_Wired).decode}
_checked = msgpack.Decoder(Raw).decode
_CHECKED_TYPES = frozenset(("msgpack", "null"))
# A value that is too large to come with its row is no buffer.
_FAULTS = (DecodeError, TypeError, ValueError, OverflowError, RecursionError, KeyError)


def open_columns(
    saved: CheckpointCells, written: WriteCells, blobs: dict[tuple[str, str, str], Blob]
) -> Columns:
    try:
        (format_,) = set(saved.types)
        if format_ == "msgpack" and not blobs:
            bodies = list(map(_decode_body, saved.bodies))
            values = [body.channel_values for body in bodies]
        elif format_ == "json":
            split = list(map(_decode_split, saved.bodies))
            bodies, values = [*split], _joined(saved, split, blobs)
        else:
            raise Unusual
        if not _CHECKED_TYPES.issuperset(written.types):
            raise Unusual
        list(map(_checked, compress(written.contents, map(ne, written.types, repeat("null")))))
        metadata = list(map(_decode_metadata, saved.metadata))
        parse = datetime.fromisoformat
        times = [
            round(parse(body.ts).timestamp() * 1e6) * 1000
            for body in bodies
            if body.v == _VERSION and not body.pending_sends
        ]
    except _FAULTS:
        raise Unusual from None
    if len(times) < len(bodies) or times != sorted(times) or times[0] <= 0 or times[-1] >= 2**63:
        raise Unusual
    steps = []
    deltas: set[str] = set()
    for about in metadata:
        steps.append((about.source, about.step))
        if about.counters_since_delta_snapshot:
            deltas.update(about.counters_since_delta_snapshot)
    marks = [body.versions_seen.mark for body in bodies]
    return Columns(format_, times, steps, values, marks, deltas)


def triggers_at(saved: CheckpointCells, place: int) -> tuple[object, ...]:
    """The nodes that had run by one of its checkpoints, and the channels that triggered each."""
    try:
        seen = _decode_wired[saved.types[place]](saved.bodies[place]).versions_seen
    except _FAULTS:
        raise Unusual from None
    return *seen, *map(tuple, seen.values())


def _joined(
    saved: CheckpointCells, bodies: list[_Split], blobs: dict[tuple[str, str, str], Blob]
) -> list[dict[str, Raw]]:
    outside: dict[str, dict[tuple[str, str], Raw]] = {}
    for (namespace, channel, version), blob in blobs.items():
        if blob.type != "msgpack":
            raise Unusual
        outside.setdefault(namespace, {})[channel, version] = _checked(blob.content)  # type: ignore[arg-type]
    joined = []
    for namespace, body in zip(saved.namespaces, bodies, strict=True):
        # The digest of a subgraph's input is of its bytes as they were stored.
        if "__start__" in body.channel_values:
            raise Unusual
        joined.append(values := _decode_values(msgpack.encode(body.channel_values)))
        own = outside.get(namespace, {})
        for name in filter(own.__contains__, body.channel_versions.items()):
            values[name[0]] = own[name]
    return joined
