"""The checkpointer that BUILD is given: SQLite, for sync and async graphs alike."""

import sqlite3
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver

from twice_audit._drill.overlap import Overlap


class DrillSaver(SqliteSaver):
    def __init__(self, path: Path, overlap: Overlap) -> None:
        super().__init__(sqlite3.connect(path, check_same_thread=False))
        # What was written survives the death of a process without it.
        self.conn.execute("PRAGMA synchronous = OFF")
        self.setup()
        self._overlap = overlap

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
