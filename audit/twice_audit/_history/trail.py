"""The append-only trail: which field it is, who added each entry, and what harmed it."""

from collections.abc import Container, Iterator

from msgspec import Struct

from twice_audit._history.channels import START, graph_of, is_field, overwrite
from twice_audit._history.merges import Placed, difference, starts_with, writers_of
from twice_audit._history.messages import is_message
from twice_audit._history.readable import line_of
from twice_audit._history.steps import CheckpointIndex, Key, applied, arrival, pointer, written_to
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
from twice_audit.model.history import Echo, Rewrite, TrailEntry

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
    """Follows every list that may be the trail, since which one it is shows only at the end."""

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
        source = arrival(snapshot.source, snapshot.step, (parent or snapshot).step)
        rows = applied(writes, source, field)
        if after is None:
            added = [entry for row in written_to(writes, field) for entry in entries_of(row.value)]
            after = extended(unwrapped(before), added)
        after = unwrapped(after)
        if source != snapshot.source:
            # It may be a copy of an edit.
            held = items(after) or []
            rows = [row for row in rows if all(each in held for each in entries_of(row.value))]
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


class Trail:
    def __init__(self, watch: TrailWatch, named: str | None, lineage: CheckpointIndex) -> None:
        self._lineage = lineage
        self._is_named = named is not None
        self.field = named or _choose(watch)
        self.is_guess = self.field not in (named, DEFAULT_FIELD, None)
        # Of the graph and of each subgraph that has the field.
        self._lists = {
            graph: followed
            for (graph, field), followed in watch.lists.items()
            if field == self.field and (followed.is_appended_to or (named and not graph))
        }

    def entries(self) -> Iterator[TrailEntry]:
        """Of the graph itself: a subgraph's entries arrive there under the node that holds it."""
        if "" not in self._lists:
            return
        main_line = self._lineage.main_line()
        for change in self._lists[""].changes:
            checkpoint = self._lineage.checkpoints[change.key]
            place = checkpoint.id, checkpoint.time, checkpoint.id not in main_line
            for (position, entry), task in zip(change.came, change.authors, strict=True):
                node = self._lineage.author(checkpoint, task)
                yield TrailEntry(position, line_of(entry), node, node and task, *place)

    def rewrites(self) -> Iterator[Rewrite]:
        if self.is_guess:
            return
        for followed in self._lists.values():
            for change in followed.changes if followed.shrank else ():
                if change.went:
                    yield self._rewrite(change, followed.has_reducer or self._is_named)

    def echoes(self, subgraph_tasks: Container[str]) -> Iterator[Echo]:
        for followed in self._lists.values():
            if not any(change.repeaters for change in followed.changes):
                continue
            changes = {change.key: change for change in followed.changes}
            for change in followed.changes:
                for task, written in change.repeaters:
                    if echo := self._echo(change, task, written, task in subgraph_tasks, changes):
                        yield echo

    def _rewrite(self, change: Change, is_certain: bool) -> Rewrite:
        checkpoint = self._lineage.checkpoints[change.key]
        writers: list[str | None] = [*change.writers] or [None]
        nodes = {self._lineage.author(checkpoint, task) for task in writers}
        return Rewrite(
            str(self.field),
            tuple(sorted(node for node in nodes if node)),
            checkpoint.source,
            len(change.went),
            line_of(change.went[0][1]),
            is_certain,
            pointer(change.key),
            checkpoint.time,
        )

    def _echo(
        self, change: Change, task: str, written: int, by_subgraph: bool, changes: dict[Key, Change]
    ) -> Echo | None:
        """A write that begins with the whole trail may still be the same lines written afresh."""
        checkpoint = self._lineage.checkpoints[change.key]
        writer = self._lineage.tasks.get(task)
        if writer is None or checkpoint.source != "loop":
            return None
        # A subgraph that keeps its own state is handed its parent's trail on every call.
        if writer.node == START and checkpoint.namespace:
            return None
        node = self._lineage.author(checkpoint, task)
        if written == 1 and not by_subgraph:
            return None
        hands_back_more = by_subgraph and written > change.given
        if not hands_back_more and not self._could_not_write(change, node, changes):
            return None
        is_clear = by_subgraph or 1 < change.given < written or change.given > 2
        return Echo(
            str(self.field),
            node,
            change.given,
            by_subgraph,
            is_clear and not (self.is_guess or change.assumed),
            pointer(change.key),
            checkpoint.time,
        )

    def _could_not_write(
        self, change: Change, node: str | None, changes: dict[Key, Change]
    ) -> bool:
        """Whether the repeated entries include another node's, or an earlier repeat."""
        for checkpoint in self._lineage.ancestry(change.key):
            earlier = changes.get((checkpoint.namespace, checkpoint.id))
            if earlier is None or earlier is change:
                continue
            authors = {self._lineage.author(checkpoint, task) for task in earlier.authors}
            if authors - {node} or any(written > 1 for _, written in earlier.repeaters):
                return True
        return False


def _choose(watch: TrailWatch) -> str | None:
    lists = {field: followed for (graph, field), followed in watch.lists.items() if not graph}
    events = lists.pop(DEFAULT_FIELD, None)
    if events and events.grew and events.is_appended_to:
        return DEFAULT_FIELD
    guesses = [field for field, followed in lists.items() if _may_be_trail(followed)]
    # One entry so far, or one `Overwrite`, is all that a short thread may show.
    if events and events.changes and events.is_appended_to and (events.has_reducer or not guesses):
        return DEFAULT_FIELD
    return max(sorted(guesses), key=lambda field: lists[field].grew, default=None)


def _may_be_trail(followed: ListField) -> bool:
    if followed.shrank or not followed.grew:
        return False
    return not is_message(decode_or(followed.changes[0].came[0][1]))
