"""The refunds that the samples ask for, and what goes wrong for each."""

import random
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from twice_samples.refund_desk import Decision, RefundState, Risk

Fault = Literal["none", "503-crash", "503-retry", "lost-retry", "paid-crash"]


@dataclass(frozen=True)
class Ticket:
    number: int
    amount: Decimal
    currency: str
    risk: Risk
    fault: Fault = "none"
    # How many requests in a row meet the fault.
    failures: int = 1
    # None leaves a high-risk refund waiting at the gate.
    answer: Decision | None = "approved"

    @property
    def thread(self) -> str:
        return f"refund-{self.number}"

    @property
    def subject(self) -> str:
        return f"return-{self.number}"

    @property
    def input(self) -> RefundState:
        return {"task": self.subject, "amount": {"value": self.amount, "currency": self.currency}}


REFUND_17 = Ticket(17, Decimal("18.50"), "USD", "low")
REFUND_99 = Ticket(99, Decimal("42.00"), "USD", "high")


def demo_traffic() -> list[Ticket]:
    """A day at the desk, the same each time: mostly routine, with each kind of trouble in it."""
    tickets = [
        REFUND_17,
        Ticket(23, Decimal("12.99"), "USD", "low", "503-retry"),
        Ticket(31, Decimal("240.00"), "EUR", "high", answer="rejected"),
        Ticket(38, Decimal("27.40"), "GBP", "low", "503-crash"),
        Ticket(44, Decimal("19.90"), "EUR", "low", "lost-retry"),
        Ticket(52, Decimal("8400"), "JPY", "high", "503-retry", failures=2),
        Ticket(61, Decimal("310.00"), "USD", "high", "503-crash"),
        Ticket(76, Decimal("95.00"), "GBP", "high", answer="rejected"),
        Ticket(88, Decimal("129.00"), "USD", "high", answer=None),
        replace(REFUND_99, fault="lost-retry"),
    ]
    chance = random.Random(99)
    taken = {ticket.number for ticket in tickets}
    for number in chance.sample([n for n in range(10, 99) if n not in taken], 26):
        amount = Decimal(chance.randrange(400, 5_000)).scaleb(-2)
        currency = chance.choice(["USD", "USD", "EUR", "GBP"])
        tickets.append(Ticket(number, amount, currency, "high" if amount > 40 else "low"))
    return sorted(tickets, key=lambda ticket: ticket.number)
