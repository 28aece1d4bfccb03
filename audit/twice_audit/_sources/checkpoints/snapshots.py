"""A checkpoint's row, opened just far enough to tell its channels apart."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Raw, Struct

from twice_audit._sources.checkpoints.rows import (
    KEPT,
    Blob,
    CheckpointCells,
    CheckpointRow,
    StoredThread,
    Unreadable,
)
from twice_audit._sources.checkpoints.values import decode_or, decoders_for, parse
from twice_audit.model.history import Kept

SENDS = "__pregel_tasks"

# From 1582, where a version 6 UUID starts counting, to 1970, in its units of 100 ns.
_UUID_EPOCH = 0x01B21DD213814000


class Snapshot(Struct, frozen=True, gc=False):
    row: CheckpointRow
    # LangGraph's number for the format; 0 if the checkpoint is unreadable.
    version: int
    time: int
    source: str
    step: int
    values: dict[str, Blob]
    # The `DeltaChannel`s whose value is not here, but in the writes that led here.
    deltas: tuple[str, ...]
    # `versions_seen`: for each node that has run, the channels that triggered it.
    seen: bytes
    # Why it is unreadable, if it is, in part or whole.
    problem: str | None

    def resume_mark(self) -> Raw | None:
        """Differs from the parent's if the thread was resumed in between. New input leaves it."""
        if b"__interrupt__" not in self.seen:
            return None
        try:
            seen: Seen = parse(Blob(self.row.body.type, self.seen), _SEEN)
        except Unreadable:
            return None
        return seen.mark


class Seen(Struct, gc=False, rename={"mark": "__interrupt__"}):
    mark: Raw = Raw()


class _Body(Struct, gc=False):
    v: int
    ts: str
    channel_values: dict[str, Raw] = {}
    channel_versions: Raw = Raw()
    versions_seen: Raw = Raw()
    pending_sends: Raw = Raw()


class Metadata(Struct, gc=False):
    source: str = "loop"
    step: Annotated[int, Meta(ge=-(2**53), le=2**53)] = -1
    counters_since_delta_snapshot: dict[str, Raw] | None = None


class _Mark(Struct, rename={"kept": KEPT}):
    kept: Kept = "all"


_BODY, _SEEN, _METADATA, _MARK = map(decoders_for, (_Body, Seen, Metadata, _Mark))


def open_snapshot(stored: StoredThread, row: CheckpointRow) -> Snapshot:
    problem = None
    try:
        metadata: Metadata = parse(row.metadata, _METADATA)
    except Unreadable as error:
        metadata, problem = Metadata(), str(error)
    try:
        body: _Body = parse(row.body, _BODY)
    except Unreadable as error:
        time = _time_of_id(row.id)
        return Snapshot(row, 0, time, metadata.source, metadata.step, {}, (), b"", str(error))
    type_ = row.body.type
    values = {channel: Blob(type_, raw) for channel, raw in body.channel_values.items()}
    if stored.blobs:
        versions = decode_or(Blob(type_, body.channel_versions))
        for channel, version in versions.items() if isinstance(versions, dict) else ():
            if blob := stored.blobs.get((row.namespace, channel, str(version))):
                values[channel] = blob
    if body.pending_sends:
        values[SENDS] = Blob(type_, body.pending_sends)
    counters = metadata.counters_since_delta_snapshot
    return Snapshot(
        row,
        body.v,
        _time_of(body.ts, row.id),
        metadata.source,
        metadata.step,
        values,
        tuple(name for name in counters if name not in values) if counters else (),
        bytes(body.versions_seen),
        problem,
    )


def kept_of(stored: StoredThread) -> Kept:
    rows = stored.checkpoints
    first = (
        rows.metadata[:1]
        if type(rows) is CheckpointCells
        else [r.metadata.content for r in rows[:1]]
    )
    # Large metadata is a saver's own.
    if first and isinstance(first[0], bytes) and KEPT.encode() in first[0]:
        with suppress(Unreadable):
            mark: _Mark = parse(rows[0].metadata, _MARK)
            return mark.kept
    return "all"


def _time_of(stamp: str, checkpoint: str) -> int:
    try:
        time = round(datetime.fromisoformat(stamp).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError):
        return _time_of_id(checkpoint)
    return time if 0 <= time < 2**63 else _time_of_id(checkpoint)


def _time_of_id(checkpoint: str) -> int:
    try:
        ticks = int(checkpoint[:8] + checkpoint[9:13] + checkpoint[15:18], 16)
    except ValueError:
        return 0
    time = (ticks - _UUID_EPOCH) * 100
    return time if 0 <= time < 2**63 else 0
