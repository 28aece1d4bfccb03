"""A thread's checkpoints in order: a walk that keeps few of them in memory, and an index."""

from collections.abc import Iterable, Iterator, Sequence
from uuid import UUID, uuid5

from msgspec import DecodeError, Raw, Struct, msgpack
from msgspec.structs import replace

from twice_audit._history.channels import (
    CONTROL,
    INTERRUPT,
    NULL_TASK,
    START,
    is_field,
    owner_of,
    target,
    triggers_among,
)
from twice_audit._sources.checkpoints.rows import (
    Blob,
    CheckpointRow,
    StoredThread,
    Unreadable,
    WriteRow,
)
from twice_audit._sources.checkpoints.snapshots import SENDS, Snapshot, open_snapshot
from twice_audit._sources.checkpoints.values import decode_or, items
from twice_audit.model.base import Pointer
from twice_audit.model.history import Checkpoint, MissingSteps

# A checkpoint's namespace and id.
Key = tuple[str, str]

EDIT_PATH = f"~{INTERRUPT}"
# How the ids of a `DeltaChannel`'s copies of rows begin.
COPIES = ("0000", "ffffffff-")
_NIL = Raw(b"\xc0")
_decode_extension = msgpack.Decoder(msgpack.Ext).decode
# A class's module and name, and what it is built from.
_decode_send = msgpack.Decoder(tuple[str, str, list[Raw]]).decode
_decode_text = msgpack.Decoder(str).decode


class Step(Struct, gc=False):
    """What is kept of a checkpoint once its values have been let go."""

    namespace: str
    id: str
    parent: str | None
    number: int
    source: str
    time: int
    version: int
    # The rows that were left on it, on the way to its children.
    writes: list[WriteRow]
    # The channels that were ready to trigger a node, and the node of each waiting `Send`.
    ready: list[str]
    sends: list[str]
    # The sources of its children.
    followed_by: tuple[str, ...] = ()
    # Whether an invocation picked the thread up here and completed the step.
    resumed: bool = False

    def is_outside_write(self, row: WriteRow) -> bool:
        """Whether a row is no task's own: a `Command`, a state edit or a `DeltaChannel`'s copy."""
        if row.path.startswith(EDIT_PATH) or row.task == NULL_TASK:
            return True
        if row.task.startswith(COPIES):
            # A copy's id begins with its step: the next, or the one after where new input came.
            steps = (f"{self.number + ahead:08d}-" for ahead in (1, 2))
            return row.task.startswith((*steps, "ffffffff-"))
        return _sender(row) is not None


def group_writes(stored: StoredThread) -> dict[Key, list[WriteRow]]:
    writes: dict[Key, list[WriteRow]] = {}
    for row in stored.writes:
        writes.setdefault((row.namespace, row.checkpoint), []).append(row)
    return writes


def walk(stored: StoredThread) -> Iterator[tuple[Snapshot, Snapshot | None, bool]]:
    """Each checkpoint, oldest first, with its parent and whether it ends a branch."""
    rows = _oldest_first(stored)
    last_child = {(row.namespace, row.parent): row for row in rows}
    held: dict[Key, Snapshot] = {}
    latest = 0
    for row in rows:
        snapshot, parent = open_snapshot(stored, row), None
        if row.parent:
            key = (row.namespace, row.parent)
            parent = held.pop(key, None) if last_child[key] is row else held.get(key)
            if parent and snapshot.time < parent.time:
                snapshot = replace(snapshot, time=latest + 1)
        latest = max(latest, snapshot.time)
        key = (row.namespace, row.id)
        if has_child := key in last_child:
            held[key] = snapshot
        yield snapshot, parent, not has_child


def _oldest_first(stored: StoredThread) -> Sequence[CheckpointRow]:
    """By id; but ids hold clocks, and all that follows from a clock that was behind goes later."""
    rows = stored.checkpoints
    if all(row.parent is None or row.parent < row.id for row in rows):
        return rows
    homes = {write.task: write.checkpoint for write in stored.writes}
    follows: dict[str, str | None] = {}
    for row in rows:
        owner = owner_of(row.namespace)
        follows[row.id] = row.parent or (homes.get(owner[1]) if owner else None)
    # How often the ids fall on the way to each.
    falls: dict[str | None, int] = {}
    for row in rows:
        way: dict[str, None] = {}
        at: str | None = row.id
        while at and at in follows and at not in falls and at not in way:
            way[at] = None
            at = follows[at]
        for id_ in reversed(way):
            before = follows[id_]
            falls[id_] = falls[before] + (id_ < str(before)) if before in falls else 0
    return sorted(rows, key=lambda row: falls.get(row.id, 0))


def step_of(snapshot: Snapshot, writes: list[WriteRow], led_here: list[WriteRow]) -> Step:
    """`writes` are the checkpoint's own rows, and `led_here` its parent's."""
    row, values = snapshot.row, snapshot.values
    if not snapshot.version:
        # It is unreadable, but the names of the channels that were written are not.
        routes = {write.channel: None for write in led_here if target(write.channel)}
        ready = [START] if snapshot.source == "input" else list(routes)
    elif snapshot.version < 3:
        # An edge was then a channel named for the node that it left.
        ready = [name for name, value in values.items() if _is_ready(name, value, named=True)]
    else:
        ready = []
        for name in triggers_among(tuple(values)):
            # An edge's channel holds nil. Only a join or a deferred node has more to say.
            is_edge = values[name].content == _NIL and not name.startswith("join:")
            if name == START or is_edge or _is_ready(name, values[name]):
                ready.append(name)
    sends = [send_target(send) for send in items(values[SENDS]) or ()] if SENDS in values else []
    if not sends and snapshot.version < 4:
        # Older PostgreSQL savers kept them only there.
        sends = [send_target(write.value) for write in applied(led_here, snapshot.source, SENDS)]
    return Step(
        row.namespace,
        row.id,
        row.parent,
        snapshot.step,
        snapshot.source,
        snapshot.time,
        snapshot.version,
        writes,
        ready,
        sends,
    )


def was_resumed(before: Blob, after: Blob) -> bool:
    """Given the channel versions that a checkpoint and its child have marked as seen by a resume.

    Only edges count: a `DeltaChannel`'s snapshot also advances its field's version there.
    """
    if not after.content or before.content == after.content:
        return False
    old, new = decode_or(before) if before.content else {}, decode_or(after)
    if not isinstance(old, dict) or not isinstance(new, dict):
        return True
    edges = [name for name in new if not is_field(str(name))]
    return any(old.get(name) != new[name] for name in edges or new)


def send_target(send: Blob) -> str:
    """Leaves the argument undecoded where it can: an agent sends its whole state with each call."""
    if send.type == "msgpack":
        try:
            return _decode_text(_decode_send(_decode_extension(send.load()).data)[2][0])
        except (Unreadable, DecodeError, ValueError, RecursionError, IndexError):
            pass
    value = decode_or(send)
    return str(value.get("node", "")) if isinstance(value, dict) else ""


def send_targets(sends: Raw) -> tuple[str, ...]:
    """Of a sound msgpack value, which in most checkpoints is an empty list."""
    if len(sends) < 2:
        return ()
    return tuple(map(send_target, items(Blob("msgpack", sends)) or ()))


def applied(writes: list[WriteRow], source: str, field: str) -> list[WriteRow]:
    """Of the rows on a parent, those that may have gone into a field of a child of this source."""
    rows = written_to(writes, field)
    return [row for row in rows if _goes_to(row, source)] if rows else rows


def written_to(writes: list[WriteRow], field: str) -> list[WriteRow]:
    """In LangGraph's order. A `DeltaChannel` replays them all, whichever branch wrote them."""
    rows = [row for row in writes if row.channel == field]
    if len(rows) > 1:
        rows.sort(key=lambda row: (row.path, row.task, row.index))
    return rows


def _goes_to(row: WriteRow, source: str) -> bool:
    if row.path.startswith("~__pregel"):
        return source == "loop"
    if row.task == NULL_TASK:
        return source != "update"
    sender = _sender(row)
    # With no path, an edit's rows may lie under the id of a task that was due.
    return source == sender if sender else source in ("loop", "update")


def _sender(row: WriteRow) -> str | None:
    """The source of the checkpoint that a row was written for, if an edit or an input wrote it."""
    if row.path.startswith(EDIT_PATH):
        return "update"
    if row.path or row.task[14:15] != "5":
        return None
    try:
        home = UUID(row.checkpoint)
    except ValueError:
        return None
    ids = {str(uuid5(home, INTERRUPT)): "update", str(uuid5(home, "__input__")): "input"}
    return ids.get(row.task)


def arrival(source: str, step: int, parent_step: int) -> str:
    """A checkpoint's source. A copy of one stands beside it, and has what the same step wrote."""
    return "loop" if source == "fork" and step > parent_step + 1 else source


def missing_steps(
    source: str, step: int, parent: str | None, parent_step: int | None
) -> MissingSteps | None:
    """`parent_step` is None if the parent is not in the database."""
    if parent and parent_step is None:
        return MissingSteps("deleted", None)
    if source == "fork":
        return None  # It is a copy, whose original tells.
    # Numbered from -1, or from -2 where a `DeltaChannel` needed a place for its writes.
    first = 0 if source == "update" else -1
    count = step - (first if parent_step is None else parent_step + 1)
    return MissingSteps("exit", count) if count > 0 else None


def has_output(writes: list[WriteRow]) -> bool:
    for row in writes:  # noqa: SIM110  # Run for every checkpoint, and thrice as quick as `any`.
        if row.channel not in CONTROL and row.task != NULL_TASK:
            return True
    return False


def _is_ready(channel: str, blob: Blob, *, named: bool = False) -> bool:
    if named and not target(channel):
        content = blob.content
        small = not callable(content) and len(content) < 300
        return channel == START or (small and decode_or(blob) == channel)
    value = decode_or(blob)
    # A deferred node's channel also holds whether the rest of the graph has finished.
    if isinstance(value, list) and len(value) == 2 and isinstance(value[1], bool):
        value, finished = value
        if not finished:
            return False
    if channel.startswith("join:"):
        sources = channel[len("join:") :].rpartition(":")[0]
        return isinstance(value, list | tuple) and len("+".join(map(str, value))) == len(sources)
    return True


class CheckpointIndex:
    def __init__(self, checkpoints: Iterable[Checkpoint]) -> None:
        self.checkpoints = {(found.namespace, found.id): found for found in checkpoints}
        self.tasks = {task.id: task for found in self.checkpoints.values() for task in found.tasks}

    def parent(self, checkpoint: Checkpoint) -> Checkpoint | None:
        return self.checkpoints.get((checkpoint.namespace, checkpoint.parent or ""))

    def ancestry(self, key: Key) -> Iterator[Checkpoint]:
        """The checkpoint, then its parent, and so on. A damaged file cannot make it loop."""
        checkpoint = self.checkpoints.get(key)
        for _ in self.checkpoints:
            if checkpoint is None:
                return
            yield checkpoint
            checkpoint = self.parent(checkpoint)

    def arrival(self, checkpoint: Checkpoint) -> str:
        parent = self.parent(checkpoint)
        return arrival(checkpoint.source, checkpoint.step, (parent or checkpoint).step)

    def main_line(self) -> set[str]:
        """The ids of the thread's latest checkpoint outside any subgraph, and of its ancestors."""
        head = next((key for key in reversed(self.checkpoints) if not key[0]), ("", ""))
        return {checkpoint.id for checkpoint in self.ancestry(head)}

    def author(self, checkpoint: Checkpoint, task: str | None) -> str | None:
        """The node whose write arrived in a checkpoint; None for the input or a state edit."""
        if self.arrival(checkpoint) != "loop":
            return None
        if task is not None:
            node = self.tasks[task].node if task in self.tasks else None
        else:
            # With no row to go by, a step that had only one node still tells.
            parent = self.parent(checkpoint)
            is_next = parent is not None and parent.step + 1 == checkpoint.step
            node = parent.due[0] if parent and is_next and len(parent.due) == 1 else None
        return None if node == START else node


def pointer(key: Key) -> Pointer:
    return Pointer("checkpoint", key[1], key[0])
