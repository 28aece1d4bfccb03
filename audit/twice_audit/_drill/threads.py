"""The app's own threads, which a fork leaves behind and which may outlive the graph."""

import queue
import sys
import threading
import traceback
from collections.abc import Iterator
from time import monotonic, sleep
from types import FrameType

from twice import hooks

_LONGEST_WAIT, _POLL = 5, 0.01

# A thread that waits for its next job, and the queue that it waits at.
Worker = tuple[threading.Thread, "queue.Queue[object]"]


def idle_workers() -> list[Worker]:
    """Once the threads that the app's file has just started have come to their queues."""
    wait_for_threads(20 * _POLL)
    return [(thread, jobs) for thread, frames in _others() if (jobs := _awaited_queue(frames))]


def restart(workers: list[Worker]) -> None:
    """In a forked process, which has their queues and none of them."""
    for _, jobs in workers:
        # Else a job would wake a thread that is not there.
        jobs.not_empty._waiters.clear()  # type: ignore[attr-defined]
    for thread, _ in workers:
        threading.Thread(target=thread.run, daemon=True).start()


def wait_for_threads(seconds: float = _LONGEST_WAIT) -> None:
    deadline, quiet = monotonic() + seconds, 0
    # Twice, as a worker that has just been given a job still looks idle.
    while quiet < 2 and threading.active_count() > 1 and monotonic() < deadline:
        quiet = 0 if any(_is_at_work(*each) for each in _others()) else quiet + 1
        sleep(_POLL * (quiet < 2))


def _is_at_work(thread: threading.Thread, frames: list[FrameType]) -> bool:
    runs_the_app = any(hooks.is_the_apps(frame.f_code.co_filename) for frame in frames)
    return isinstance(thread, threading.Timer) or (runs_the_app and not _awaited_queue(frames))


def _awaited_queue(frames: list[FrameType]) -> "queue.Queue[object] | None":
    for frame in frames:
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("queue", "get"):
            return frame.f_locals["self"]  # type: ignore[no-any-return]
    return None


def _others() -> Iterator[tuple[threading.Thread, list[FrameType]]]:
    running = sys._current_frames()
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and (top := running.get(thread.ident or 0)):
            yield thread, [frame for frame, _ in traceback.walk_stack(top)]
