"""The checkpointer that BUILD is given: SQLite, for sync and async graphs alike."""

import asyncio
import sqlite3
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver

# Workers that have gone different ways wait this long, once.
_PATIENCE_SECONDS = 2


class Overlap:
    """Keeps two workers in step: after each load of a checkpoint and before each request."""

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


class DrillSaver(SqliteSaver):
    # If so, nothing is committed before `catch_up`.
    lags = False

    def __init__(self, path: Path, overlap: Overlap) -> None:
        super().__init__(sqlite3.connect(path, check_same_thread=False))
        # What was written survives the death of a process without it.
        self.conn.execute("PRAGMA synchronous = OFF")
        self.setup()
        self._overlap = overlap

    def cursor(self, transaction: bool = True) -> Any:
        return super().cursor(transaction and not self.lags)

    def catch_up(self) -> None:
        with self.lock:
            self.conn.commit()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        loaded = super().get_tuple(config)
        self._overlap.meet()
        return loaded

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        loaded = self.get_tuple(config)
        await self._overlap.ameet()
        return loaded

    async def alist(self, *args: Any, **keywords: Any) -> AsyncIterator[CheckpointTuple]:
        for found in tuple(self.list(*args, **keywords)):
            yield found

    async def aput(self, *args: Any, **keywords: Any) -> RunnableConfig:
        return self.put(*args, **keywords)

    async def aput_writes(self, *args: Any, **keywords: Any) -> None:
        self.put_writes(*args, **keywords)
