"""An app that needs only LangGraph and the recorder, and pays one refund twice."""

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import twice

receipts = []


def refund(state):
    with twice.effect("refund", "return-7", amount="7.00", currency="USD"):
        pass
    twice.Ledger("ledger.sqlite").once("receipt:return-7", lambda: receipts.append("return-7"))
    interrupt("Close the ticket?")


graph = StateGraph(dict).add_node(refund).add_edge(START, "refund").compile(InMemorySaver())
for given in ({}, Command(resume="yes")):
    graph.invoke(given, {"configurable": {"thread_id": "ticket-7"}})
assert receipts == ["return-7"]
