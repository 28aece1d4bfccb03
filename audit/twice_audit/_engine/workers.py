"""Sharing an audit's work among processes, or the workers of a Dask cluster."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from xxhash import xxh3_128

import twice
from twice_audit.model.errors import AuditError

Job = TypeVar("Job")
Result = TypeVar("Result")

# One process writes the index, and cannot keep up with more.
_MOST_PROCESSES = 32
# How many units, such as threads or effects, make one job.
BATCH = 250
_BATCH_BYTES = 4 * 2**20
_BYTES_TO_FORK_FOR = 4 * 2**20
_PATIENCE_SECONDS = 10
# Records form few cycles, and looking for them as often as Python does costs a tenth of the time.
_OBJECTS_TO_A_COLLECTION = 10_000


class Workers:
    """Does small work in this process, and starts others for the first work that is large."""

    # Whether its processes end with the audit, and so may keep files open between jobs.
    is_local = True

    def __init__(self, size: int, executor: Executor | None = None) -> None:
        self._size = size
        self._executor = executor
        self._forked: Executor | None = None

    def fork(self) -> None:
        """Readies processes that need load nothing. Call it before any database is opened.

        A fork inherits what SQLite knows of its locks, and the locks of this process's threads.
        """
        if sys.platform == "linux" and self._size > 1 and len(os.listdir("/proc/self/task")) == 1:
            self._forked = self._pool("fork")

    def start_if_large(self, is_large: bool) -> None:
        if is_large and not self._executor and self._size > 1:
            self._executor = self._forked or self._pool("spawn")

    def share(self, work: Callable[[list[Any]], Result], units: Iterable[Any]) -> Iterator[Result]:
        """A batch of units to a job. They are of plain values, which msgpack sends quickly."""
        return self.map(partial(_on_batch, work), _batches(units))

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """In order, and only a few jobs ahead, so that memory does not grow with the case."""
        if not self._executor:
            yield from map(work, jobs)
            return
        ahead: deque[Future[Result]] = deque()
        for job in jobs:
            ahead.append(self._executor.submit(work, job))
            if len(ahead) > self._size + 3:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def close(self) -> None:
        if executor := self._executor or self._forked:
            executor.shutdown(cancel_futures=True)

    def _pool(self, method: str) -> Executor:
        pool = ProcessPoolExecutor(self._size, multiprocessing.get_context(method), _begin)
        # Each job starts a process, which can then load while this one gets the work ready.
        for _ in range(self._size):
            pool.submit(int)
        return pool


class _Cluster(Workers):
    """Dask runs a job again if the worker that had it dies."""

    is_local = False

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        return super().map(partial(_on_worker, code_version(), work), jobs)


@contextmanager
def workers_for(cluster: str | None, evidence: Iterable[str]) -> Iterator[Workers]:
    """`cluster` is a Dask scheduler's address. `evidence` is files, folders and servers."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_TO_A_COLLECTION)
    try:
        with _processes(evidence) if cluster is None else _cluster(cluster) as workers:
            yield workers
    finally:
        gc.set_threshold(*usual)


@cache
def code_version() -> str:
    """Any change to the code that judges makes another."""
    digest = xxh3_128()
    for package in (Path(twice.__file__).parent, Path(__file__).parents[1]):
        for folder, _, names in sorted(os.walk(package)):
            for name in sorted(name for name in names if name.endswith((".py", ".toml"))):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    digest.update(file.readall())
    return digest.hexdigest()


def _batches(units: Iterable[Any]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for unit in map(msgspec.msgpack.encode, units):
        batch.append(unit)
        size += len(unit)
        if len(batch) >= BATCH or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _on_batch(work: Callable[[list[Any]], Result], batch: list[bytes]) -> Result:
    return work(list(map(msgspec.msgpack.decode, batch)))


@contextmanager
def _processes(evidence: Iterable[str]) -> Iterator[Workers]:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    workers = Workers(min(cores, _MOST_PROCESSES))
    try:
        if _may_be_large(evidence):
            workers.fork()
        yield workers
    except BrokenExecutor as error:
        raise AuditError(
            "One of the audit's processes was killed, perhaps for lack of memory. Audit again."
        ) from error
    finally:
        workers.close()


def _may_be_large(evidence: Iterable[str]) -> bool:
    size = 0
    for place in evidence:
        if "://" in place:
            return True
        with suppress(OSError):
            files = Path(place).iterdir() if os.path.isdir(place) else [Path(place)]
            size += sum(file.stat().st_size for file in files)
    return size > _BYTES_TO_FORK_FOR


def _begin() -> None:
    # Ctrl-C is for the parent, which then ends the others.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(_OBJECTS_TO_A_COLLECTION)
    # Once glibc has freed a block so large, it keeps a job's memory for the next: see mallopt(3).
    bytes(2 * _BATCH_BYTES)
    # The work that it will be sent, so that the first job need not wait for it.
    import_module(f"{__package__}.pipeline")
    gc.freeze()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    # Given no address, Dask would start a cluster of its own.
    if not address.strip():
        raise AuditError("--cluster needs a Dask scheduler's address, such as tcp://host:8786.")
    try:
        distributed = import_module("distributed")
    except ImportError as error:
        raise AuditError("--cluster needs Dask. Install Twice with its `cluster` extra.") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AuditError(f"No Dask scheduler answers at {address!r}: {error}.") from error
    with client:
        workers = _Cluster(_worker_threads(client), client.get_executor(pure=False))
        try:
            yield workers
        except (distributed.KilledWorker, CancelledError, ConnectionError) as error:
            raise AuditError(
                f"The cluster at {address} lost its scheduler, or its workers again and again. "
                "Their logs say why."
            ) from error
        except (ImportError, RuntimeError) as error:
            raise AuditError(
                f"The cluster at {address} could not run a job ({error}). "
                "Its scheduler and workers need this version of Twice."
            ) from error


def _worker_threads(client: Any) -> int:
    try:
        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
    except TimeoutError as error:
        raise AuditError("The cluster has no workers. Start some with `dask worker`.") from error
    return int(sum(client.nthreads().values()))


def _on_worker(version: str, work: Callable[[Job], Result], job: Job) -> Result:
    """Checked for each job, since a worker may join at any time."""
    if version != code_version():
        raise AuditError("A worker has another Twice, which may judge otherwise. Install this one.")
    return work(job)
