"""What every other record is made of. Times are nanoseconds since the epoch, in UTC."""

from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import Literal

from msgspec import Struct


class Money(Struct, frozen=True, gc=False):
    """An amount in major units, with its upper-case currency code."""

    amount: Decimal
    currency: str


def summed(amounts: Iterable[Money]) -> tuple[Money, ...]:
    """One amount for each currency, in the order of their codes."""
    sums: dict[str, Decimal] = {}
    for each in amounts:
        sums[each.currency] = sums.get(each.currency, 0) + each.amount
    return tuple(Money(sums[currency], currency) for currency in sorted(sums))


@cache
def decimals_of(currency: str) -> int:
    # Babel takes a while to import, and most audits of history alone never need it.
    from babel.numbers import get_currency_precision

    return get_currency_precision(currency)


class Pointer(Struct, frozen=True, gc=False):
    """One piece of evidence: a span id, a checkpoint id, a record id or a file's name."""

    type: Literal["span", "checkpoint", "record", "file"]
    id: str
    # Where to look: "name.jsonl:14" for a line or row, the namespace for a checkpoint.
    at: str = ""


class Gap(Struct, frozen=True):
    """Something the evidence does not show."""

    # Tells this gap from the others of its thread, and stays the same as evidence grows.
    name: str
    what: str
    fix: str
    node: str | None = None
    evidence: tuple[Pointer, ...] = ()


class Tally(Struct, frozen=True):
    """Some rows of a log, and the sum of their amounts, without signs, in each currency."""

    rows: int
    sums: tuple[Money, ...]


class Controls(Struct, frozen=True, kw_only=True):
    """A provider log's control totals. `read` is the sum of the others."""

    format: str
    read: Tally
    # No effects, failed ones, and those that an earlier row had shown.
    skipped: Tally
    rejected: Tally
    matched: Tally
    ambiguous: Tally
    unmatched: Tally

    @property
    def tallies(self) -> dict[str, Tally]:
        return {name: getattr(self, name) for name in self.__struct_fields__[1:]}


class Source(Struct, frozen=True):
    """What was read from one file or database."""

    type: Literal["journal", "checkpoints", "provider-log"]
    # Safe to show and to store: never holds a password.
    location: str
    read: int
    rejected: int = 0
    first: int | None = None
    last: int | None = None
    notes: tuple[str, ...] = ()
    controls: Controls | None = None
    # Of a journal: the lines at which its hash chain breaks, and how many a pack left out.
    breaks: tuple[int, ...] = ()
    withheld: int = 0
