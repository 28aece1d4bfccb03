"""Every tool call that a thread made, in any subgraph and on any branch, with its result."""

from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

from msgspec import Struct

from twice_audit._history.archive import Archive
from twice_audit._history.channels import START, is_field
from twice_audit._history.messages import is_message, message_id, role, text, tool_calls
from twice_audit._sources.checkpoints.rows import Blob, StoredThread, Unreadable
from twice_audit._sources.checkpoints.values import decode_or, items, unwrapped
from twice_audit.model.history import Checkpoint, Task

_MARK = b"tool_call"


class Call(Struct):
    """A tool call, or a node's work with the state as its arguments."""

    id: str
    tool: str
    arguments: Any
    # The message that asked for it, and when that was saved.
    step: str
    asked: int
    # The checkpoint from which it ran, or at which it waits.
    at: Checkpoint
    end: int
    task: Task | None = None
    # A tool's message, or what a node wrote. None if it raised or has not run.
    result: dict[str, Any] | None = None
    is_node: bool = False


class _Arrival(Struct, gc=False):
    time: int
    value: Blob
    # The checkpoints before and after it.
    before: Checkpoint
    after: Checkpoint
    task: Task | None
    # Whether it came from outside, as an earlier chat does that the app passes in.
    is_given: bool


def has_calls(stored: StoredThread, *, is_whole: bool) -> bool:
    """Errs on the side of yes."""
    return not is_whole or (written := stored.all_written()) is None or _MARK in written


def read_calls(archive: Archive, *, is_whole: bool) -> tuple[list[Call], list[tuple[int, str]]]:
    """The calls, oldest first; and what users said, each with its time.

    Messages are read where they were written, so those that left the state later are among them.
    """
    reader = _Reader()
    arrivals = [*_written(archive), *(() if is_whole else _held(archive))]
    for arrival in sorted(arrivals, key=attrgetter("time")):
        reader.take(arrival)
    unanswered: dict[str, list[Call]] = {}
    for call in reader.calls:
        if call.result is None:
            unanswered.setdefault(call.step, []).append(call)
    for together in unanswered.values():
        _find_tasks(archive, together)
    return reader.calls, reader.said


def _written(archive: Archive) -> Iterator[_Arrival]:
    lineage = archive.lineage
    for row in archive.stored.writes:
        if is_field(row.channel) and row.value.type != "null":
            before = lineage.checkpoints.get((row.namespace, row.checkpoint))
            if before is None:
                continue
            children, task = archive.children(before), lineage.tasks.get(row.task)
            after = children[0] if children else before
            is_given = task.node == START if task else after.source != "update"
            time = after.time if children else archive.history.checkpoints[-1].time + 1
            yield _Arrival(time, row.value, before, after, task, is_given)


def _held(archive: Archive) -> Iterator[_Arrival]:
    """Where steps were not saved, the state has to tell."""
    for checkpoint in archive.history.checkpoints:
        for field, value in archive.snapshot(checkpoint.id).values.items():
            with suppress(Unreadable):
                if is_field(field):
                    yield _Arrival(
                        checkpoint.time, unwrapped(value), checkpoint, checkpoint, None, False
                    )


class _Reader:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.said: list[tuple[int, str]] = []
        # Some models use one call id again, so a result belongs to the latest call before it.
        self._latest: dict[str, Call] = {}
        self._known: dict[tuple[str, str], Call | None] = {}
        self._seen: set[int] = set()
        self._message_ids: set[str | None] = set()

    def take(self, arrival: _Arrival) -> None:
        try:
            content = bytes(arrival.value.load())
        except Unreadable:
            return
        if b"content" not in content and not arrival.is_given:
            return
        value = Blob(arrival.value.type, content)
        blobs = items(value) or [value]
        for blob in blobs:
            digest = hash(blob.content)
            # Whole conversations are handed in and out of subgraphs.
            if digest in self._seen and (len(blobs) > 1 or not arrival.task):
                continue
            self._seen.add(digest)
            message: Any = decode_or(blob)
            if not is_message(message):
                self.said += [(arrival.time, str(message))] * arrival.is_given
            elif (speaker := role(message)) == "tool":
                self._answer(message, arrival)
            elif speaker == "user":
                self.said.append((arrival.time, str(text(message))))
            else:
                self._ask(message, arrival)

    def _ask(self, message: dict[str, Any], arrival: _Arrival) -> None:
        self._message_ids.add(own := message_id(message))
        step = own or arrival.after.id
        for id, tool, arguments in tool_calls(message):
            if (step, id) in self._known:
                # A reviewer's edit.
                if (call := self._known[step, id]) and call.result is None:
                    call.tool, call.arguments = tool, arguments
            elif arrival.is_given or self._is_copy(id, (tool, arguments), message, arrival):
                self._known[step, id] = None
            else:
                after = arrival.after
                call = Call(id, tool, arguments, step, after.time, after, after.time)
                self._known[step, id] = self._latest[id] = call
                self.calls.append(call)

    def _is_copy(self, id: str, asked: tuple[str, Any], message: Any, arrival: _Arrival) -> bool:
        """A message may be written before the reducer gives it an id, and with one afterwards."""
        known = self._latest.get(id)
        if not known or (known.tool, known.arguments) != asked:
            return False
        if message_id(message) and known.step in self._message_ids:
            return False
        is_elsewhere = known.at.namespace != arrival.after.namespace or not arrival.task
        return is_elsewhere or (known.result is None and known.at.id == arrival.before.id)

    def _answer(self, message: dict[str, Any], arrival: _Arrival) -> None:
        call = self._latest.get(str(message.get("tool_call_id")))
        if not call or arrival.is_given:
            return
        if earlier := call.result:
            is_run_again = call.task and arrival.task and call.task.node == arrival.task.node
            is_rewritten = message_id(message) and message_id(message) == message_id(earlier)
            if not is_run_again or is_rewritten or call.at.namespace != arrival.before.namespace:
                return
            if text(message) == text(earlier):
                return
            # A fork ran it again.
            call = Call(call.id, call.tool, call.arguments, call.step, call.asked, call.at, 0)
            self._latest[call.id] = call
            self.calls.append(call)
        call.result, call.task = message, arrival.task
        call.at, call.end = arrival.before, arrival.after.time


def _find_tasks(archive: Archive, together: list[Call]) -> None:
    """Of calls with no result: the tasks that raised or paused, where the thread got no further."""
    at = together[0].at
    for _ in archive.history.checkpoints:
        stopped = sorted((t for t in at.tasks if not t.finished), key=lambda task: task.index)
        following = [child for child in archive.children(at) if child.source == "loop"]
        if stopped or not following:
            break
        at = following[0]
    for place, call in enumerate(together):
        call.at, call.end = at, at.time
        if stopped:
            call.task = stopped[place if len(stopped) == len(together) else 0]
