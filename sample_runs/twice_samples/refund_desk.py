"""The refund desk: a graph that pays refunds, and asks a reviewer about the risky ones.

    triage -> assess -> [notify ->] human_gate -> execute -> done

It is built with or without two guards. LangGraph runs a node again from its first line after an
interrupt, a retry or a crash, so the guards make sure that a second run changes nothing:

- the approval notice has a node of its own, instead of standing above `interrupt()`;
- each request carries an idempotency key that is the same on every try.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal, TypedDict

from langgraph.config import get_config
from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy, interrupt

import twice
from twice_samples.client import Client

Risk = Literal["low", "high"]
Decision = Literal["approved", "rejected"]

# The waits are short only so that the samples are quick.
RETRY = RetryPolicy(max_attempts=3, initial_interval=0.01, jitter=False, retry_on=ConnectionError)


class Amount(TypedDict):
    value: Decimal
    currency: str


class RefundState(TypedDict, total=False):
    # The business id of the return to refund, such as "return-99".
    task: str
    amount: Amount
    risk: Risk
    decision: Decision
    events: Annotated[list[str], operator.add]


@dataclass(frozen=True)
class RefundDesk:
    payments: Client
    # Stands in for the language model that would judge a task's risk.
    model: Callable[[str], Risk]
    guards: bool

    def graph(self, retry: RetryPolicy | None = RETRY) -> StateGraph[RefundState]:
        graph = StateGraph(RefundState)
        graph.add_node(self.triage)
        graph.add_node(self.assess)
        graph.add_node(self.human_gate)
        graph.add_node(self.execute, retry_policy=retry)
        graph.add_node(self.done)
        if self.guards:
            graph.add_node(self.notify)
            graph.add_edge("notify", "human_gate")

        review = "notify" if self.guards else "human_gate"
        graph.add_edge(START, "triage")
        graph.add_edge("triage", "assess")
        graph.add_conditional_edges("assess", _risk, {"low": "execute", "high": review})
        graph.add_conditional_edges(
            "human_gate", _decision, {"approved": "execute", "rejected": "done"}
        )
        graph.add_edge("execute", "done")
        graph.add_edge("done", END)
        return graph

    def triage(self, state: RefundState) -> RefundState:
        return {"events": [f"received {state['task']} for {_price(state)}"]}

    def assess(self, state: RefundState) -> RefundState:
        risk = self.model(state["task"])
        return {"risk": risk, "events": [f"assessed as {risk} risk"]}

    def notify(self, state: RefundState) -> RefundState:
        self._send_notice(state["task"])
        return {"events": ["sent the approval notice"]}

    def human_gate(self, state: RefundState) -> RefundState:
        if not self.guards:
            # The mistake: the answer runs this node again from here, and the notice goes twice.
            self._send_notice(state["task"])
        decision: Decision = interrupt(f"Refund {_price(state)} for {state['task']}?")
        return {"decision": decision, "events": [f"{decision} by the reviewer"]}

    def execute(self, state: RefundState) -> RefundState:
        subject, key = state["task"], self._key("refund")
        amount, currency = state["amount"]["value"], state["amount"]["currency"]
        with twice.effect(
            "refund", subject, key=key, amount=amount, currency=currency, provider="payments"
        ) as call:
            reply = self.payments.refund(subject, amount, currency, key)
            (call.replayed if reply.replayed else call.applied)(reply.id)
        return {"events": [f"refunded {_price(state)} as {reply.id}"]}

    def done(self, state: RefundState) -> RefundState:
        return {"events": [f"closed {state['task']}"]}

    def _send_notice(self, subject: str) -> None:
        key = self._key("notice")
        with twice.effect("notice", subject, key=key, provider="payments") as call:
            reply = self.payments.notice(subject, key)
            (call.replayed if reply.replayed else call.applied)(reply.id)

    def _key(self, kind: str) -> str | None:
        """The thread's id will do, as long as each refund has exactly one thread.

        Where it may not, build the key from the business id.
        """
        return f"{kind}:{get_config()['configurable']['thread_id']}" if self.guards else None


def _risk(state: RefundState) -> Risk:
    return state["risk"]


def _decision(state: RefundState) -> Decision:
    return state["decision"]


def _price(state: RefundState) -> str:
    return f"{state['amount']['value']} {state['amount']['currency']}"
