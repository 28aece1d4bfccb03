"""The thread on which a sample runs its graph, and a stand-in for its language model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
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


def scripted_model(*replies: AIMessage) -> BaseChatModel:
    """A model that gives these replies in turn, whatever it is asked."""
    return GenericFakeChatModel(messages=iter(replies))


def tool_call(number: int, tool: str, **arguments: Any) -> AIMessage:
    call = {"id": f"call-{number}", "name": tool, "args": arguments}
    return AIMessage("", id=f"reply-{number}", tool_calls=[call])
