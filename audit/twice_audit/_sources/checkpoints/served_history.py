"""The states and runs that an Agent Server shows, as the rows that a saver would have kept.

A state has values, and each task's result, question and error. Edges are worked out from the tasks
that came next, and answers from the commands of the runs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any

from msgspec import Struct, field, json, msgpack

from twice_audit._sources.checkpoints.rows import KEPT, Blob, CheckpointRow, StoredThread, WriteRow
from twice_audit._sources.checkpoints.snapshots import SENDS

_START, _INTERRUPT, _RESUME, _ERROR = "__start__", "__interrupt__", "__resume__", "__error__"
_NULL_TASK = "00000000-0000-0000-0000-000000000000"
_INDEXES = {_ERROR: -1, _INTERRUPT: -3, _RESUME: -4}
# The server gives writes in no order. This one shows the fewest runs, and no reused answer.
_SETTLED, _COMMAND, _LATEST = range(3)
# A channel, and what was written to it.
_Write = tuple[str, Any]


class _Place(Struct):
    checkpoint_id: str = ""
    checkpoint_ns: str = ""


class _Task(Struct):
    id: str
    name: str
    path: list[Any] | None = None
    error: Any = None
    interrupts: list[dict[str, Any]] = []
    # Of the subgraph that it runs.
    checkpoint: _Place | None = None
    result: Any = None

    @property
    def is_sent(self) -> bool:
        return bool(self.path and self.path[0] == "__pregel_push")


class _Metadata(Struct):
    """The rest holds the caller's identity and headers, and is left behind."""

    source: str = "loop"
    step: int = -1
    run_id: str | None = None
    graph_id: str | None = None


class State(Struct):
    checkpoint: _Place
    created_at: datetime
    parent_checkpoint: _Place | None = None
    metadata: _Metadata = field(default_factory=_Metadata)
    values: Any = None
    tasks: list[_Task] = []

    @property
    def id(self) -> str:
        return self.checkpoint.checkpoint_id

    @property
    def parent(self) -> str | None:
        return self.parent_checkpoint.checkpoint_id if self.parent_checkpoint else None


class _Config(Struct):
    configurable: dict[str, Any] = {}


class _Request(Struct):
    input: Any = None
    command: dict[str, Any] | None = None
    config: _Config | None = None


class Run(Struct):
    run_id: str
    status: str
    created_at: datetime
    updated_at: datetime
    kwargs: _Request = field(default_factory=_Request)


class Edge(Struct, frozen=True):
    source: str
    target: str


class ServedHistory:
    """States and runs are oldest first. `edges` gives a graph's, by its id."""

    def __init__(
        self, states: list[State], runs: list[Run], edges: Callable[[str], Sequence[Edge]]
    ) -> None:
        self._edges = edges
        self._states = {state.id: state for state in states}
        self._inputs = {run.run_id: run.kwargs.input for run in runs}
        self._has_failed = bool(runs) and runs[-1].status == "error"
        self._lines: defaultdict[str, list[State]] = defaultdict(list)
        # The step that first followed each, which is the one that its tasks' results are of.
        self._next: dict[str | None, State] = {}
        for state in states:
            self._lines[state.checkpoint.checkpoint_ns].append(state)
            if state.metadata.source == "loop":
                self._next.setdefault(state.parent, state)
        # The last checkpoint at which the thread was resumed, on the way to each.
        self._resumed: dict[str | None, str | None] = {}
        self._commands: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._answers: defaultdict[str, list[Any]] = defaultdict(list)
        for run in runs:
            if run.kwargs.command and run.status != "pending":
                self._take(run, run.kwargs.command)

    def rows(self, thread: str) -> StoredThread:
        checkpoints = list(map(self._checkpoint, self._states.values()))
        writes = (each for state in self._states.values() for each in self._writes(state))
        return StoredThread(thread, checkpoints, [w for _, w in sorted(writes, key=itemgetter(0))])

    def _checkpoint(self, state: State) -> CheckpointRow:
        about, namespace = state.metadata, state.checkpoint.checkpoint_ns
        values = self._before_update(state)
        for task in state.tasks:
            if about.source == "input":
                given = None if namespace else self._inputs.get(about.run_id or "")
                values[_START] = task.result if given is None else given
            elif task.is_sent:
                values.setdefault(SENDS, []).append(_route(task)[1])
            else:
                values[_route(task)[0]] = None
        parent = self._states.get(state.parent or "")
        is_resumed = parent and about.source == "loop" and about.run_id != parent.metadata.run_id
        mark = state.parent if is_resumed else self._resumed.get(state.parent)
        self._resumed[state.id] = mark
        body = {
            "v": 4,
            "ts": state.created_at.isoformat(),
            "channel_values": values,
            "versions_seen": {_INTERRUPT: {_START: mark}} if mark else {},
        }
        metadata = json.encode({"source": about.source, "step": about.step, KEPT: "served"})
        return CheckpointRow(namespace, state.id, state.parent, _blob(body), Blob("json", metadata))

    def _writes(self, state: State) -> Iterator[tuple[int, WriteRow]]:
        """Each with its place in the thread's order."""
        home = state.checkpoint.checkpoint_ns, state.id

        def rows(
            when: int, by: _Task | None, writes: list[_Write]
        ) -> Iterator[tuple[int, WriteRow]]:
            task, path = (by.id, _path(by)) if by else (_NULL_TASK, "")
            for number, (channel, value) in enumerate(writes):
                index = _INDEXES.get(channel, number)
                yield when, WriteRow(*home, task, path, index, channel, _blob(value))

        yield from rows(_COMMAND, None, list(self._commands.get(state.id, {}).items()))
        for task in state.tasks:
            asked = [(_INTERRUPT, task.interrupts)] if task.interrupts else []
            failed = [] if task.error is None else [(_ERROR, task.error)]
            answers = [(_RESUME, self._answers[task.id])] if task.id in self._answers else []
            if not (output := self._output(state, task)):
                stops = [*asked, *failed] if self._has_failed else [*failed, *asked]
                yield from rows(_LATEST, task, [*stops, *answers])
                continue
            # With no step after it, an error beside output is the router's.
            before, after = (failed, []) if state.id in self._next else ([], failed)
            yield from rows(_SETTLED, task, [*asked, *before])
            yield from rows(_LATEST, task, [*output, *answers, *after])

    def _output(self, state: State, task: _Task) -> list[_Write]:
        if task.result is None:
            return []
        after = self._next.get(state.id)
        routes = [_route(each) for each in after.tasks] if after else []
        if after and routes and len(state.tasks) > 1:
            graph = None if state.checkpoint.checkpoint_ns else state.metadata.graph_id
            edges, ran = self._edges(graph) if graph else (), {each.name for each in state.tasks}
            sources = [{e.source for e in edges if e.target == t.name} & ran for t in after.tasks]
            routes = [r for r, by in zip(routes, sources, strict=True) if task.name in (by or ran)]
        return [*_written(task), *routes] or [("__no_writes__", None)]

    def _take(self, run: Run, command: dict[str, Any]) -> None:
        """Files a run's `Command` at the checkpoint where it found the thread."""
        chosen = run.kwargs.config and run.kwargs.config.configurable.get("checkpoint_id")
        if not (home := self._states.get(str(chosen)) or self._found_by(run, "")):
            return
        update, answer = command.get("update"), command.get("resume")
        pairs = update.items() if isinstance(update, dict) else ()
        self._commands[home.id] = dict(pairs) | self._commands[home.id]
        if answer is None:
            return
        waiting = list(self._waiting(run, home)) or self._asked_before_edit(home)
        ids = {task.id: [each.get("id") for each in task.interrupts] for task in waiting}
        if isinstance(answer, dict) and answer and all(map(_is_interrupt_id, answer)):
            for task in waiting:
                if given := [answer[id] for id in ids[task.id] if id in answer]:
                    self._answers[task.id] += given
            return
        self._commands[home.id][_RESUME] = answer
        unanswered = [task for task in waiting if task.id not in self._answers]
        # LangGraph refuses a bare answer while several questions wait.
        if len(takers := waiting if len(waiting) == 1 else unanswered) == 1:
            self._answers[takers[0].id].append(answer)

    def _found_by(self, run: Run, namespace: str) -> State | None:
        """The latest checkpoint when the run began. Runs on one thread take turns."""
        for state in reversed(self._lines.get(namespace, ())):
            if state.created_at <= run.updated_at and state.metadata.run_id != run.run_id:
                return state
        return None

    def _waiting(self, run: Run, state: State) -> Iterator[_Task]:
        """The tasks that asked, and not those that only hold a subgraph which did."""
        for task in state.tasks:
            own = task.checkpoint.checkpoint_ns if task.checkpoint and task.interrupts else ""
            # With `checkpointer=True`, a subgraph's namespace has no task ids.
            bare = "|".join(part.partition(":")[0] for part in own.split("|"))
            inner = [
                asker
                for namespace in (self._lines if own else ())
                if namespace in (own, bare) or namespace.removeprefix(f"{own}|").isdecimal()
                if len(namespace) > len(state.checkpoint.checkpoint_ns)
                if (found := self._found_by(run, namespace))
                for asker in self._waiting(run, found)
            ]
            yield from inner or [task] * bool(task.interrupts)

    def _asked_before_edit(self, state: State) -> list[_Task]:
        """After an edit, a node that was waiting takes its answer without asking again."""
        before = state
        while before.metadata.source == "update" and str(before.parent) < before.id:
            if (parent := self._states.get(before.parent or "")) is None:
                break
            before = parent
        asked = {task.name for task in before.tasks if task.interrupts}
        return [task for task in state.tasks if task.name in asked and not task.checkpoint]

    def _before_update(self, state: State) -> dict[str, Any]:
        """The server shows a `Command`'s update in the state that it was sent to."""
        values = _fields(state.values)
        parent = self._states.get(state.parent or "")
        earlier = _fields(parent.values) if parent else {}
        written = dict(each for task in parent.tasks for each in _written(task)) if parent else {}
        for name, update in self._commands.get(state.id, {}).items():
            value, old = values.get(name), earlier.get(name)
            if isinstance(value, list) and (value != update or not (old or written.get(name))):
                added = len(update) if isinstance(update, list) else 1
                values[name] = value[: max(0, len(value) - added)]
            elif value == update and (name in written or name in earlier):
                values[name] = written.get(name, old)
            elif value == update:
                values.pop(name, None)
        return values


def _fields(values: Any) -> dict[str, Any]:
    if values is None:
        return {}
    return dict(values) if isinstance(values, dict) else {"__root__": values}


def _written(task: _Task) -> Iterator[_Write]:
    for name, value in _fields(task.result).items():
        is_several = isinstance(value, dict) and value.keys() == {"$writes"}
        yield from ((name, each) for each in (value["$writes"] if is_several else [value]))


def _route(task: _Task) -> _Write:
    """The write that makes a task due. A `Send`'s argument is not shown."""
    return (SENDS, {"node": task.name}) if task.is_sent else (f"branch:to:{task.name}", None)


def _path(task: _Task) -> str:
    parts = task.path or ["__pregel_pull", task.name]
    return "~" + ", ".join(f"{part:010d}" if isinstance(part, int) else str(part) for part in parts)


def _is_interrupt_id(key: str) -> bool:
    return len(key) == 32 and all(digit in "0123456789abcdef" for digit in key)


def _blob(value: Any) -> Blob:
    return Blob("msgpack", msgpack.encode(value))
