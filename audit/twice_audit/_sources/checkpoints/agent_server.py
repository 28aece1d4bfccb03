"""A LangGraph Agent Server, through its SDK. Only searches and reads are sent."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any, TypeVar
from uuid import UUID

import httpx
import msgspec
from langgraph_sdk.client import SyncLangGraphClient
from msgspec import Struct, json
from xxhash import xxh3_64

from twice_audit._sources.checkpoints import HOW_TO_TRUST, Trusted
from twice_audit._sources.checkpoints.rows import Store, StoredThread
from twice_audit._sources.checkpoints.served_history import Edge, Run, ServedHistory, State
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
            return ServedHistory(states, self._runs(thread), self._edges).rows(thread)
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
