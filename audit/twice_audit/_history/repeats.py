"""Entries that a list in the state gained twice."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec import DecodeError, Raw, msgpack
from msgspec.structs import replace

from twice_audit._history.archive import Archive
from twice_audit._history.channels import START, is_field, owner_of
from twice_audit._history.merges import gist, starts_with
from twice_audit._history.messages import is_message, message_id, messages_in, role, text
from twice_audit._history.readable import identity, line, loaded, plain_line
from twice_audit._history.steps import has_output, pointer, written_to
from twice_audit._history.trail import entries_of
from twice_audit._sources.checkpoints.rows import Blob, Unreadable, WriteRow
from twice_audit._sources.checkpoints.snapshots import Snapshot
from twice_audit._sources.checkpoints.values import decode_or, items, length
from twice_audit.model.history import Checkpoint, Repeat, RepeatCause

# A client that sends the history again does so on every turn, and each costs a whole decoding.
_MOST_INPUTS = 20
# The first byte of a msgpack array that may have two items.
_LONG_LISTS = frozenset((*range(0x92, 0xA0), 0xDC, 0xDD))
_MAPS = frozenset((*range(0x81, 0x90), 0xDE, 0xDF))
_EXTENSIONS = frozenset((0xC7, 0xC8, 0xC9, 0xD8))
_HOLDERS = _LONG_LISTS | _MAPS | _EXTENSIONS
_DEEPEST = 8
_decode_items = msgpack.Decoder(list[Raw]).decode
_decode_map = msgpack.Decoder(dict[Any, Raw]).decode
_decode_extension = msgpack.Decoder(msgpack.Ext).decode
# The keys that lead from a field to a list inside it.
Keys = tuple[object, ...]


class RepeatWatch:
    """A quick look, during the walk, at whether `find_repeats` could find anything."""

    def __init__(self) -> None:
        self.is_suspicious = False

    def see(
        self, snapshot: Snapshot, parent: Snapshot | None, writes: list[WriteRow], is_last: bool
    ) -> None:
        """`writes` are the parent's."""
        if parent and parent.source == "input" and parent.row.parent:
            self.is_suspicious |= brings_lists(row.value for row in writes)
        # An edit may have taken the copies out again.
        ended = parent if snapshot.source in ("update", "fork") else None
        for end in filter(None, (ended, snapshot if is_last else None)):
            self.is_suspicious = self.is_suspicious or any(map(_has_repeats, end.values.values()))


def brings_lists(written: Iterable[Blob]) -> bool:
    """Whether the writes of an input could hold the history."""
    return any((length(value) or 0) > 1 for value in written)


def has_equal_items(content: bytes | Raw) -> bool:
    """Of a msgpack value, or of a list inside it."""
    return bool(content and memoryview(content)[0] in _HOLDERS and _with_equal_items(content))


def _with_equal_items(content: bytes | Raw, keys: Keys = ()) -> list[Keys]:
    if not content:
        return []
    if (head := memoryview(content)[0]) in _LONG_LISTS:
        try:
            found = _decode_items(content)
        except (DecodeError, RecursionError):
            return []
        return [keys] if len(set(map(bytes, found))) < len(found) else []
    if (head not in _MAPS and head not in _EXTENSIONS) or len(keys) == _DEEPEST:
        return []
    members = _members(content).items()
    return [each for key, inner in members for each in _with_equal_items(inner, (*keys, key))]


def _members(content: bytes | Raw) -> dict[Any, Raw]:
    """Of a dict, or of a model or dataclass, which is saved as its module, name and fields."""
    try:
        if memoryview(content)[0] in _EXTENSIONS:
            content = _decode_items(_decode_extension(content).data)[2]
        return _decode_map(content)
    except (DecodeError, RecursionError, IndexError, TypeError):
        return {}


def _inside(value: Blob | None, keys: Keys) -> Blob | None:
    for key in keys:
        inner = _members(value.load()).get(key) if value and value.type == "msgpack" else None
        value = None if inner is None else Blob("msgpack", bytes(inner))
    return value


def find_repeats(archive: Archive) -> Iterator[Repeat]:
    history = archive.history
    found = list(_resent(archive))
    # Writes that cannot be read or were not saved would pass for ones that were never made.
    for stretch in () if history.gaps else _stretches(archive):
        values = archive.snapshot(stretch[-1].id).values
        for field, value in values.items():
            if is_field(field) and _has_repeats(value):
                for keys in _with_equal_items(value.load()):
                    name = ".".join((field, *map(line, keys)))
                    repeats = _in_list(archive, stretch, field, keys)
                    found += (replace(repeat, field=name) for repeat in repeats)
    told = {(echo.field, echo.node) for echo in history.echoes}
    first_cause: dict[tuple[str, str | None], str] = {}
    for repeat in dict.fromkeys(found):
        place = repeat.field, repeat.node
        if place not in told and first_cause.setdefault(place, repeat.cause) == repeat.cause:
            yield repeat


def _has_repeats(value: Blob) -> bool:
    try:
        return value.type == "msgpack" and has_equal_items(value.load())
    except Unreadable:
        return False


def _stretches(archive: Archive) -> Iterator[list[Checkpoint]]:
    """Runs of checkpoints in which the rows account for every change."""
    stretches: dict[str | None, list[Checkpoint]] = {}
    for checkpoint in archive.history.checkpoints:
        parent = archive.lineage.parent(checkpoint)
        if parent is None or checkpoint.source not in ("loop", "input"):
            goes_on = False
        elif checkpoint.source == "loop":
            first = next(each for each in archive.children(parent) if each.source == "loop")
            goes_on = first is checkpoint and has_output(archive.rows_on(parent))
        else:
            goes_on = True
        stretch = stretches.pop(checkpoint.parent, []) if goes_on else []
        stretch.append(checkpoint)
        stretches[checkpoint.id] = stretch
    return (stretch for stretch in stretches.values() if len(stretch) > 1)


def _in_list(
    archive: Archive, stretch: list[Checkpoint], field: str, keys: Keys
) -> Iterator[Repeat]:
    first, last = archive.snapshot(stretch[0].id), archive.snapshot(stretch[-1].id)
    if field in first.deltas:
        return
    ends = (_inside(each.values.get(field), keys) for each in (first, last))
    base, held = ((end and items(end)) or [] for end in ends)
    steps = [
        [
            (row, entries_of(value))
            for row in written_to(archive.rows_on(each), field)
            if (value := _inside(row.value, keys))
        ]
        for each in stretch
    ]
    written = sum(len(entries) for step in steps[:-1] for _, entries in step)
    if len(held) > len(base) + written:
        yield from _applied_twice(archive, [write for step in steps for write in step], base, held)
    elif len(held) == len(base) + written and (keys or field != archive.history.trail_field):
        yield from _handed_back(archive, steps[:-1], len(base), held)


def _applied_twice(
    archive: Archive, writes: list[tuple[WriteRow, list[Blob]]], base: list[Blob], held: list[Blob]
) -> Iterator[Repeat]:
    """Counted over the whole stretch: a list changed in place also leaks into earlier saves."""
    names = [[_name(entry) for entry in entries] for _, entries in writes]
    spare = Counter(map(_name, held))
    spare.subtract([*map(_name, base), *(name for own in names for name in own)])
    for (row, entries), own in zip(writes, names, strict=True):
        doubled = []
        for entry, name in zip(entries, own, strict=True):
            if spare[name] > 0:
                spare[name] -= 1
                doubled.append(entry)
        if doubled:
            yield _repeat(archive, row, "reducer", len(doubled), loaded(doubled[0]))


def _handed_back(
    archive: Archive, steps: list[list[tuple[WriteRow, list[Blob]]]], size: int, held: list[Blob]
) -> Iterator[Repeat]:
    """A write that begins with the whole list, where chance would not explain it."""
    namespaces = {checkpoint.namespace for checkpoint in archive.history.checkpoints}
    subgraph_tasks = {owner[1] for owner in map(owner_of, namespaces) if owner}
    writers: set[str | None] = set()
    for step in steps:
        given, earlier = size, frozenset(writers)
        for row, entries in step:
            place, size, node = size, size + len(entries), _node(archive, row)
            writers.add(node)
            if not 0 < given <= len(entries) or (node is None and row.namespace):
                continue
            copy = held[place : place + given]
            if not (starts_with(entries, held[:given]) and starts_with(copy, held[:given])):
                continue
            first = loaded(entries[0])
            if row.task in subgraph_tasks and len(entries) > 1:
                yield _repeat(archive, row, "subgraph", given, first)
            elif message_id(first) or len(earlier) > 1 or (not node and given > 1 and any(earlier)):
                yield _repeat(archive, row, "node" if node else "input", given, first)


def _resent(archive: Archive) -> Iterator[Repeat]:
    """Inputs that bring the conversation again, with no ids by which a reducer would know it."""
    inputs = [c for c in archive.history.checkpoints if c.source == "input" and not c.namespace]
    candidates = (
        (checkpoint, row, after)
        for checkpoint in inputs
        if checkpoint.parent
        for row in archive.rows_on(checkpoint)
        if is_field(row.channel) and (length(row.value) or 0) > 1
        for after in archive.children(checkpoint)
        if after.source == "loop"
    )
    for checkpoint, row, after in islice(candidates, _MOST_INPUTS):
        said = [each for each in messages_in(loaded(row.value)) if role(each) != "system"]
        if len(said) < 2 or (len(said) == 2 and role(said[0]) == role(said[1])):
            continue
        old, new = (_gists(archive.value(each, row.channel)) for each in (checkpoint, after))
        gained = Counter(new) - Counter(old)
        again = [each for each in said if gained[gist(each)] and gist(each) in old]
        if len(again) > 1 and _is_history(archive, checkpoint, row.channel, said, again, old):
            yield _repeat(archive, row, "input", len(again), again[0])


def _is_history(
    archive: Archive,
    checkpoint: Checkpoint,
    field: str,
    said: list[dict[str, object]],
    again: list[dict[str, object]],
    old: list[str],
) -> bool:
    """Whether it has a reply of the graph's own, or all of the last input and then more."""
    earlier = [
        _gists(loaded(row.value))
        for each in archive.ancestry(checkpoint)[1:]
        if each.source == "input"
        for row in written_to(archive.rows_on(each), field)
    ]
    replies = Counter(old) - Counter(name for given in earlier for name in given)
    if any(role(each) == "assistant" and replies[gist(each)] for each in again):
        return True
    last, now = earlier[0] if earlier else [], list(map(gist, said))
    return 1 < len(set(last)) <= len(last) < len(now) and now[: len(last)] == last


def _gists(value: object) -> list[str]:
    return [gist(each) for each in messages_in(value) if role(each) != "system"]


def _name(entry: Blob) -> str:
    return identity(decode_or(entry, entry.content), message_ids=False)


def _node(archive: Archive, row: WriteRow) -> str | None:
    task = archive.lineage.tasks.get(row.task)
    return task.node if task and task.node != START else None


def _repeat(
    archive: Archive, row: WriteRow, cause: RepeatCause, count: int, first: object
) -> Repeat:
    example = text(first) if isinstance(first, dict) and is_message(first) else first
    at, time = pointer((row.namespace, row.checkpoint)), archive.find(row.checkpoint).time
    return Repeat(row.channel, _node(archive, row), cause, count, plain_line(example), at, time)
