"""The calls, records and charges that share names, and what they need to know of all the others."""

from decimal import Decimal
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from twice_audit._accounts.tools import Tool
from twice_audit.model.base import Money
from twice_audit.model.effects import Effect
from twice_audit.model.payments import Limit, SavedCall
from twice_audit.model.provider import Charge, Record


class Sent(NamedTuple):
    """An effect of the journal's that has an amount."""

    effect: str
    kind: str
    subject: str | None
    charge: str | None
    money: Money
    # How often it was surely paid.
    times: int
    # Whether it surely was not, though its thread has ended.
    is_unpaid: bool


class Tie(Struct, frozen=True, array_like=True):
    """What comparing amounts made of a call and a record that no name brings together."""

    # alike: the call made it. alone: and no other could have, so their names are one account.
    # later: it was paid by hand in the call's place. made-up: one of several may have been.
    # twin: it is of the call's account. pair: and with no call, of another record's.
    sort: Literal["alike", "alone", "later", "made-up", "twin", "pair"]
    # The call's id, or that other record's.
    id: str
    row: int
    # One of each side's, which bring them into one group.
    names: tuple[str, ...]


class Group(Struct):
    # Oldest first.
    calls: list[SavedCall] = []
    # By their rows in the index: those that no journal accounts for.
    records: dict[int, Record] = {}
    charges: list[Charge] = []
    sent: list[Sent] = []
    ties: list[Tie] = []
    # The rows that an effect outside any account has claimed since.
    claimed: set[int] = set()
    # The references that only one charge of the case has.
    sole: set[str] = set()


class Facts(Struct, frozen=True, kw_only=True):
    """Of the whole case. They seldom change, and every group is worked out again when one does."""

    tools: dict[str, Tool]
    limits: tuple[Limit, ...]
    has_export: bool
    has_journal: bool
    # Whether nothing else reports the records that no call made, so that their repeats are effects.
    reports_loose: bool
    # Whether some export has a row for each refund.
    is_listed: bool
    # What the calls' orders look like. A dict is a set whose digest is the same in any process.
    shapes: dict[str, None]
    # One of the exports' ids, and the widest spread of their times.
    an_id: str
    spread: int
    # The amounts of the rows that cannot be read, and the times of failures that name no refund.
    unread: dict[Decimal | None, None]
    failures: dict[Money | None, list[int]]

    @property
    def has_calls(self) -> bool:
        return "" in self.tools


class Outside(Protocol):
    """What changes too often to be among the facts. A group is redone if its own answers change."""

    def covers(self, kind: str, start: int, end: int) -> bool:
        """Whether an export would have the record of such a call."""

    def may_be_booked_late(self, tool: str, start: int, end: int) -> bool:
        """Whether it is within the time of the records, or no call of that tool is."""

    def effect(self, id: str) -> Effect | None: ...
    def counted(self, effect: str) -> list[Money]: ...
    def is_approved(self, effect: str) -> bool: ...
    def has_effect(self, effect: str) -> bool: ...
    def is_held(self, subject: str) -> bool: ...
