"""The thread on which a sample runs its graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph

Values = dict[str, Any]


@dataclass(frozen=True)
class Runner:
    checkpointer: BaseCheckpointSaver[str]
    thread: str

    def invoke(
        self, graph: StateGraph[Any], given: object, interrupt_before: Sequence[str] = ()
    ) -> Values:
        app = graph.compile(self.checkpointer, interrupt_before=list(interrupt_before))
        return app.invoke(given, {"configurable": {"thread_id": self.thread}})


# Builds a graph, runs it, and returns its last state.
Sample = Callable[[Runner], Values]
