"""How a list changed from one checkpoint to the next, decoding as little of it as possible."""

from collections import Counter, deque
from collections.abc import Callable, Hashable
from typing import TypeVar

from twice_audit._history.readable import identity
from twice_audit._sources.checkpoints.rows import Blob
from twice_audit._sources.checkpoints.values import appended, decode_or, items

Item = TypeVar("Item")
# An item and its position.
Placed = tuple[int, Blob]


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
