"""Tool results that report a failure which the graph was not told about."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from twice_audit._history.channels import START
from twice_audit._history.messages import hides_failure, is_message, text
from twice_audit._history.readable import line
from twice_audit._history.steps import CheckpointIndex, Key, has_output, pointer
from twice_audit._masking import HIDDEN, mask_credentials
from twice_audit._sources.checkpoints.rows import Blob, StoredThread, Unreadable, WriteRow
from twice_audit._sources.checkpoints.snapshots import Snapshot
from twice_audit._sources.checkpoints.values import appended, decode_or, items, unwrapped
from twice_audit.model.history import ToolFailure, Unstored

_MARK = b"tool_call_id"
_find_mark = re.compile(_MARK).search


class ToolWatch:
    def __init__(self, stored: StoredThread) -> None:
        # Whole conversations are handed in and out of subgraphs, so most messages come again.
        self._decoded: set[int] = set()
        # Where each failure was first seen, and the task that wrote it, by call and result.
        self._found: dict[tuple[str, str], tuple[Key, str | None, str | None, Any]] = {}
        if (written := stored.all_written()) is not None and not _may_tell_of_failure(written):
            return
        # In the order saved, so that a node is credited before the subgraph that holds it.
        for row in stored.writes:
            try:
                content = bytes(row.value.load())
            except Unreadable:
                continue
            if _may_tell_of_failure(content):
                value = Blob(row.value.type, content)
                self._scan(items(value) or [value], (row.namespace, row.checkpoint), row.task)

    def see(self, snapshot: Snapshot, parent: Snapshot | None, writes: list[WriteRow]) -> None:
        """`writes` are the parent's. Where they are missing, the state has to tell."""
        is_next = parent is not None and snapshot.step == parent.step + 1
        if snapshot.source != "loop" or (is_next and has_output(writes)):
            return
        key = (snapshot.row.namespace, snapshot.row.id)
        for field, value in snapshot.values.items():
            with suppress(Unreadable):
                before, after = parent and parent.values.get(field), unwrapped(value)
                if _find_mark(memoryview(after.load())):
                    tail = appended(unwrapped(before), after) if before else None
                    self._scan(tail[1] if tail else items(after) or [], key, None)

    @property
    def has_found(self) -> bool:
        return bool(self._found)

    def failures(self, lineage: CheckpointIndex) -> Iterator[ToolFailure]:
        for (call, result), (key, task, tool, content) in self._found.items():
            checkpoint = lineage.checkpoints.get(key)
            if checkpoint is None:
                continue  # Work in flight.
            if task is None:
                node = lineage.author(checkpoint, None)
            elif task in lineage.tasks and lineage.tasks[task].node != START:
                node = lineage.tasks[task].node
            else:
                continue  # It came with the input or a state edit: no tool of this graph ran.
            unmasked = _less_masked(content) if HIDDEN in result else Unstored()
            yield ToolFailure(call, tool, result, node, pointer(key), checkpoint.time, unmasked)

    def _scan(self, messages: list[Blob], key: Key, task: str | None) -> None:
        for blob in messages:
            content = bytes(blob.load())
            if hash(content) in self._decoded or not _may_tell_of_failure(content):
                continue
            self._decoded.add(hash(content))
            message: Any = decode_or(blob)
            if is_message(message) and hides_failure(message):
                tool = line(message["name"]) if message.get("name") else None
                name = (line(message.get("tool_call_id")), line(text(message)))
                self._found.setdefault(name, (key, task, tool, text(message)))


def _may_tell_of_failure(content: bytes) -> bool:
    """A result that says it failed has a word for it, msgpack's false, or an escape."""
    if _MARK not in content:
        return False
    small = content.lower()
    return b"error" in small or b"false" in small or b"\xc2" in small or b"\\" in small


def _less_masked(content: Any) -> Unstored:
    whole = line(content, masks=False)
    return Unstored(whole, mask_credentials(whole))
