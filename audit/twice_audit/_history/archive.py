"""A thread's values and writes, fetched and decoded one checkpoint at a time."""

from functools import lru_cache
from typing import Any

from twice_audit._history.channels import NULL_TASK, START, is_field
from twice_audit._history.merges import ABSENT, replay
from twice_audit._history.readable import loaded
from twice_audit._history.steps import CheckpointIndex, applied, group_writes
from twice_audit._sources.checkpoints.rows import StoredThread, Unreadable, WriteRow
from twice_audit._sources.checkpoints.snapshots import Snapshot, open_snapshot
from twice_audit.model.errors import AuditError
from twice_audit.model.history import Checkpoint, History
from twice_audit.model.state import Origin


class Archive:
    def __init__(self, stored: StoredThread, history: History) -> None:
        self.stored = stored
        self.history = history
        self.lineage = CheckpointIndex(history.checkpoints)
        self._rows = {row.id: row for row in stored.checkpoints}
        self._by_id = {checkpoint.id: checkpoint for checkpoint in history.checkpoints}
        self._writes = group_writes(stored)
        self._children: dict[str | None, list[Checkpoint]] = {}
        for checkpoint in history.checkpoints:
            self._children.setdefault(checkpoint.parent, []).append(checkpoint)
        self._nodes = {node for found in history.checkpoints for node in found.due}
        # Enough for a checkpoint, its parent and its child.
        self.snapshot = lru_cache(maxsize=4)(self._snapshot)

    def find(self, checkpoint: str) -> Checkpoint:
        if checkpoint not in self._by_id:
            raise AuditError(f"Thread {self.history.thread} has no checkpoint {checkpoint}.")
        return self._by_id[checkpoint]

    def ancestry(self, checkpoint: Checkpoint) -> list[Checkpoint]:
        return list(self.lineage.ancestry((checkpoint.namespace, checkpoint.id)))

    def children(self, checkpoint: Checkpoint) -> list[Checkpoint]:
        return self._children.get(checkpoint.id, [])

    def rows_on(self, checkpoint: Checkpoint) -> list[WriteRow]:
        return self._writes.get((checkpoint.namespace, checkpoint.id), [])

    def rows_into(self, checkpoint: Checkpoint, field: str) -> list[WriteRow]:
        parent = self.lineage.parent(checkpoint)
        return applied(self.rows_on(parent), checkpoint.source, field) if parent else []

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
        is_edit = checkpoint.source == "update" and row.checkpoint != checkpoint.id
        if row.task == NULL_TASK:
            return Origin("command", None, row.task, checkpoint.id)
        if is_edit:
            return Origin("edit", None, row.task, checkpoint.id)
        if checkpoint.source == "input" or (task and task.node == START):
            return Origin("input", None, row.task, checkpoint.id)
        return Origin("node", task.node if task else None, row.task, checkpoint.id)

    def _rebuilt(self, checkpoint: Checkpoint, field: str) -> Any:
        rows: list[WriteRow] = []
        base = ABSENT
        for earlier in self.lineage.ancestry((checkpoint.namespace, checkpoint.id)):
            if blob := self.snapshot(earlier.id).values.get(field):
                base = loaded(blob)
                break
            rows += reversed(self.rows_into(earlier, field))
        return replay(base, [loaded(row.value) for row in reversed(rows)])

    def _snapshot(self, checkpoint: str) -> Snapshot:
        if checkpoint not in self._rows:
            raise AuditError(f"Checkpoint {checkpoint} has been deleted since the audit.")
        return open_snapshot(self.stored, self._rows[checkpoint])
