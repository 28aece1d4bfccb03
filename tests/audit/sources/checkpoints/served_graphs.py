"""Graphs that run alike on an Agent Server and on SQLite. The server imports this file alone."""

import operator
import os
from collections import Counter
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, TypedDict

import httpx
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.config import get_config
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Send, interrupt

import twice

_tries = Counter()


class State(TypedDict, total=False):
    order: str
    amount: Decimal
    risk: int
    events: Annotated[list, operator.add]
    messages: Annotated[list, add_messages]


def chain(**nodes):
    graph = StateGraph(State)
    for name, node in nodes.items():
        graph.add_node(name, node)
    for one, other in pairwise([START, *nodes]):
        graph.add_edge(one, other)
    return graph


def says(line):
    return lambda _: {"events": [line]}


def price(_):
    return {"amount": Decimal("42.10"), "events": ["priced"]}


def gate(_):
    return {"events": [f"answered {interrupt('approve?')}"]}


def two_questions(_):
    return {"events": [interrupt("first?"), interrupt("second?")]}


def flaky(_):
    _tries[thread := get_config()["configurable"]["thread_id"]] += 1
    if _tries[thread] == 1:
        raise ValueError("the warehouse is shut")
    return {"events": ["shipped"]}


def pay(state):
    order = state["order"]
    headers = {"Idempotency-Key": f"refund:{order}"} if order == "careful" else {}
    with twice.effect("refund", order, amount="42.10", currency="USD"):
        httpx.post(os.environ["PROVIDER"], json={"order": order}, headers=headers, trust_env=False)


def pay_then_ask(state):
    pay(state)
    return gate(state)


def failing_tool(_):
    call = AIMessage("", tool_calls=[{"name": "refund", "args": {"order": "7"}, "id": "c1"}])
    return {"messages": [call, ToolMessage("Error: declined", tool_call_id="c1", name="refund")]}


def fanned():
    graph = chain(split=says("split")).add_node("item", gate).add_node("sum", says("summed"))
    graph.add_conditional_edges("split", lambda _: [Send("item", {"order": n}) for n in "ab"])
    return graph.add_edge("item", "sum")


def parallel():
    graph = chain(left=says("left"), after_left=says("after left"))
    graph.add_node("right", flaky).add_node("after_right", says("after right"))
    return graph.add_edge(START, "right").add_edge("right", "after_right")


def conflicting():
    graph = chain(one=lambda _: {"risk": 1}).add_node("other", lambda _: {"risk": 2})
    return graph.add_edge(START, "other")


def looping():
    graph = chain(step=says("again"))
    return graph.add_conditional_edges(
        "step", lambda state: "step" if len(state["events"]) < state["risk"] else "__end__"
    )


def nested():
    middle = chain(inner=chain(price=price, gate=gate).compile()).compile()
    return chain(middle=middle, done=says("done"))


def calls_twice():
    inner = chain(note=says("noted")).compile()

    def call(_):
        inner.invoke({})
        inner.invoke({})

    return chain(call=call)


def hiding():
    """LangGraph cannot find a subgraph that a node looks up, nor one that a tool calls."""
    graphs = {"inner": chain(price=price, pay=pay_then_ask).compile()}
    return chain(call=lambda state: graphs["inner"].invoke({"order": state["order"]})).compile()


@task
def quote(order):
    return order


@entrypoint()
def functional(given):
    return {"order": quote(given["order"]).result(), "answer": interrupt("approve?")}


hiding = hiding()
plain = chain(price=price, done=says("done")).compile()
gated = chain(price=price, gate=gate, done=says("done")).compile()
asking = chain(ask=two_questions).compile()
failing = chain(price=price, ship=flaky).compile()
stopping = chain(price=price, done=says("done")).compile(interrupt_before=["done"])
echoing = chain(price=price, echo=lambda state: {"events": state["events"]}).compile()
tooling = chain(agent=failing_tool).compile()
careful = chain(gate=gate, pay=pay).compile()
careless = chain(pay=pay_then_ask).compile()
remembering = chain(inner=chain(gate=gate).compile(checkpointer=True)).compile()
fanned, parallel, conflicting, looping, nested, calls_twice = (
    build().compile() for build in (fanned, parallel, conflicting, looping, nested, calls_twice)
)
