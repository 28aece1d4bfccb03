"""Tickets, taken through the refund desk as an app and its operator would take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from twice_samples.client import ProviderUnavailable
from twice_samples.provider import Provider
from twice_samples.recording import PROVIDER_LOG, recording
from twice_samples.refund_desk import RETRY, RefundDesk, RefundState
from twice_samples.traffic import Ticket


class Crash(Exception):
    """Stands for any failure between a payment and the checkpoint that would record it."""


@dataclass(frozen=True)
class CrashingDesk(RefundDesk):
    crashes: list[Crash]

    def execute(self, state: RefundState) -> RefundState:
        update = super().execute(state)
        if self.crashes:
            raise self.crashes.pop()
        return update


def record_desk(folder: Path, tickets: Sequence[Ticket], *, guards: bool) -> Provider:
    """Record the tickets as a new case. The provider, now stopped, tells what it received."""
    risks = {ticket.subject: ticket.risk for ticket in tickets}
    with (
        recording(folder, provider_log=True) as checkpointer,
        Provider(folder / PROVIDER_LOG) as provider,
    ):
        desk = RefundDesk(provider.client, model=lambda task: risks[task], guards=guards)
        for ticket in tickets:
            if ticket.fault == "lost-retry":
                provider.fail(ticket.subject, "lost-response", times=ticket.failures)
            elif ticket.fault.startswith("503"):
                provider.fail(ticket.subject, "503", times=ticket.failures)
            _run(desk, checkpointer, ticket)
    return provider


def _run(desk: RefundDesk, checkpointer: SqliteSaver, ticket: Ticket) -> None:
    crashes = ticket.fault.endswith("crash")
    if ticket.fault == "paid-crash":
        desk = CrashingDesk(desk.payments, desk.model, desk.guards, [Crash()] * ticket.failures)
    graph = desk.graph(retry=None if crashes else RETRY).compile(checkpointer, name="refund_desk")
    config: RunnableConfig = {"configurable": {"thread_id": ticket.thread}}

    def invoke(given: RefundState | Command[Any] | None) -> None:
        try:
            graph.invoke(given, config)
        except (ProviderUnavailable, Crash):
            if not crashes:
                raise
            invoke(None)

    invoke(ticket.input)
    if ticket.risk == "high" and ticket.answer:
        invoke(Command(resume=ticket.answer))
