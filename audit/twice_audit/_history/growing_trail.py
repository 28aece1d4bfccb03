"""The trail of a thread of a known shape, where the bytes show that it did nothing but grow.

`Unusual` is raised if it may have been echoed or rewritten, which is for `Trail` to judge.
"""

from functools import lru_cache

from twice_audit._history.channels import is_field
from twice_audit._history.merges import difference, starts_with
from twice_audit._history.messages import is_message
from twice_audit._history.readable import line_of
from twice_audit._history.shapes import Opened, Shape, Writer
from twice_audit._history.trail import DEFAULT_FIELD, entries_of
from twice_audit._sources.checkpoints.columns import Unusual
from twice_audit._sources.checkpoints.rows import Blob
from twice_audit._sources.checkpoints.values import (
    array_of,
    decode_or,
    is_snapshot,
    items,
    list_of,
)
from twice_audit.model.history import TrailEntry

# An entry's position, the place of the checkpoint at which it came, its bytes and its writer.
_Arrival = tuple[int, int, bytes, Writer]
_SHORT = 200


def grown_trail(
    thread: Opened, shape: Shape, named: str | None
) -> tuple[str | None, bool, tuple[TrailEntry, ...]]:
    """Its field, whether that is a guess, and its entries."""
    field: str | None = named or DEFAULT_FIELD
    arrivals = _follow(thread, shape, named or DEFAULT_FIELD, is_guess=False)
    if not named and not (arrivals and arrivals[0][1] < arrivals[-1][1]):
        field, arrivals = _guess(thread, shape) or (field if arrivals else None, arrivals)
    ids, times = thread.saved.ids, thread.columns.times
    entries = [
        TrailEntry(
            position,
            _text(entry) if len(entry) < _SHORT else _text.__wrapped__(entry),
            writer.node,
            writer.node and thread.task_of(writer.place),
            ids[place],
            times[place],
        )
        for position, place, entry, writer in arrivals
    ]
    return field, field not in (named, DEFAULT_FIELD, None), tuple(entries)


@lru_cache(maxsize=512)
def _text(entry: bytes) -> str:
    """Threads of one graph say much the same."""
    return line_of(Blob("msgpack", entry))


def _guess(thread: Opened, shape: Shape) -> tuple[str, list[_Arrival]] | None:
    best, most = None, 1
    for field in sorted(
        thread.columns.deltas.union(thread.layout.fields) - {DEFAULT_FIELD, "messages"}
    ):
        arrivals = _follow(thread, shape, field, is_guess=True)
        steps = len({place for _, place, _, _ in arrivals})
        if steps > most and not is_message(decode_or(Blob("msgpack", arrivals[0][2]))):
            best, most = (field, arrivals), steps
    return best


def _follow(thread: Opened, shape: Shape, field: str, *, is_guess: bool) -> list[_Arrival]:
    """In the graph itself. A list that loses entries is no guess, and so has none."""
    if field in thread.columns.deltas:
        raise Unusual
    arrivals: list[_Arrival] = []
    column = [values.get(field) for values in thread.columns.values] if is_field(field) else []
    links, was_list = thread.links, False
    for place, after in enumerate(column):
        parent = links.parents[place]
        before = None if parent is None else column[parent]
        if after is None or after == before:
            continue
        if (array := array_of(after)) is None:
            if was_list or is_snapshot(after):
                raise Unusual
            continue
        was_list = True
        given, old = (before and array_of(before)) or (0, b"")
        if array[0] < given or not array[1].startswith(old):
            lists = Blob("msgpack", before or b""), Blob("msgpack", after)
            if is_guess and links.is_root[place] and difference(*lists)[1]:
                return []
            raise Unusual
        came, tail = array[0] - given, array[1][len(old) :]
        if not came:
            continue
        writers = shape.writers[place].get(field, [])
        parts = [(came, tail)] if len(writers) == 1 else _parts(thread, writers, tail)
        for writer, (size, _) in zip(writers, parts) if 0 < given <= came else ():  # noqa: B905
            if writer.runs_subgraph or size > 1:
                written = entries_of(thread.write(writer.place))
                if starts_with(written, items(list_of(given, old)) or []):
                    raise Unusual
        for writer, (size, part) in zip(writers, parts) if links.is_root[place] else ():  # noqa: B905
            for entry in (part,) if size == 1 else _entries(size, part):
                arrivals.append((given, place, entry, writer))
                given += 1
    return arrivals


def _parts(thread: Opened, writers: list[Writer], tail: bytes) -> list[tuple[int, bytes]]:
    """Each one's list, if together they are what came."""
    values = [thread.write(writer.place) for writer in writers]
    parts = [part for each in values if each.type == "msgpack" and (part := array_of(each.load()))]
    if len(parts) < len(writers) or b"".join([content for _, content in parts]) != tail:
        raise Unusual
    return parts


def _entries(size: int, content: bytes) -> list[bytes]:
    return [bytes(entry.load()) for entry in items(list_of(size, content)) or ()]
