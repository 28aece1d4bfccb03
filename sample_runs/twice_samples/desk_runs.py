"""Tickets, taken through the refund desk as an app and its operator would take them."""

from collections.abc import Sequence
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
            elif ticket.fault != "none":
                provider.fail(ticket.subject, "503", times=ticket.failures)
            _run(desk, checkpointer, ticket)
    return provider


def _run(desk: RefundDesk, checkpointer: SqliteSaver, ticket: Ticket) -> None:
    crashes = ticket.fault == "503-crash"
    graph = desk.graph(retry=None if crashes else RETRY).compile(checkpointer, name="refund_desk")
    config: RunnableConfig = {"configurable": {"thread_id": ticket.thread}}

    def invoke(given: RefundState | Command[Any] | None) -> None:
        try:
            graph.invoke(given, config)
        except ProviderUnavailable:
            if not crashes:
                raise
            invoke(None)

    invoke(ticket.input)
    if ticket.risk == "high" and ticket.answer:
        invoke(Command(resume=ticket.answer))
