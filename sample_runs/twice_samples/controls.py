"""Refunds that go wrong with every guard on. Only a policy or the provider's log shows it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

from twice_audit.cases import FILE_NAME
from twice_samples.client import Client
from twice_samples.provider import Provider
from twice_samples.recording import PROVIDER_LOG, recording
from twice_samples.refund_desk import RefundDesk, RefundState
from twice_samples.traffic import Ticket

MISJUDGED = Ticket(201, Decimal("180.00"), "USD", "low")
TOPPED_UP = Ticket(202, Decimal("120.00"), "USD", "high")
SANDBOXED = Ticket(203, Decimal("34.00"), "USD", "low")
GIVEN_UP = Ticket(204, Decimal("26.50"), "USD", "low")
PAID_BY_HAND = Ticket(205, Decimal("310.00"), "USD", "high", answer="rejected")
IN_ORDER = Ticket(206, Decimal("75.00"), "USD", "high")

_SHIPPING = Decimal("14.95")
# These go on from the table of the provider's log, with which a recording's settings end.
_SETTINGS = """\
complete_from = {start:%Y-%m-%dT%H:%M:%SZ}
complete_to = {end:%Y-%m-%dT%H:%M:%SZ}

[state]
subject = "task"

[[approval]]
kind = "refund"
above = "50.00"
currency = "USD"
gate = "human_gate"
accept = ["approved"]
answer_at = "answer.decision"
amount_at = "question.amount"
approver_at = "answer.by"
"""


@dataclass(frozen=True)
class ReviewedDesk(RefundDesk):
    """A desk whose answers say who gave them."""

    def human_gate(self, state: RefundState) -> RefundState:
        answer = interrupt({"refund": state["task"], "amount": state["amount"]})
        return {"decision": answer["decision"], "events": ["{decision} by {by}".format(**answer)]}

    def execute(self, state: RefundState) -> RefundState:
        amount = state["amount"].copy()
        if state["task"] == TOPPED_UP.subject:
            # The mistake: the amount changes after the reviewer has seen it.
            amount["value"] += _SHIPPING
        return super().execute({**state, "amount": amount})


def record_controls(folder: Path) -> None:
    start = datetime.now(UTC)
    folder.mkdir(parents=True, exist_ok=True)
    with Provider(folder / PROVIDER_LOG) as provider, Provider() as sandbox:
        provider.fail(GIVEN_UP.subject, "lost-response")
        with recording(folder, provider_log=True) as checkpointer:
            for ticket in (MISJUDGED, TOPPED_UP, SANDBOXED, GIVEN_UP, PAID_BY_HAND, IN_ORDER):
                _run(ticket, (sandbox if ticket is SANDBOXED else provider).client, checkpointer)
        provider.client.refund(PAID_BY_HAND.subject, PAID_BY_HAND.amount, PAID_BY_HAND.currency)
    with (folder / FILE_NAME).open("a", encoding="utf-8") as file:
        file.write(_SETTINGS.format(start=start, end=datetime.now(UTC) + timedelta(seconds=1)))


def _run(ticket: Ticket, payments: Client, checkpointer: SqliteSaver) -> None:
    desk = ReviewedDesk(payments, model=lambda task: ticket.risk, guards=True)
    graph = desk.graph(retry=None).compile(checkpointer, name="refund_desk")
    config: RunnableConfig = {"configurable": {"thread_id": ticket.thread}}
    with suppress(ConnectionError):
        graph.invoke(ticket.input, config)
    if ticket.risk == "high":
        graph.invoke(Command(resume={"decision": ticket.answer, "by": "reviewer-7"}), config)
