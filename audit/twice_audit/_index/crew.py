"""Sharing an audit's work among processes."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from twice_audit.model.errors import AuditError

Job = TypeVar("Job")
Result = TypeVar("Result")

# One process writes the index, and cannot keep up with more.
_MOST_PROCESSES = 32
# How many threads, traces or effects make one job.
BATCH = 250
_BATCH_BYTES = 4 * 2**20


class Crew:
    """Does small work in this process, and starts others for the first work that is large."""

    # Whether its processes end with the audit, and so may keep files open between jobs.
    is_local = True

    def __init__(self, size: int, executor: Executor | None = None) -> None:
        self._size = size
        self._executor = executor

    def enlist(self, *, if_large: bool) -> bool:
        """Returns whether other processes do the jobs from now on."""
        if if_large and not self._executor and self._size > 1:
            # A fork would inherit this process's SQLite connections, and its threads' locks.
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(self._size, context, _begin)
            # Each job starts a process, which can then load while this one gets the work ready.
            for _ in range(self._size):
                self._executor.submit(int)
        return self._executor is not None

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
        if self._executor:
            self._executor.shutdown(cancel_futures=True)


def in_batches(items: Iterable[tuple[str, list[bytes]]]) -> Iterator[list[tuple[str, list[bytes]]]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += sum(map(len, item[1]))
        if len(batch) >= BATCH or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@contextmanager
def local_crew() -> Iterator[Crew]:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    crew = Crew(min(cores, _MOST_PROCESSES))
    try:
        yield crew
    except BrokenExecutor as error:
        raise AuditError(
            "One of the audit's processes was killed, perhaps for lack of memory. Audit again."
        ) from error
    finally:
        crew.close()


def _begin() -> None:
    # Ctrl-C is for the parent, which then dismisses its crew.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Records form few cycles, and looking for them costs a tenth of the time.
    gc.freeze()
    gc.set_threshold(10_000)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
