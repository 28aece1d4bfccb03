"""The provider's own account of what it did."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from twice.formats.inference.figures import UNSTATED
from twice_audit.model.base import Money, Pointer, decimals_of

# reversal: takes back some earlier record, and need not have its id.
Status = Literal["done", "failed", "reversal"]
# What a record's amount is. paid: what was paid. booked: the same in the account's currency, and so
# perhaps converted. part: some of the instalments in which it was paid.
Measure = Literal["paid", "booked", "part"]
# The `spread` of a refund that only a charge's sum shows.
UNDATED = 3650 * 86_400 * 10**9


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    """One row of a provider's log that is an effect."""

    id: str
    time: int
    # In lower case.
    kind: str
    subject: str | None
    money: Money | None
    key: str | None
    pointer: Pointer
    # How much later than `time` it may have been: a day for a bare date.
    spread: int = 0
    status: Status = "done"
    # Whose own export it is from. Its subject is then a payment, which may have several refunds.
    provider: str | None = None
    # Other names for what it is about, such as an invoice number or Stripe's metadata.
    references: tuple[str, ...] = ()
    # False if `id` only names the row, and is not what the provider would have told the app.
    has_id: bool = True
    # The id of its entry in the provider's ledger.
    entry: str | None = None
    measure: Measure = "paid"
    customer: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.subject, *self.references) if self.subject else self.references

    def paid(self, asked: Money | None) -> Money | None:
        """What the provider paid: what was asked for, if this is only a conversion or a part."""
        if not self.money or self.money == asked:
            return asked
        is_unstated = not asked or asked.currency == UNSTATED
        is_telling = self.measure == "paid" or is_unstated or (asked and self.differs_from(asked))
        return self.money if is_telling else asked

    def differs_from(self, asked: Money) -> bool:
        """Signs, conversion, instalments and rounding to the currency's unit are no difference."""
        if not (shown := self.money) or shown == asked:
            return False
        if asked.currency not in (shown.currency, UNSTATED):
            return self.measure != "booked"
        over = shown.amount - abs(asked.amount)
        if not over or (over < 0 and self.measure == "part"):
            return False
        unit = Decimal(1).scaleb(-decimals_of(shown.currency))
        is_rounded = not _is_whole(asked.amount / unit) and _is_whole(shown.amount / unit)
        return not (is_rounded and abs(over) < unit)


def _is_whole(number: Decimal) -> bool:
    return number == number.to_integral_value()


class Stretch(Struct, frozen=True):
    """The first and last times of rows that were exported together, so that none between lacks."""

    first: int
    last: int
    # Of a settlement batch: its account and number. Consecutive ones have no hole between them.
    batch: tuple[str, int] | None = None


class Reach(Struct, frozen=True):
    """The times of which a log can speak."""

    # Oldest first.
    stretches: tuple[Stretch, ...] = ()
    # How long after a request its record may be settled, and so appear in a later batch.
    lag: int = 0


class Charge(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a customer paid, or one capture of it."""

    id: str
    entry: str | None = None
    intent: str | None = None
    time: int
    money: Money
    measure: Measure = "paid"
    pointer: Pointer
    customer: str | None = None
    references: tuple[str, ...] = ()
    # The sum of its refunds, if the export gives that, and the time up to which that holds.
    refunded: Decimal | None = None
    known_until: int = 0

    @property
    def has_id(self) -> bool:
        """False if the export names only its entry in the ledger."""
        return not self.id.startswith("txn_")

    @property
    def order(self) -> str | None:
        """Its one reference that has a digit, as an order's number does."""
        numbered = [name for name in self.references if any(map(str.isdigit, name))]
        return numbered[0] if len(numbered) == 1 else None


class SkippedRow(Struct, frozen=True, omit_defaults=True, gc=False):
    """A row about something else, such as a charge or a fee."""

    time: int | None
    money: Money | None
    charge: Charge | None = None


class RejectedRow(Struct, frozen=True):
    """A row that could not be read, with whatever still says which effect it was about."""

    pointer: Pointer
    reason: str
    kind: str | None = None
    subject: str | None = None
    money: Money | None = None
    # Then it is no payment, whichever one it takes back.
    is_reversal: bool = False
    # Of a reversal: the latest that it may have been.
    time: int = 0


class Absence(Struct, frozen=True):
    """A request that the run says was applied, and that the provider's log does not bear out."""

    request: str
    # The log's file name.
    log: str
    # Whether twice.toml says that the log is complete for that time.
    is_stated: bool
    # The record that shows it as failed, if there is one.
    failure: Record | None = None


class Orphan(Struct, frozen=True):
    """A record that no request asked for, of a kind and from a time that the journal covers."""

    record: Record
    # Those that are known to be about its subject.
    threads: tuple[str, ...]
