"""A list of messages as a conversation: each tool call with its result, pruned messages too."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from twice_audit._history.archive import Archive
from twice_audit._history.channels import holders_of
from twice_audit._history.merges import is_conversation
from twice_audit._history.messages import hides_failure, message_id, role, text, tool_calls
from twice_audit._history.readable import line, loaded, shown
from twice_audit._history.trail import entries_of
from twice_audit.model.history import Checkpoint
from twice_audit.model.state import Conversation, Message, Origin, ToolCall, TreeRow


class _Written(NamedTuple):
    message: dict[str, Any]
    origin: Origin | None
    is_replaced: bool = False
    is_removed: bool = False


def latest_conversations(archive: Archive, tree: Sequence[TreeRow]) -> Iterator[Conversation]:
    """On the main branch: the graph's own, and each subgraph's that says more than its holders'."""
    ends = {row.checkpoint.namespace: row.checkpoint for row in tree if not row.branch}
    told: dict[str, set[str]] = {}
    for namespace, checkpoint in ends.items():
        parts = namespace.split("|") if namespace else []
        outer = [told.get("|".join(parts[:depth]), set()) for depth in range(len(parts))]
        for conversation in read_conversations(archive, checkpoint):
            said = {each.id or f"{each.role}:{each.content.line}" for each in conversation.messages}
            told.setdefault(namespace, set()).update(said)
            if any(all(name not in known for known in outer) for name in said):
                yield conversation


def read_conversations(archive: Archive, checkpoint: Checkpoint) -> Iterator[Conversation]:
    for field in archive.fields(checkpoint):
        held = archive.value(checkpoint, field)
        if is_conversation(held) or (held == [] and field == "messages"):
            said = _with_removed(held, _written(archive, checkpoint, field))
            if said:
                within = holders_of(checkpoint.namespace)
                yield Conversation(field, tuple(_paired(said)), checkpoint.id, within)


def _written(archive: Archive, checkpoint: Checkpoint, field: str) -> dict[str, _Written]:
    """Every message that was written on the way here, by id, in order of arrival."""
    written: dict[str, _Written] = {}
    decoded: set[int] = set()
    for step in reversed(archive.ancestry(checkpoint)):
        for row in archive.rows_into(step, field):
            for blob in entries_of(row.value):
                # A subgraph hands back the whole conversation each time.
                if (digest := hash(blob.content)) in decoded:
                    continue
                decoded.add(digest)
                message = loaded(blob)
                if (id_ := message_id(message)) is None or role(message) == "remove":
                    continue
                first = written.get(id_)
                if first is None or _gist(first.message) != _gist(message):
                    written[id_] = _Written(message, archive.origin(row, step), first is not None)
    return written


def _gist(message: dict[str, Any]) -> object:
    return text(message), tool_calls(message)


def _with_removed(held: list[Any], written: dict[str, _Written]) -> list[_Written]:
    places = {id_: place for place, id_ in enumerate(written)}
    kept = set(map(message_id, held))
    gone = deque(id_ for id_ in written if id_ not in kept)
    said = []
    for message in held:
        id_ = message_id(message) or ""
        while gone and places[gone[0]] < places.get(id_, -1):
            said.append(written[gone.popleft()]._replace(is_removed=True))
        said.append(written.get(id_, _Written(message, None))._replace(message=message))
    return said + [written[id_]._replace(is_removed=True) for id_ in gone]


def _paired(said: list[_Written]) -> Iterator[Message]:
    # Some models use one call id again, so a result belongs to the latest call before it.
    waiting: dict[str, int] = {}
    results: dict[tuple[int, str], dict[str, Any]] = {}
    paired = set()
    for place, (message, *_) in enumerate(said):
        waiting.update((id_, place) for id_, _, _ in tool_calls(message))
        id_ = str(message.get("tool_call_id"))
        if role(message) == "tool" and id_ in waiting:
            results[waiting.pop(id_), id_] = message
            paired.add(place)
    for place, (message, origin, is_replaced, is_removed) in enumerate(said):
        if place not in paired:
            calls = tuple(
                _call(id_, tool, arguments, results.get((place, id_)))
                for id_, tool, arguments in tool_calls(message)
            )
            content = shown(text(message))
            speaker = line(role(message))
            yield Message(
                message_id(message), speaker, content, origin, calls, is_replaced, is_removed
            )


def _call(id_: str, tool: str, arguments: Any, result: dict[str, Any] | None) -> ToolCall:
    asked = (line(id_), line(tool), shown(arguments))
    if result is None:
        return ToolCall(*asked, None, "unanswered")
    if result.get("status") == "error":
        return ToolCall(*asked, shown(text(result)), "error")
    return ToolCall(*asked, shown(text(result)), "hidden-error" if hides_failure(result) else "ok")
