"""A LangGraph Agent Server, through its SDK. Only searches and reads are sent.

The states and runs that it shows become the rows that a saver would have kept. A state has values,
and each task's result, question and error. Edges are worked out from the tasks that came next, and
answers from the commands of the runs.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import count
from operator import itemgetter
from typing import Any, TypeVar
from uuid import UUID

import httpx
import msgspec
from langgraph_sdk.client import SyncLangGraphClient
from msgspec import Struct, field, json, msgpack
from xxhash import xxh3_64

from twice_audit._sources.checkpoints import HOW_TO_TRUST, Trusted
from twice_audit._sources.checkpoints.rows import (
    KEPT,
    Blob,
    CheckpointRow,
    Store,
    StoredThread,
    WriteRow,
)
from twice_audit._sources.checkpoints.snapshots import SENDS
from twice_audit.model.base import Gap
from twice_audit.model.errors import AuditError

T = TypeVar("T")

# In the SDK's own order.
KEYS = ("LANGGRAPH_API_KEY", "LANGSMITH_API_KEY", "LANGCHAIN_API_KEY")
PAGE = 100
_AT_ONCE = 4
# In seconds, before each further try.
_PAUSES = (0.2, 1.0)
_PASSING = (429, 500, 502, 503, 504)
# What a server answers for one thread whose graph is gone or does not load.
_OF_ONE_THREAD = (400, 404, 422, 500)
_NOT_ONE = "it does not answer as a LangGraph Agent Server does. Give the server's base URL"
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


class _Thread(Struct):
    thread_id: str
    status: str = ""
    metadata: dict[str, Any] | None = None
    values: Any = None


class _Graph(Struct):
    edges: list[Edge]


class _Refused(AuditError):
    """The server is there, and would not give this one thing."""


class AgentServerStore(Store):
    def __init__(self, location: str) -> None:
        url = _parse(location)
        self.location = str(url.copy_with(userinfo=b"")).rstrip("/")
        self._is_trusted = isinstance(location, Trusted)
        key = _key() if self._is_trusted else {}
        # Redirects are not followed, so the key goes to this address alone.
        self._http = httpx.Client(
            base_url=url, headers=key, timeout=httpx.Timeout(60, connect=10), trust_env=False
        )
        self._client = SyncLangGraphClient(self._http)
        self._edges = cache(self._declared_edges)
        try:
            self._ask(list[_Thread], self._client.threads.search, limit=1)
        except AuditError:
            self.close()
            raise

    def close(self) -> None:
        self._http.close()

    def threads(self) -> Iterator[str]:
        return (thread for thread, _ in self.listing())

    def listing(self) -> Iterator[tuple[str, bytes]]:
        search, seen, offset = self._client.threads.search, set[str](), 0
        while True:
            page = self._ask(
                list[Any], search, limit=PAGE, offset=offset, sort_by="thread_id", sort_order="asc"
            )
            threads = self._typed(page, list[_Thread])
            # Pages overlap by one. Where they do not, a deletion has moved a thread out of sight.
            if offset and not (threads and threads[0].thread_id in seen):
                offset = max(0, offset - PAGE)
                continue
            for thread, record in zip(threads, page, strict=True):
                has_run = thread.values or "graph_id" in (thread.metadata or {})
                if thread.thread_id not in seen and has_run:
                    yield thread.thread_id, _version(thread, record)
                seen.add(thread.thread_id)
            if len(page) < 2:
                return
            offset += len(page) - 1

    def versions(self, threads: Sequence[str]) -> list[bytes]:
        return [b""] * len(threads)

    def read_many(self, threads: Sequence[str]) -> Iterator[StoredThread]:
        for start in range(0, len(threads), 4 * _AT_ONCE):
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                found = list(pool.map(self._read, threads[start : start + 4 * _AT_ONCE]))
            yield from found

    def _read(self, thread: str) -> StoredThread:
        try:
            # Any other id is from another store, and must not become part of a path.
            is_its_own = str(UUID(thread)) == thread.lower()
        except ValueError:
            is_its_own = False
        if not is_its_own:
            return StoredThread(thread, [], [])
        try:
            states = self._states(thread)
            # After the states, so that no state is ahead of the run that made it.
            return _Served(states, self._runs(thread), self._edges).rows(thread)
        except _Refused as error:
            try:
                self._ask(_Thread, self._client.threads.get, thread)
            except _Refused:
                return StoredThread(thread, [], [])
            fix = "The server gives history only while it has the thread's graph. See its log."
            return StoredThread(thread, [], [], gaps=(Gap("unserved-history", str(error), fix),))

    def _states(self, thread: str) -> list[State]:
        """Of the graph, and of each subgraph that one of its tasks names."""
        states: dict[str, State] = {}
        namespaces, asked = [""], {""}
        for namespace in namespaces:
            # A task's second and later calls of a subgraph are numbered.
            for call in count() if namespace else (0,):
                found = list(self._history(thread, f"{namespace}|{call}" if call else namespace))
                found = [state for state in found if state.id not in states]
                states |= {state.id: state for state in found}
                inner = {t.checkpoint.checkpoint_ns for s in found for t in s.tasks if t.checkpoint}
                namespaces += sorted(inner - asked)
                asked |= inner
                if not found:
                    break
        return sorted(states.values(), key=lambda state: state.id)

    def _history(self, thread: str, namespace: str) -> Iterator[State]:
        before: dict[str, Any] | None = None
        while True:
            page = self._ask(
                list[State],
                self._client.threads.get_history,
                thread,
                limit=PAGE,
                before=before,
                checkpoint={"checkpoint_ns": namespace},
            )
            if before and any(state.id >= before["checkpoint_id"] for state in page):
                raise _Refused(f"{self.location} gives only the latest of this thread's history.")
            yield from page
            if not page or (page[-1].parent_checkpoint is None and len(page) < PAGE):
                return
            # The API's schema has the first spelling, and `langgraph dev` reads only the second.
            last = {"checkpoint_id": page[-1].id}
            before = {**last, "configurable": last}

    def _runs(self, thread: str) -> list[Run]:
        """Oldest first. They hold the inputs and answers, which history lacks."""
        runs: dict[str, Run] = {}
        for offset in count(0, PAGE):
            page = self._ask(list[Run], self._client.runs.list, thread, limit=PAGE, offset=offset)
            known = len(runs)
            runs |= {run.run_id: run for run in page}
            if len(page) < PAGE or len(runs) == known:
                break
        return sorted(runs.values(), key=lambda run: run.created_at)

    def _declared_edges(self, graph: str) -> list[Edge]:
        with suppress(AuditError):
            return self._ask(_Graph, self._client.assistants.get_graph, graph).edges
        return []

    def _ask(self, type_: type[T], call: Callable[..., Any], *args: Any, **options: Any) -> T:
        """No error quotes an answer or has a cause: either could hold the key."""
        for pause in (*_PAUSES, None):
            status = None
            try:
                return self._typed(call(*args, **options), type_)
            except httpx.HTTPStatusError as error:
                status = error.response.status_code
                problem = _explained(status, is_trusted=self._is_trusted)
            except httpx.HTTPError as error:
                problem = f"{type(error).__name__}. Check the address, and that the server runs"
            except (ValueError, RecursionError):
                problem, pause = _NOT_ONE, None
            if pause is None or (status and status not in _PASSING):
                break
            time.sleep(pause)
        if args and status in _OF_ONE_THREAD:
            raise _Refused(f"{self.location} answered {status} for this thread's history.")
        raise AuditError(f"{self.location} cannot be read: {problem}.")

    def _typed(self, answer: Any, type_: type[T]) -> T:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(answer, type_)
        raise AuditError(f"{self.location} cannot be read: {_NOT_ONE}.")


def _version(thread: _Thread, record: Any) -> bytes:
    """The server dates each run and edit in the thread's record, but not each step of a run."""
    if thread.status == "busy":
        return os.urandom(8)
    return xxh3_64(json.encode(record, order="sorted")).digest()


def _explained(status: int, *, is_trusted: bool) -> str:
    if status in (401, 403):
        withheld = f". A case's settings alone do not get the key sent: {HOW_TO_TRUST}"
        fix = f"Put a key that may read its threads in {KEYS[0]}{withheld * (not is_trusted)}"
        return f"it answered {status}. {fix}"
    return f"it answered {status}. Try again later" if status in _PASSING else _NOT_ONE


def _key() -> dict[str, str]:
    for name in KEYS:
        if key := os.environ.get(name, "").strip().strip("\"'"):
            if not (key.isascii() and key.isprintable()):
                raise AuditError(f"{name} holds characters that no key has. Copy it again.")
            return {"x-api-key": key}
    return {}


def _parse(location: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(location.strip())
        # An unescaped / in a password moves the rest of it into parts that are shown.
        is_plain = not (url.query or url.fragment or "@" in url.path)
        if url.host and is_plain and (url.port or 0) < 2**16:
            return url
    raise AuditError(
        "The Agent Server's address cannot be parsed. Write it as https://HOST:PORT, with no"
        f" query, and put the key in {KEYS[0]}."
    )


class _Served:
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
