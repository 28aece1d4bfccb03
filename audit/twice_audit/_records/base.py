"""What every other record is made of. Times are nanoseconds since the epoch, in UTC."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct


class Money(Struct, frozen=True, gc=False):
    """An amount in major units, with its upper-case currency code."""

    amount: Decimal
    currency: str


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
