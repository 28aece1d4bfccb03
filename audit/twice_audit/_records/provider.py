"""The provider's own account of what it did."""

from msgspec import Struct

from twice_audit._records.base import Money, Pointer


class Record(Struct, frozen=True):
    """One row of a provider's log that did happen."""

    id: str
    time: int
    # In lower case.
    kind: str
    subject: str | None
    money: Money | None
    key: str | None
    pointer: Pointer


class RejectedRow(Struct, frozen=True):
    """A row that could not be read, with whatever still says which effect it was about."""

    pointer: Pointer
    reason: str
    kind: str | None = None
    subject: str | None = None
