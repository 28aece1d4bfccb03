"""Follows every list that may be the trail, since which one it is shows only at the end."""

from msgspec import Struct

from twice_audit._history.channels import graph_of, is_field, overwrite
from twice_audit._history.lists import Placed, difference, starts_with, writers_of
from twice_audit._history.steps import Key, applied
from twice_audit._sources.checkpoints.rows import Blob, Unreadable, WriteRow
from twice_audit._sources.checkpoints.snapshots import Snapshot
from twice_audit._sources.checkpoints.values import (
    decode,
    decode_or,
    extended,
    items,
    length,
    may_be_list,
    unwrapped,
)

DEFAULT_FIELD = "events"

_EMPTY = extended(None, [])


class Change(Struct, gc=False):
    """What one checkpoint did to a list."""

    key: Key
    # How many entries its parent had.
    given: int
    came: list[Placed]
    # For each entry that came, the task that wrote it.
    authors: list[str | None]
    went: list[Placed]
    writers: list[str]
    # The tasks whose write began with the parent's whole list, with each write's length.
    repeaters: list[tuple[str, int]]
    # Whether the list was put together from writes, as if its reducer appends.
    assumed: bool


class ListField:
    """One field of one graph."""

    def __init__(self) -> None:
        self.changes: list[Change] = []
        # How often it grew from something, and how often it lost entries.
        self.grew = 0
        self.shrank = 0
        # Whether it kept what a write left out, or needed an `Overwrite`: both take a reducer.
        self.has_reducer = False

    def follow(
        self, key: Key, before: Blob, after: Blob, rows: list[WriteRow], assumed: bool
    ) -> None:
        came, went = difference(before, after)
        if went and any(overwrite(decode_or(row.value))[0] for row in rows):
            self.has_reducer = True
        elif assumed:
            # The reducer may have dropped repeats all along, so these were never there.
            went = []
        if not came and not went:
            return
        given = length(before) or 0
        writes = [(row.task, entries_of(row.value)) for row in rows]
        if went:
            self.shrank += 1
        elif given:
            self.grew += 1
            self.has_reducer |= any(0 < len(new) <= len(came) for _, new in writes)
        repeaters = [
            (task, len(new))
            for task, new in writes
            if 0 < given <= len(new) <= len(came) and starts_with(new, items(before) or [])
        ]
        authors, writers = writers_of(came, writes), [row.task for row in rows]
        self.changes.append(Change(key, given, came, authors, went, writers, repeaters, assumed))

    @property
    def is_appended_to(self) -> bool:
        """A list of results that is replaced each time may happen to grow once."""
        return self.has_reducer or not self.shrank or self.grew > self.shrank


class TrailWatch:
    def __init__(self, named: str | None) -> None:
        # By graph and field.
        self.lists: dict[tuple[str, str], ListField] = {}
        self._only = named
        self._ruled_out = {"messages"} if named is None else set()

    def see(self, snapshot: Snapshot, parent: Snapshot | None, writes: list[WriteRow]) -> None:
        """`writes` are the parent's. Fills in the values that the snapshot's children will need."""
        if not snapshot.version:
            snapshot.values.update(parent.values if parent else {})
            return
        graph = graph_of(snapshot.row.namespace)
        values, earlier = snapshot.values, parent.values if parent else {}
        for field in [self._only] if self._only else [*values, *snapshot.deltas]:
            before, after = earlier.get(field), values.get(field)
            if field not in snapshot.deltas and (after is None or after == before):
                continue
            if not is_field(field) or field in self._ruled_out:
                continue
            if after is None or (graph, field) in self.lists or may_be_list(after):
                try:
                    self._follow(graph, field, snapshot, parent, writes)
                except Unreadable:
                    # It is a gap, and no ground for saying that entries were lost.
                    continue

    def _follow(
        self,
        graph: str,
        field: str,
        snapshot: Snapshot,
        parent: Snapshot | None,
        writes: list[WriteRow],
    ) -> None:
        before = (parent.values.get(field) if parent else None) or _EMPTY
        after = snapshot.values.get(field)
        rows = applied(writes, snapshot.source, field)
        if after is None:
            added = [entry for row in rows for entry in entries_of(row.value)]
            after = extended(unwrapped(before), added)
        after = unwrapped(after)
        followed = self.lists.get((graph, field))
        if length(after) is None:
            if followed is None:
                return
            # If this raises, its children are compared with the last list that could be read.
            snapshot.values[field] = before
            decode(after)
        snapshot.values[field] = after
        if followed is None:
            followed = self.lists[graph, field] = ListField()
        assumed = field in snapshot.deltas or (parent is not None and field in parent.deltas)
        key = (snapshot.row.namespace, snapshot.row.id)
        followed.follow(key, unwrapped(before), after, rows, assumed)
        if not graph and not self._only:
            if field == DEFAULT_FIELD and followed.has_reducer:
                self._only = field
            elif field != DEFAULT_FIELD and followed.shrank:
                self._ruled_out.add(field)


def entries_of(write: Blob) -> list[Blob]:
    """Many reducers take one entry as well as a list of them."""
    entries = items(write)
    if entries is None:
        return [Blob("msgpack", bytes(write.load()))] if write.type == "msgpack" else []
    return entries
