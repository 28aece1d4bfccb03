"""An expenses graph that pays 42.00 or 4,200.00, with the wrong amount from each kind of source."""

import operator
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from tests.bench import config

# For each shape: where its two threads part, and who wrote the wrong amount.
SOURCES = {
    "input": ("the input", "the input"),
    "subgraph": ("`pricing > convert`", "`pricing > convert`"),
    "edit": ("a state edit", "a state edit"),
    "fork": ("a state edit", "a state edit"),
    "answer": ("an answer", "the answer to `gate`"),
    "send": ("`pay`", "the router after `gate`"),
    "agent": ("`model`", "the model in `model`"),
    "payer": ("`pay`", "`pay`"),
}


class Expense(TypedDict, total=False):
    claim: dict
    payout: dict
    run_id: str
    log: Annotated[list, operator.add]


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def record(bench):
    """For each shape, the threads SHAPE-good and SHAPE-bad."""
    for shape in SOURCES:
        for name in ("good", "bad"):
            (_agent if shape == "agent" else _expense)(bench, shape, f"{shape}-{name}")


def _expense(bench, shape, thread):
    def wrong(at, amount):
        return amount * 100 if thread == f"{at}-bad" else amount

    def intake(state):
        log = [f"received at {datetime.now(UTC).isoformat()}"]
        return {"claim": state["claim"], "run_id": str(uuid.uuid4()), "log": log}

    def convert(state):
        amount = wrong("subgraph", state["claim"]["lines"][0]["total"])
        return {"payout": {"money": {"amount": amount, "currency": "USD"}, "to": "kim@example.org"}}

    def check(state):
        return {"payout": {**state["payout"], "checked": True}}

    def gate(state):
        answer = interrupt("Pay?")
        money = {**state["payout"]["money"], **answer}
        return {"payout": {**state["payout"], "money": money}}

    def fan(state):
        return [Send("pay", {"sum": wrong("send", state["payout"]["money"]["amount"])})]

    def pay(job):
        amount = wrong("payer", job["sum"])
        reply = bench.provider.client.refund(
            f"order-{[*SOURCES].index(shape)}", Decimal(f"{amount}.00"), "USD", thread
        )
        return {"log": [f"paid as {reply.id}"]}

    class Pricing(TypedDict, total=False):
        claim: dict
        payout: dict

    pricing = StateGraph(Pricing).add_sequence([convert, check]).add_edge(START, "convert")
    graph = StateGraph(Expense).add_sequence([intake, ("pricing", pricing.compile()), gate])
    graph.add_node(pay).add_edge(START, "intake").add_conditional_edges("gate", fan)
    claim = {"claim_id": "C-7", "lines": [{"what": "taxi", "total": wrong("input", 42)}]}
    with bench.graph(graph) as app:
        app.invoke({"claim": claim}, config(thread))
        waiting = app.get_state(config(thread))
        if thread == "fork-bad":
            app.invoke(Command(resume={"by": "lee"}), config(thread), interrupt_before=["pay"])
        if thread in ("edit-bad", "fork-bad"):
            payout = {**waiting.values["payout"], "money": {"amount": 4200, "currency": "USD"}}
            app.update_state(waiting.config, {"payout": payout}, as_node="pricing")
            app.invoke(None, config(thread))
        answer = {"by": "lee"} | ({"amount": 4200} if thread == "answer-bad" else {})
        app.invoke(Command(resume=answer), config(thread))


def _agent(bench, shape, thread):
    @tool
    def refund(order: str, amount: float) -> str:
        """Refunds an order."""
        return bench.provider.client.refund(order, Decimal(f"{amount:.2f}"), "USD", thread).id

    arguments = {"order": "order-9", "amount": 4200.0 if thread.endswith("bad") else 42.0}
    call = {"id": f"call_{uuid.uuid4().hex}", "name": "refund", "args": arguments}
    model = Scripted(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))
    asked = {"messages": [("user", "Please refund 42.00 for order-9")]}
    bench.invoke(lambda saver: create_agent(model, [refund], checkpointer=saver), asked, thread)
