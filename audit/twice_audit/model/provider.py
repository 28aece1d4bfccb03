"""The provider's own account of what it did."""

from typing import Literal

from msgspec import Struct

from twice_audit.model.base import Money, Pointer

# reversal: takes back some earlier record, and need not have its id.
Status = Literal["done", "failed", "reversal"]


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

    @property
    def names(self) -> tuple[str, ...]:
        return (self.subject, *self.references) if self.subject else self.references


class SkippedRow(Struct, frozen=True, gc=False):
    """A row about something else, such as a charge or a fee."""

    time: int | None
    money: Money | None


class RejectedRow(Struct, frozen=True):
    """A row that could not be read, with whatever still says which effect it was about."""

    pointer: Pointer
    reason: str
    kind: str | None = None
    subject: str | None = None
    money: Money | None = None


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
