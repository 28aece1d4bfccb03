"""Which node a task was, told without the graph."""

from collections.abc import Iterator
from functools import cached_property
from hashlib import sha1
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from twice_audit._history.channels import CONTROL, HANDLED, INTERRUPT, RETURN, START, target
from twice_audit._history.steps import Step
from twice_audit._sources.checkpoints.rows import Blob, WriteRow
from twice_audit._sources.checkpoints.snapshots import Snapshot
from twice_audit._sources.checkpoints.values import decode_or
from twice_audit.model.history import TaskKind

UNKNOWN = "(unknown)"
# A `@task`'s own name is stored nowhere.
CALL = "@task"

_PULL, _PUSH = "__pregel_pull", "__pregel_push"
_PULL_PATH, _PUSH_PATH = f"~{_PULL}, ", f"~{_PUSH}, "
_HANDLER = "node_error_handler"


class Name(NamedTuple):
    node: str
    kind: TaskKind = "node"
    place: int = 0
    # For a `@task`, the path of the task that called it.
    caller_path: str | None = None


class Wiring:
    """What a thread shows of one graph's edges."""

    def __init__(self) -> None:
        self._seen: list[Blob] = []

    def learn(self, snapshot: Snapshot) -> None:
        """Before any question is asked."""
        self._seen.append(Blob(snapshot.row.body.type, snapshot.seen))

    def triggers(self, node: str) -> set[str]:
        return self._triggers.get(node, set())

    def triggered_by(self, channel: str) -> list[str]:
        if node := target(channel):
            return [] if node == "__end__" else [node]
        return self._listeners.get(channel, [START] if channel == START else [])

    @cached_property
    def _triggers(self) -> dict[str, set[str]]:
        """Decoded on demand: in most threads, paths and channels' names tell all."""
        triggers: dict[str, set[str]] = {}
        for seen in map(decode_or, self._seen):
            for name, channels in seen.items() if isinstance(seen, dict) else ():
                node = str(name)
                if isinstance(channels, dict) and (node == START or not node.startswith("__")):
                    triggers.setdefault(node, set()).update(map(str, channels))
        return triggers

    @cached_property
    def _listeners(self) -> dict[str, list[str]]:
        listeners: dict[str, list[str]] = {}
        for node in sorted(self._triggers):
            for channel in self._triggers[node]:
                listeners.setdefault(channel, []).append(node)
        return listeners


def pulled_node(path: str) -> str | None:
    """The node of a task that an edge or a goto reached, if its path says that it is one."""
    is_pulled = path.startswith(_PULL_PATH) and f", {_HANDLER}, " not in path
    return path[len(_PULL_PATH) :] if is_pulled else None


def name_tasks(
    step: Step, tasks: dict[str, list[WriteRow]], wiring: Wiring, owners: dict[str, str]
) -> dict[str, Name]:
    """`owners` gives the node of each task that ran a subgraph."""
    names = {id_: name for id_, rows in tasks.items() if (name := _from_path(step, id_, rows))}
    if len(names) == len(tasks):
        return names
    expected = dict(expected_tasks(step, wiring))
    for id_, rows in tasks.items():
        if id_ in names:
            continue
        if id_ in expected:
            names[id_] = expected[id_]
        elif node := owners.get(id_) or _from_rows(step, rows):
            sent = [name for name in names.values() if name[:2] == (node, "send")]
            places = [place for place, to in enumerate(step.sends) if to == node][len(sent) :]
            names[id_] = Name(node, "send", places[0]) if places else Name(node)
        elif any(row.channel == RETURN for row in rows):
            names[id_] = Name(CALL, "call", sum(name.kind == "call" for name in names.values()))
    unnamed = [id_ for id_ in tasks if id_ not in names]
    due = {node for channel in step.ready for node in wiring.triggered_by(channel)}
    left = due - {name.node for name in names.values()}
    if any(row.channel in CONTROL for id_ in unnamed for row in tasks[id_]):
        left.discard(START)  # What stopped there may be an entrypoint.
    only = left.pop() if len(left) == len(unnamed) == 1 else UNKNOWN
    return names | dict.fromkeys(unnamed, Name(only))


def _from_path(step: Step, task: str, rows: list[WriteRow]) -> Name | None:
    path = rows[-1].path
    if f", {_HANDLER}, " in path:
        failed = _at_path(step.sends, path.partition(f", {_HANDLER}, ")[0])
        return _handler(step, task, failed.node if failed else UNKNOWN)
    return _at_path(step.sends, path)


def is_named_by(path: str) -> bool:
    """Whether a task with this path is named without regard to any id."""
    return f", {_HANDLER}, " not in path and _at_path([], path) is not None


def _at_path(sends: list[str], path: str) -> Name | None:
    if path.startswith(_PULL_PATH):
        return Name(path[len(_PULL_PATH) :])
    if not path.startswith(_PUSH_PATH):
        return None
    parts = path[len(_PUSH_PATH) :].split(", ")
    if parts[0].isdecimal():
        place = int(parts[0][:10])
        return Name("".join(sends[place : place + 1]) or UNKNOWN, "send", place)
    if len(parts) > 2 and parts[-2].isdecimal():
        return Name(CALL, "call", int(parts[-2][:10]), ", ".join(parts[:-2]))
    return None


def _handler(step: Step, task: str, failed: str) -> Name:
    failures = (row.task for row in step.writes if row.channel == HANDLED)
    names = dict(pair for id_ in failures for pair in _handlers(step, failed, id_))
    return names.get(task, Name(f"__error_handler__{failed}", "handler"))


def _handlers(step: Step, node: str, task: str) -> Iterator[tuple[str, Name]]:
    """The ids that the handler of a task's error could have."""
    for handler in (f"__error_handler__{node}", "__default_error_handler__"):
        id_ = _task_id(step, handler, _PUSH, _HANDLER, task, within=f"{node}:{task}")
        yield id_, Name(handler, "handler")


def _from_rows(step: Step, rows: list[WriteRow]) -> str | None:
    """Older nodes signed their output, and their interrupts named them."""
    for row in rows:
        if row.channel == INTERRUPT:
            value = decode_or(row.value)
            first = value[0] if isinstance(value, list) and value else value
            for part in first.get("ns") or () if isinstance(first, dict) else ():
                if str(part).endswith(f":{row.task}"):
                    return str(part).partition(":")[0]
        elif step.version < 3 and decode_or(row.value) == row.channel:
            return row.channel
    return None


def expected_tasks(step: Step, wiring: Wiring) -> Iterator[tuple[str, Name]]:
    """The ids that LangGraph would give the tasks that were due."""
    ready: dict[str, set[str]] = {}
    for channel in step.ready:
        for node in wiring.triggered_by(channel):
            ready.setdefault(node, set()).add(channel)
    found = [
        (_task_id(step, node, _PUSH, str(place)), Name(node, "send", place))
        for place, node in enumerate(step.sends)
    ]
    for node, fired in ready.items():
        # Older versions hashed the triggers that fired, and newer ones all that the node has.
        own = fired | {f"branch:to:{node}"}
        for triggers in (fired, own, own | wiring.triggers(node)):
            found.append((_task_id(step, node, _PULL, *sorted(triggers)), Name(node)))
    yield from found
    failures = {row.task for row in step.writes if row.channel == HANDLED}
    for id_, name in found:
        if id_ in failures:
            yield from _handlers(step, name.node, id_)


def _task_id(step: Step, node: str, *parts: str, within: str = "") -> str:
    namespace = "|".join(filter(None, (step.namespace, within, node)))
    text = "".join((namespace, str(step.number + 1), node, *parts))
    try:
        data = bytes.fromhex(step.id.replace("-", "")) + text.encode()
    except ValueError:
        return ""
    if step.version == 1:
        digits = sha1(data, usedforsecurity=False).hexdigest()
    else:
        digits = xxh3_128_hexdigest(data)
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:32]}"
