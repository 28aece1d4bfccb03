"""Opening a thread's saved state."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from twice_audit._history.channels import is_field
from twice_audit._history.state import ThreadState
from twice_audit._sources.checkpoints import StoredThread, open_store
from twice_audit.model.errors import AuditError
from twice_audit.model.history import Checkpoint, History


class SavedState(ThreadState):
    def fields_written(self, checkpoint: Checkpoint) -> list[str]:
        """On the way to a checkpoint, by nodes or from outside. Only an edit loads values."""
        if checkpoint.source == "update":
            # LangGraph does not save an edit's writes where a task's are already.
            return [
                each.field for each in self.step(checkpoint.id).fields if each.merge != "unchanged"
            ]
        archive = self._archive
        parent = archive.lineage.parent(checkpoint)
        if parent is None:
            return []
        names = {row.channel: None for row in archive.rows_on(parent) if is_field(row.channel)}
        # Older formats keep a channel for each node among the fields.
        own = {task.node for task in parent.tasks if task.node not in task.fields}
        return [name for name in names if name not in own and archive.rows_into(checkpoint, name)]


@contextmanager
def open_state(locations: Iterable[str], stored_id: str, history: History) -> Iterator[SavedState]:
    """Raises AuditError if no database has the thread's latest checkpoint any more."""
    problem = "Its checkpoints have been deleted from the database since the audit."
    with ExitStack() as opened:
        found = []
        for location in locations:
            try:
                found.append(opened.enter_context(open_store(location)).read(stored_id))
            except AuditError as error:
                problem = str(error)
        # Its id can be in several databases: copies of one, its other graphs', or another app's.
        own = {checkpoint.id for checkpoint in history.checkpoints}
        found = [stored for stored in found if any(row.id in own for row in stored.checkpoints)]
        rows = {row.id: row for stored in found for row in stored.checkpoints}
        if history.checkpoints[-1].id not in rows:
            raise AuditError(f"The saved state cannot be read. {problem}")
        writes = {(w.checkpoint, w.task, w.index): w for stored in found for w in stored.writes}
        blobs = {key: blob for stored in found for key, blob in stored.blobs.items()}
        whole = StoredThread(history.thread, [*rows.values()], [*writes.values()], blobs)
        yield SavedState(whole, history)
