"""Keeping work that waits for a disk off the app's event loop.

The threads are Twice's own: the loop's executor may be full of nodes that wait for this very work.
"""

import asyncio
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

R = TypeVar("R")
Job = Callable[[], object]

_put_off: ContextVar[list[Job] | None] = ContextVar("twice_put_off", default=None)


class _Workers(ThreadPoolExecutor):
    """A class of its own, so that capture does not take it for one of the app's pools."""

    def __init__(self) -> None:
        super().__init__(4, "twice-disk")


_workers = _Workers()


def is_on_loop() -> bool:
    return asyncio._get_running_loop() is not None


def _started(job: Callable[[], R]) -> Future[R]:
    try:
        return _workers.submit(job)
    except RuntimeError:
        # Python is shutting down, or has no thread to spare.
        done: Future[R] = Future()
        loop = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            done.set_result(job())
        finally:
            asyncio._set_running_loop(loop)
        return done


def soon(job: Job) -> None:
    """At once, or on a loop in the background."""
    if is_on_loop():
        _started(job)
    else:
        job()


def waited_for(job: Callable[[], R]) -> R:
    """For a caller that cannot await. A loop that forbids blocking calls sees none."""
    return _started(job).result() if is_on_loop() else job()


async def awaited(*jobs: Job) -> None:
    """They run to their end even if the caller is cancelled."""
    if jobs and is_on_loop():
        await asyncio.shield(asyncio.wrap_future(_started(lambda: [job() for job in jobs])))
    else:
        for job in jobs:
            job()


async def result_of(job: Callable[[], R]) -> R:
    """The same for one job, with what it returns."""
    return await asyncio.shield(asyncio.wrap_future(_started(job))) if is_on_loop() else job()


def before_sending(job: Job) -> None:
    """Work that must be done before a request leaves: now, unless the caller is `putting_off`."""
    if (jobs := _put_off.get()) is None:
        waited_for(job)
    else:
        jobs.append(job)


@contextmanager
def putting_off() -> Iterator[list[Job]]:
    """Gather the block's `before_sending` jobs, for async code to await."""
    jobs: list[Job] = []
    token = _put_off.set(jobs)
    try:
        yield jobs
    finally:
        _put_off.reset(token)


@contextmanager
def in_the_background() -> Iterator[None]:
    """On a loop, start the block's `before_sending` jobs and do not wait for them."""
    with putting_off() as jobs:
        yield
    for job in jobs:
        soon(job)


def _after_fork() -> None:
    global _workers
    _workers = _Workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
