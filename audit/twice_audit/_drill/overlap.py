"""Keeping two workers in step, so that they overlap on every machine and in every drill."""

import asyncio
import threading
from contextlib import suppress

# Workers that have gone different ways wait this long, once.
_PATIENCE_SECONDS = 2


class Overlap:
    """The workers meet after each load of a checkpoint, and before each request."""

    def __init__(self) -> None:
        self._barrier = threading.Barrier(2)
        self.end()

    def begin(self) -> None:
        self._barrier.reset()

    def end(self) -> None:
        self._barrier.abort()

    def meet(self) -> None:
        # Two tasks of one loop take turns as it is, and one that blocked would stop the other.
        if asyncio._get_running_loop() is None:
            with suppress(threading.BrokenBarrierError):
                self._barrier.wait(_PATIENCE_SECONDS)

    async def ameet(self) -> None:
        if not self._barrier.broken:
            await asyncio.to_thread(self.meet)
