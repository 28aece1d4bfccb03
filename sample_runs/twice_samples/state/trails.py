"""An `events` trail that outlives pruned messages, and one that a subgraph repeats."""

import operator
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph

from twice_samples.state.runner import Runner, Values


class Chat(MessagesState):
    events: Annotated[list[str], operator.add]


def pruning(runner: Runner) -> Values:
    """Five messages arrive and the last two are kept. The trail still tells of all five."""

    def chat(state: Chat) -> Values:
        messages = [
            HumanMessage("My kettle arrived broken.", id="message-1"),
            AIMessage("I am sorry. What is the order number?", id="message-2"),
            HumanMessage("It is 1042.", id="message-3"),
            AIMessage("Would you like a new kettle or a refund?", id="message-4"),
            HumanMessage("A refund, please.", id="message-5"),
        ]
        return {"messages": messages, "events": [f"added {len(messages)} messages"]}

    def trim(state: Chat) -> Values:
        removals = [RemoveMessage(str(message.id)) for message in state["messages"][:-2]]
        return {"messages": removals, "events": [f"removed {len(removals)} messages"]}

    graph = StateGraph(Chat).add_sequence([chat, trim]).add_edge(START, "chat")
    return runner.invoke(graph, {"messages": []})


class Trail(TypedDict):
    events: Annotated[list[str], operator.add]


def echo(runner: Runner) -> Values:
    """A subgraph returns the whole trail, and its parent appends that: "received" shows twice."""

    def intake(state: Trail) -> Trail:
        return {"events": ["received"]}

    def verify(state: Trail) -> Trail:
        return {"events": ["verified"]}

    checks = StateGraph(Trail).add_node(verify).add_edge(START, "verify").compile()
    graph = StateGraph(Trail).add_node(intake).add_node("checks", checks)
    graph.add_edge(START, "intake").add_edge("intake", "checks")
    return runner.invoke(graph, {"events": []})
