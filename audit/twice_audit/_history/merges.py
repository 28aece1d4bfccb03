"""How a field took its writes, told from its value before and after."""

from collections import Counter, deque
from collections.abc import Callable, Hashable
from decimal import Decimal
from math import isclose
from typing import Any, TypeVar

from twice_audit._history.channels import overwrite
from twice_audit._history.messages import (
    REMOVE_ALL,
    is_message,
    message_id,
    messages_in,
    role,
    text,
)
from twice_audit._history.readable import identity
from twice_audit._sources.checkpoints.rows import Blob, Unreadable
from twice_audit._sources.checkpoints.values import appended, decode_or, items
from twice_audit.model.state import Merge, MessageChanges

# The value of a field that a checkpoint does not have.
ABSENT: Any = object()
Item = TypeVar("Item")
# An item and its position.
Placed = tuple[int, Blob]


def merge_of(before: Any, after: Any, writes: list[Any]) -> Merge:
    """Gives "set" for a first value, which looks the same with a reducer and without."""
    if any(isinstance(value, Unreadable) for value in (before, after)):
        return "unreadable"
    if after is ABSENT:
        return "cleared"
    if any(overwrite(write)[0] for write in writes):
        return "overwritten"
    is_last_write = bool(writes) and writes[-1] == after
    if before == after and not is_last_write:
        return "unchanged"
    if is_conversation(after) or (after == [] and is_conversation(before)):
        kept = before if isinstance(before, list) else []
        return "overwritten" if is_last_write and after[: len(kept)] != kept else "messages"
    if (before is ABSENT or not before) and len(writes) <= 1 and (is_last_write or not writes):
        return "set"
    if is_last_write and not (len(writes) > 1 and _is_sum(before, after, writes)):
        return "overwritten"
    if isinstance(after, list):
        kept = before if isinstance(before, list) else []
        if after[: len(kept)] == kept:
            return "appended"
    if not writes:
        return "changed"
    return "added" if _is_sum(before, after, writes) else "merged"


def explains(writes: list[Any], before: Any, after: Any) -> bool:
    """Whether some usual reducer makes `after` of `before` and these writes."""
    if not writes:
        return bool(before == after)
    if overwrite(writes[-1])[1] == after or _is_sum(before, after, writes):
        return True
    if is_conversation(after):
        # The reducer has made messages of them, with ids.
        said = [each for write in writes for each in messages_in(write)]
        came, went = came_and_went(before, after)
        kept = [gist(each) for each in said if role(each) != "remove"]
        return bool(came or went) and not without(list(map(gist, came)), kept, str)
    return isinstance(after, list | dict) and bool(replay(before, writes) == after)


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(is_message, value))


def gist(message: dict[Any, Any]) -> str:
    """Who said what, in whichever form it was written."""
    return f"{role(message)}:{identity(text(message))}"


def came_and_went(before: Any, after: Any) -> tuple[Any, Any]:
    """Of two lists or two dicts, what only the later has and what only the earlier has."""
    if isinstance(before, dict) and isinstance(after, dict):
        return _only_in(after, before), _only_in(before, after)
    if not isinstance(after, list | tuple):
        return None, None
    old = list(before) if isinstance(before, list | tuple) else []
    pairs = enumerate(zip(old, after, strict=False))
    same = next((place for place, (a, b) in pairs if a != b), min(len(old), len(after)))
    new, old = list(after[same:]), old[same:]
    return without(new, old, identity), without(old, new, identity)


def message_changes(came: list[Any], went: list[Any]) -> MessageChanges:
    new, old = ([message_id(message) or "" for message in side] for side in (came, went))
    both = set(new) & set(old) - {""}
    return MessageChanges(
        appended=tuple(id_ for id_ in new if id_ not in both),
        replaced=tuple(id_ for id_ in new if id_ in both),
        removed=tuple(id_ for id_ in old if id_ not in both),
    )


def replay(base: Any, writes: list[Any]) -> Any:
    """A `DeltaChannel`'s value, if its reducer appends, merges dicts or merges messages by id."""
    for value in (base, *writes):
        if isinstance(value, Unreadable):
            return value
    for place in reversed(range(len(writes))):
        is_overwrite, value = overwrite(writes[place])
        if is_overwrite:
            base, writes = value, writes[place + 1 :]
            break
    values = writes if base is ABSENT or base is None else [base, *writes]
    if values and all(isinstance(value, dict) and not is_message(value) for value in values):
        return {key: item for value in values for key, item in value.items()}
    merged: dict[object, Any] = {}
    for value in values:
        for entry in value if isinstance(value, list) else [value]:
            id_ = message_id(entry)
            if id_ == REMOVE_ALL:
                merged.clear()
            elif id_ and role(entry) == "remove":
                merged.pop(id_, None)
            else:
                merged[id_ or object()] = entry
    return list(merged.values())


def _is_sum(before: Any, after: Any, writes: list[Any]) -> bool:
    parts = writes if before is ABSENT else [before, *writes]
    if all(isinstance(part, str) for part in parts):
        return bool("".join(parts) == after)
    if all(type(part) in (int, float, Decimal) for part in (*parts, after)):
        return isclose(sum(map(float, parts)), float(after))
    return False


def _only_in(fields: dict[Any, Any], others: dict[Any, Any]) -> dict[Any, Any]:
    return {key: item for key, item in fields.items() if others.get(key, ABSENT) != item}


def difference(before: Blob, after: Blob) -> tuple[list[Placed], list[Placed]]:
    """The items that came and the items that went. A mere change of order is neither."""
    if tail := appended(before, after):
        return list(enumerate(tail[1], tail[0])), []
    came, went = list(enumerate(items(after) or ())), list(enumerate(items(before) or ()))
    # Equal bytes settle most items. The rest may be equal values that were encoded anew.
    for key in (_by_bytes, _by_value):
        came, went = without(came, went, key), without(went, came, key)
    return came, went


def starts_with(entries: list[Blob], prefix: list[Blob]) -> bool:
    return len(entries) >= len(prefix) and all(
        a == b or identity_of(a) == identity_of(b) for a, b in zip(entries, prefix, strict=False)
    )


def writers_of(came: list[Placed], writes: list[tuple[str, list[Blob]]]) -> list[str | None]:
    """For each new item, the task whose write held it."""
    if len(writes) == 1:
        # It is the only writer even if a reducer reshaped what it wrote.
        return [writes[0][0]] * len(came)
    offered: dict[str, deque[str]] = {}
    for task, entries in writes:
        for entry in entries:
            offered.setdefault(identity_of(entry), deque()).append(task)
    queues = (offered.get(identity_of(item)) if offered else None for _, item in came)
    return [queue.popleft() if queue else None for queue in queues]


def identity_of(item: Blob) -> str:
    return identity(decode_or(item, item.content))


def without(entries: list[Item], others: list[Item], key: Callable[[Item], Hashable]) -> list[Item]:
    """Each of `others` cancels one entry."""
    if not entries or not others:
        return entries
    spare = Counter(map(key, others))
    left = []
    for entry in entries:
        if spare[name := key(entry)] > 0:
            spare[name] -= 1
        else:
            left.append(entry)
    return left


def _by_bytes(placed: Placed) -> Hashable:
    return placed[1].content


def _by_value(placed: Placed) -> Hashable:
    return identity_of(placed[1])
