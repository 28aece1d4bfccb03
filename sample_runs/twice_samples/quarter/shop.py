"""The shop's clock, and its account at the payment provider."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal

BEGINNING = datetime(2026, 1, 1, tzinfo=UTC)
# Is in every id, so that a benchmark can make more quarters by replacing it.
SERIES = "Q000"
# What becomes of one call. resent: the client loses an answer and sends it again by itself.
Fate = Literal["paid", "resent", "answer-lost", "unreachable", "declined", "fails-later", "blocked"]
_ERRORS: dict[Fate, str] = {
    "answer-lost": "The request to the provider timed out",
    "unreachable": "Could not connect to the provider",
    "declined": "The refund was declined: insufficient funds in the account",
    "blocked": "The charge has already been refunded",
}


class ProviderError(Exception):
    pass


@dataclass(frozen=True)
class Order:
    id: str
    charge: str
    customer: str
    total: Decimal
    currency: str
    time: datetime

    @property
    def cents(self) -> int:
        """How many minor units make a major one."""
        return 1 if self.currency == "JPY" else 100


@dataclass(frozen=True)
class Refund:
    id: str
    order: Order
    amount: Decimal
    time: datetime
    is_by_hand: bool
    failed: datetime | None


@dataclass
class Shop:
    now: datetime = BEGINNING
    orders: list[Order] = field(default_factory=list)
    refunds: list[Refund] = field(default_factory=list)

    def wait(self, **time: float) -> None:
        self.now += timedelta(**time)

    def sell(self, total: Decimal, currency: str, customer: int) -> Order:
        number, then = f"{SERIES}{len(self.orders) + 1:05}", self.now - timedelta(days=4)
        names = f"ORD-{number}", f"ch_3{number}Xk", f"cus_{SERIES}{customer:05}"
        self.orders.append(Order(*names, total, currency, then))
        return self.orders[-1]

    def refund(
        self, order: Order, amount: Decimal, fate: Fate = "paid", *, by_hand: bool = False
    ) -> Refund:
        failed = self.now + timedelta(days=3) if fate == "fails-later" else None
        for _ in range({"resent": 2, "unreachable": 0, "declined": 0, "blocked": 0}.get(fate, 1)):
            self.wait(seconds=3)
            id = f"re_3{SERIES}{len(self.refunds) + 1:05}Rf"
            self.refunds.append(Refund(id, order, amount, self.now, by_hand, failed))
        if fate in _ERRORS:
            raise ProviderError(_ERRORS[fate])
        return self.refunds[-1]
