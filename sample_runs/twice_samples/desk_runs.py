"""Tickets, taken through the refund desk as an app and its operator would take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

import twice
from twice.formats.claim_tables import Claims
from twice_samples.client import ProviderUnavailable
from twice_samples.provider import Provider
from twice_samples.recording import LEDGER, PROVIDER_LOG, recording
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


def record_desk(
    folder: Path, tickets: Sequence[Ticket], *, guards: bool, guard: bool = False
) -> Provider:
    """Record the tickets as a new case. The provider, now stopped, tells what it received.

    `guards` are the desk's own, and `guard` is Twice's.
    """
    risks = {ticket.subject: ticket.risk for ticket in tickets}
    with (
        recording(folder, provider_log=True, guard=guard) as checkpointer,
        Provider(folder / PROVIDER_LOG) as provider,
    ):
        desk = RefundDesk(provider.client, model=lambda task: risks[task], guards=guards)
        for ticket in tickets:
            if ticket.fault == "lost-retry":
                provider.fail(ticket.subject, "lost-response", times=ticket.failures)
            elif ticket.fault.startswith("503"):
                provider.fail(ticket.subject, "503", times=ticket.failures)
            _run(desk, checkpointer, ticket, partial(_decide, folder, provider, ticket))
    return provider


def _decide(folder: Path, provider: Provider, ticket: Ticket, claim: str) -> None:
    """As a person would with `twice claims`, after a look at the provider's log."""
    claims, paid = Claims(str(folder / LEDGER)), ("refund", ticket.subject, "applied")
    if ids := [r.id for r in provider.received if (r.kind, r.subject, r.outcome) == paid]:
        claims.settle(claim, provider_id=ids[0])
    else:
        claims.release(claim)


def _run(
    desk: RefundDesk, checkpointer: SqliteSaver, ticket: Ticket, decide: Callable[[str], None]
) -> None:
    crashes = ticket.fault.endswith("crash")
    if ticket.fault == "paid-crash":
        desk = CrashingDesk(desk.payments, desk.model, desk.guards, [Crash()] * ticket.failures)
    graph = desk.graph(retry=None if crashes else RETRY).compile(checkpointer, name="refund_desk")
    config: RunnableConfig = {"configurable": {"thread_id": ticket.thread}}

    def invoke(given: RefundState | Command[Any] | None) -> None:
        try:
            graph.invoke(given, config)
        except twice.OutcomeUnknown as held:
            decide(held.claim.key)
            invoke(None)
        except (ProviderUnavailable, Crash):
            if not crashes:
                raise
            invoke(None)

    invoke(ticket.input)
    if ticket.risk == "high" and ticket.answer:
        invoke(Command(resume=ticket.answer))
