"""Telling two paths into one node from two laps of a loop."""

from msgspec import Struct


class Firing(Struct, eq=False):
    """One task, with the tasks whose output triggered it."""

    node: str
    # The number of steps before it in its turn.
    depth: int
    kind: str = "node"
    index: int = 0
    lap: int = 0
    causes: tuple["Firing", ...] = ()
    # The same node's latest firings on the way here.
    earlier: tuple["Firing", ...] = ()
    routes: set[str] = set()
    failed: bool = False


def doubled(first: Firing, second: Firing, limit: int) -> bool:
    """From the two firings' nearest common cause, neither path passes any node twice.

    No such path is longer than `limit`, the number of nodes.
    """
    behind_second = _ancestors(second, limit)
    if first in behind_second:
        return False
    common = _ancestors(first, limit) & behind_second
    nearest = max((cause.depth for cause in common), default=None)
    return any(
        _has_simple_path(cause, first) and _has_simple_path(cause, second)
        for cause in common
        if cause.depth == nearest
    )


def _ancestors(firing: Firing, limit: int) -> set[Firing]:
    found: set[Firing] = set()
    edge = {firing}
    for _ in range(limit):
        edge = {cause for effect in edge for cause in effect.causes} - found
        if not edge:
            break
        found |= edge
    return found


def _has_simple_path(cause: Firing, effect: Firing) -> bool:
    if cause.node == effect.node:
        return False
    # Each firing is tried once, which keeps wide fan-outs from multiplying the paths.
    tried = {effect}
    stack = [(effect, frozenset((cause.node, effect.node)))]
    while stack:
        firing, passed = stack.pop()
        for previous in firing.causes:
            if previous is cause:
                return True
            if (
                previous not in tried
                and previous.node not in passed
                and previous.depth > cause.depth
            ):
                tried.add(previous)
                stack.append((previous, passed | {previous.node}))
    return False
