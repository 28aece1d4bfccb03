"""A thread's state for people: everything here is loaded when it is asked for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count

from msgspec.structs import replace

from twice_audit._history.approvals import read_approvals
from twice_audit._history.archive import Archive
from twice_audit._history.changes import step_detail
from twice_audit._history.channels import holders_of, is_field, owner_of
from twice_audit._history.conversations import latest_conversations, read_conversations
from twice_audit._history.merges import ABSENT, came_and_went, difference, message_changes
from twice_audit._history.readable import WHOLE, loaded, shown
from twice_audit._history.steps import CheckpointIndex, missing_steps
from twice_audit._sources.checkpoints import open_store
from twice_audit._sources.checkpoints.rows import Blob, StoredThread, Unreadable
from twice_audit._sources.checkpoints.values import decode_or, length, unwrapped
from twice_audit.model.errors import AuditError
from twice_audit.model.history import Checkpoint, History, TrailEntry
from twice_audit.model.state import (
    Approval,
    Conversation,
    MessageChanges,
    StepDetail,
    TrailStep,
    TreeRow,
    Value,
    Write,
)

_MESSAGES = "messages"


class ThreadState:
    """Use it while the store is open. An unknown checkpoint id raises `AuditError`."""

    def __init__(self, stored: StoredThread, history: History) -> None:
        self.archive = Archive(stored, history)
        self.history = history
        self._outermost = [found for found in history.checkpoints if not found.namespace]

    def joined(self, history: History) -> "ThreadState":
        """With what a run's history, which has met the spans, knows of these checkpoints."""
        own = {saved.id for saved in self.history.checkpoints}
        checkpoints = tuple(saved for saved in history.checkpoints if saved.id in own)
        return ThreadState(self.archive.stored, replace(history, checkpoints=checkpoints))

    def tree(self) -> tuple[TreeRow, ...]:
        return tree_of(self.archive)

    def branches(self) -> dict[int, Checkpoint]:
        """Where each branch outside any subgraph ends, by its number in the tree."""
        ends = {row.branch: row.checkpoint for row in self.tree() if not row.checkpoint.namespace}
        return dict(sorted(ends.items()))

    def line(self, checkpoint: str | None = None) -> list[Checkpoint]:
        """A checkpoint, by default the thread's latest, after all that led to it on its branch."""
        line = self._outermost[-1:] if checkpoint is None else [self.archive.find(checkpoint)]
        line = self.archive.ancestry(line[0]) if line else []
        if line and line[-1].parent:
            # Its parent was deleted, so what came before can be told only by its step.
            first = line[-1]
            alike = (c for c in self.history.checkpoints if c.namespace == first.namespace)
            line += reversed([c for c in alike if c.step < first.step and c.time < first.time])
        return line[::-1]

    def step(self, checkpoint: str) -> StepDetail:
        return step_detail(self.archive, self.archive.find(checkpoint))

    def fields_written(self, checkpoint: Checkpoint) -> list[str]:
        """On the way to a checkpoint, by nodes or from outside. Only an edit loads values."""
        if checkpoint.source in ("update", "fork"):
            return [each.field for each in self.step(checkpoint.id).fields if each.writes]
        archive = self.archive
        parent = archive.lineage.parent(checkpoint)
        if parent is None:
            return []
        names = {row.channel: None for row in archive.rows_on(parent) if is_field(row.channel)}
        # Older formats keep a channel for each node among the fields.
        own = {task.node for task in parent.tasks if task.node not in task.fields}
        return [name for name in names if name not in own and archive.rows_into(checkpoint, name)]

    def value(self, checkpoint: str, field: str) -> Value | None:
        """A field's whole value. The field `__start__` is an input checkpoint's input."""
        value = self.archive.value(self.archive.find(checkpoint), field)
        return None if value is ABSENT else shown(value, field, WHOLE)

    def written(self, write: Write) -> Value | None:
        """A write's whole value."""
        arrival = self.archive.find(write.origin.checkpoint)
        for row in (
            *self.archive.rows_into(arrival, write.field),
            *self.archive.rows_on(arrival),
        ):
            if (row.task, row.channel) == (write.origin.task, write.field):
                return shown(loaded(row.value), write.field, WHOLE)
        return None

    def conversations(self, checkpoint: str | None = None) -> tuple[Conversation, ...]:
        """Each list of messages at a checkpoint; by default the latest, with nested agents'."""
        if checkpoint:
            return tuple(read_conversations(self.archive, self.archive.find(checkpoint)))
        return tuple(latest_conversations(self.archive, self.tree()))

    def metadata(self, checkpoint: str) -> object:
        """What the invocation's config left on a checkpoint. It is not masked."""
        return decode_or(self.archive.snapshot(checkpoint).row.metadata)

    def approvals(self) -> tuple[Approval, ...]:
        return tuple(read_approvals(self.archive))

    def trail_steps(
        self, start: int = 0, limit: int = 100, end: str | None = None
    ) -> tuple[TrailStep, ...]:
        """The trail beside `messages`, for a page of the `line` that leads to `end`."""
        entries: dict[str, list[TrailEntry]] = {}
        for entry in self.history.trail:
            entries.setdefault(entry.checkpoint, []).append(entry)
        return tuple(
            TrailStep(
                checkpoint,
                tuple(entries.get(checkpoint.id, ())),
                self._length(checkpoint, self.history.trail_field or ""),
                self._length(checkpoint, _MESSAGES),
                self._message_changes(checkpoint),
            )
            for checkpoint in self.line(end)[start:][:limit]
        )

    def _length(self, checkpoint: Checkpoint, field: str) -> int | None:
        blob = self._stored_list(checkpoint, field)
        if blob is not None:
            return length(blob)
        value = self.archive.value(checkpoint, field)
        return len(value) if isinstance(value, list) else None

    def _message_changes(self, checkpoint: Checkpoint) -> MessageChanges | None:
        both = (self.archive.lineage.parent(checkpoint), checkpoint)
        before, after = (self._stored_list(found, _MESSAGES) for found in both)
        if before and after:
            # Spares decoding a long conversation twice for each row.
            came, went = ([loaded(item) for _, item in side] for side in difference(before, after))
        else:
            came, went = came_and_went(*(self.archive.value(found, _MESSAGES) for found in both))
        return message_changes(came, went) if isinstance(came, list) and (came or went) else None

    def _stored_list(self, checkpoint: Checkpoint | None, field: str) -> Blob | None:
        blob = self.archive.snapshot(checkpoint.id).values.get(field) if checkpoint else None
        try:
            blob = blob and unwrapped(blob)
        except Unreadable:
            return None
        return blob if blob and length(blob) is not None else None


@contextmanager
def open_state(locations: Iterable[str], stored_id: str, history: History) -> Iterator[ThreadState]:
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
        yield ThreadState(whole, history)


def tree_of(archive: Archive) -> tuple[TreeRow, ...]:
    """After each checkpoint: the subgraphs that ran from it, its side branches, then the rest."""
    history, lineage = archive.history, archive.lineage
    children: defaultdict[str, list[Checkpoint]] = defaultdict(list)
    inner: defaultdict[str | None, list[Checkpoint]] = defaultdict(list)
    homes = {task.id: found.id for found in history.checkpoints for task in found.tasks}
    last_due: dict[str, str] = {}
    for checkpoint in history.checkpoints:
        if (parent := lineage.parent(checkpoint)) and not _returns(checkpoint, parent):
            children[parent.id].append(checkpoint)
        else:
            inner[_holder(checkpoint, homes, last_due)].append(checkpoint)
        last_due.update(dict.fromkeys(checkpoint.due, checkpoint.id))

    rows: list[TreeRow] = []
    branches = count(1)
    # A checkpoint, its branch (None for a new one) and its indent.
    stack: list[tuple[Checkpoint, int | None, int]] = [(c, 0, 0) for c in reversed(inner[None])]
    while stack:
        checkpoint, branch, indent = stack.pop()
        starts_branch = branch is None
        branch = next(branches) if branch is None else branch
        rows.append(_row(checkpoint, lineage, branch, starts_branch, indent))
        following = sorted(children[checkpoint.id], key=lambda child: archive.newest[child.id])
        stack += [(child, branch, indent) for child in following[-1:]]
        stack += [(child, None, indent + 1) for child in reversed(following[:-1])]
        stack += [(first, branch, indent + 1) for first in reversed(inner[checkpoint.id])]
    return tuple(rows)


def _returns(checkpoint: Checkpoint, parent: Checkpoint) -> bool:
    """Whether a subgraph that keeps its state begins another call here."""
    return bool(parent.namespace) and checkpoint.source == "input"


def _holder(first: Checkpoint, homes: dict[str, str], last_due: dict[str, str]) -> str | None:
    """The checkpoint that a subgraph started from: its task's, else the last to have it due."""
    if not first.namespace:
        return None
    owner = owner_of(first.namespace)
    return (owner and homes.get(owner[1])) or last_due.get(holders_of(first.namespace)[-1])


def _row(
    checkpoint: Checkpoint, lineage: CheckpointIndex, branch: int, starts_branch: bool, indent: int
) -> TreeRow:
    nodes = holders_of(checkpoint.namespace)
    parent = lineage.parent(checkpoint)
    before = parent.step if parent else None
    missing = missing_steps(checkpoint.source, checkpoint.step, checkpoint.parent, before)
    made_by = parent.due if parent and checkpoint.source == "loop" and not missing else ()
    holder = nodes[-1] if nodes else None
    return TreeRow(checkpoint, len(nodes), holder, branch, starts_branch, indent, made_by, missing)
