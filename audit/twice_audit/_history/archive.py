"""A thread's values and writes, fetched and decoded one checkpoint at a time."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from twice_audit._history.channels import CONTROL, NULL_TASK, START, is_field
from twice_audit._history.merges import ABSENT, came_and_went, explains, identity_of, replay
from twice_audit._history.naming import pulled_node
from twice_audit._history.readable import identity, loaded
from twice_audit._history.steps import (
    CheckpointIndex,
    Key,
    applied,
    group_writes,
    written_to,
)
from twice_audit._sources.checkpoints.rows import (
    Blob,
    CheckpointRow,
    StoredThread,
    Unreadable,
    WriteRow,
)
from twice_audit._sources.checkpoints.snapshots import Snapshot, open_snapshot
from twice_audit._sources.checkpoints.values import extended, items, length, unwrapped
from twice_audit.model.errors import AuditError
from twice_audit.model.history import Checkpoint, History
from twice_audit.model.state import Origin

UNSAVED = -100


class Archive:
    def __init__(self, stored: StoredThread, history: History) -> None:
        self.stored = stored
        self.history = history
        self.lineage = CheckpointIndex(history.checkpoints)
        self._children: dict[str | None, list[Checkpoint]] = {}
        for checkpoint in history.checkpoints:
            self._children.setdefault(checkpoint.parent, []).append(checkpoint)
        self._observed: dict[tuple[str, str], list[WriteRow]] = {}

    # Most archives are opened only for their tool calls, which need none of these.
    @cached_property
    def snapshot(self) -> Callable[[str], Snapshot]:
        """Keeps enough for a checkpoint, its parent and its child."""
        return lru_cache(maxsize=4)(self._snapshot)

    @cached_property
    def _rows(self) -> dict[str, CheckpointRow]:
        return {row.id: row for row in self.stored.checkpoints}

    @cached_property
    def _by_id(self) -> dict[str, Checkpoint]:
        return {checkpoint.id: checkpoint for checkpoint in self.history.checkpoints}

    @cached_property
    def _writes(self) -> dict[Key, list[WriteRow]]:
        return group_writes(self.stored)

    @cached_property
    def _nodes(self) -> set[str]:
        return {node for found in self.history.checkpoints for node in found.due}

    def find(self, checkpoint: str) -> Checkpoint:
        if checkpoint not in self._by_id:
            raise AuditError(f"Thread {self.history.thread} has no checkpoint {checkpoint}.")
        return self._by_id[checkpoint]

    def ancestry(self, checkpoint: Checkpoint) -> list[Checkpoint]:
        return list(self.lineage.ancestry((checkpoint.namespace, checkpoint.id)))

    def children(self, checkpoint: Checkpoint) -> list[Checkpoint]:
        return self._children.get(checkpoint.id, [])

    @cached_property
    def newest(self) -> dict[str, int]:
        """For each checkpoint, the place in the history of the newest that it leads to."""
        newest: dict[str, int] = {}
        for age, checkpoint in reversed(list(enumerate(self.history.checkpoints))):
            below = (newest.get(child.id, age) for child in self.children(checkpoint))
            newest[checkpoint.id] = max(below, default=age)
        return newest

    def rows_on(self, checkpoint: Checkpoint) -> list[WriteRow]:
        return self._writes.get((checkpoint.namespace, checkpoint.id), [])

    def rows_into(self, checkpoint: Checkpoint, field: str) -> list[WriteRow]:
        """The writes that made a field what it is. One that was not saved has the index UNSAVED."""
        checkpoint = self._original(checkpoint)
        parent = self.lineage.parent(checkpoint)
        rows = applied(self.rows_on(parent), checkpoint.source, field) if parent else []
        if checkpoint.source == "input":
            return rows
        if checkpoint.source == "loop":
            if parent is None or parent.step + 1 != checkpoint.step:
                return rows
            if len(self.children(parent)) == 1 and self._has_all_output(parent):
                return rows
        if (checkpoint.id, field) not in self._observed:
            self._observed[checkpoint.id, field] = self._observe(checkpoint, field, rows)
        return self._observed[checkpoint.id, field]

    def _original(self, checkpoint: Checkpoint) -> Checkpoint:
        """`update_state` as `__copy__` makes a sibling with the same values."""
        parent = self.lineage.parent(checkpoint)
        if parent is None or self.lineage.arrival(checkpoint) == checkpoint.source:
            return checkpoint
        fields = self.fields(checkpoint)
        state = [self.value(checkpoint, field) for field in fields]
        for each in self.children(parent):
            if each.step < checkpoint.step and state == [self.value(each, f) for f in fields]:
                return each
        return checkpoint

    def _observe(self, checkpoint: Checkpoint, field: str, rows: list[WriteRow]) -> list[WriteRow]:
        """A checkpoint keeps the rows of whichever branch left it first, so the values decide."""
        parent = self.lineage.parent(checkpoint)
        blob = self.snapshot(checkpoint.id).values.get(field)
        before, after = self.value(parent, field), self.value(checkpoint, field)
        if isinstance(before, Unreadable) or isinstance(after, Unreadable):
            return rows
        if blob is None:
            return written_to(self.rows_on(parent), field) if parent and after is not ABSENT else []
        if (parent is None and checkpoint.source != "update") or explains(
            [loaded(row.value) for row in rows], before, after
        ):
            return rows
        if checkpoint.source == "loop" and parent and rows and self._has_all_output(parent):
            first = next(each for each in self.children(parent) if each.source == "loop")
            if first is checkpoint and all(row.path for row in rows):
                return rows  # Its reducer is an unusual one.
        if before == after:
            return []
        kept: list[WriteRow] = []
        if isinstance(after, list) and blob.type == "msgpack":
            came, went = came_and_went(before, after)
            if not went:
                kept, blob = _apart(came, rows, items(unwrapped(blob)) or [])
        task = NULL_TASK if checkpoint.source == "fork" else ""
        home = checkpoint.parent or ""
        unsaved = WriteRow(checkpoint.namespace, home, task, "", UNSAVED, field, blob)
        return kept if length(blob) == 0 and kept else [*kept, unsaved]

    def _has_all_output(self, checkpoint: Checkpoint) -> bool:
        """Under durability="exit", only the output that came before a stop is saved."""
        wrote = {row.task for row in self.rows_on(checkpoint) if row.channel not in CONTROL}
        tasks = [task for task in checkpoint.tasks if task.kind in ("node", "send")]
        is_each_there = {task.node for task in tasks} >= set(checkpoint.due)
        return is_each_there and all(task.id in wrote for task in tasks)

    def fields(self, checkpoint: Checkpoint) -> list[str]:
        snapshot = self.snapshot(checkpoint.id)
        # Older formats keep a channel for each node among the fields.
        nodes = self._nodes if snapshot.version < 3 else ()
        names = (*snapshot.values, *snapshot.deltas)
        return [name for name in names if is_field(name) and name not in nodes]

    def value(self, checkpoint: Checkpoint | None, field: str) -> Any:
        """Decoded and not yet masked; `ABSENT`, or an `Unreadable`, where there is none."""
        if checkpoint is None:
            return ABSENT
        snapshot = self.snapshot(checkpoint.id)
        if field in snapshot.values:
            return loaded(snapshot.values[field])
        if field in snapshot.deltas:
            return self._rebuilt(checkpoint, field)
        return ABSENT if snapshot.version else Unreadable(snapshot.problem)

    def origin(self, row: WriteRow, checkpoint: Checkpoint) -> Origin:
        task = self.lineage.tasks.get(row.task)
        source = self._original(checkpoint).source
        is_edit = source == "update" and row.checkpoint != checkpoint.id
        if row.task == NULL_TASK:
            return Origin("command", None, row.task, checkpoint.id)
        if is_edit:
            return Origin("edit", None, row.task, checkpoint.id)
        node = task.node if task else self._unsaved_writer(row, checkpoint)
        if source == "input" or node == START:
            return Origin("input", None, row.task, checkpoint.id)
        return Origin("node", node, row.task, checkpoint.id)

    def _unsaved_writer(self, row: WriteRow, checkpoint: Checkpoint) -> str | None:
        """A step that had only one node still tells, and so does the path of a row's copy."""
        parent = self.lineage.parent(self._original(checkpoint))
        if row.index != UNSAVED or parent is None:
            return pulled_node(row.path[row.path.find("~__pregel") :])
        # The `Command` that resumed it may have written too.
        return parent.due[0] if len(parent.due) == 1 and not parent.resumed else None

    def _rebuilt(self, checkpoint: Checkpoint, field: str) -> Any:
        rows: list[WriteRow] = []
        base = ABSENT
        for earlier in self.lineage.ancestry((checkpoint.namespace, checkpoint.id)):
            if blob := self.snapshot(earlier.id).values.get(field):
                base = loaded(blob)
                break
            if parent := self.lineage.parent(earlier):
                rows += reversed(written_to(self.rows_on(parent), field))
        return replay(base, [loaded(row.value) for row in reversed(rows)])

    def _snapshot(self, checkpoint: str) -> Snapshot:
        if checkpoint not in self._rows:
            raise AuditError(f"Checkpoint {checkpoint} has been deleted since the audit.")
        return open_snapshot(self.stored, self._rows[checkpoint])


def _apart(came: list[Any], rows: list[WriteRow], held: list[Blob]) -> tuple[list[WriteRow], Blob]:
    """The rows whose entries all came into a list, and the entries that no row accounts for."""
    left, kept = Counter(map(identity, came)), []
    for row in rows:
        entries = Counter(map(identity_of, items(row.value) or ()))
        if entries and entries <= left:
            left -= entries
            kept.append(row)
    rest = []
    for entry in reversed(held):
        if left[name := identity_of(entry)] > 0:
            left[name] -= 1
            rest.append(entry)
    return kept, extended(None, rest[::-1])
