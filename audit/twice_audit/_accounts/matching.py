"""Giving one group's records to its calls."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from twice_audit._accounts.by_amount import (
    NEAREST,
    Entry,
    Listed,
    Maker,
    Unmatched,
    Unsettled,
    closeness,
    fits,
    is_near,
)
from twice_audit._accounts.groups import Facts, Group, Outside
from twice_audit._accounts.names import Names, own_name
from twice_audit._accounts.tools import Tool
from twice_audit._effects.matching import same_scheme
from twice_audit.model.payments import Payment, SavedCall
from twice_audit.model.provider import Record


class Matcher:
    """Each record goes to one call at most, by the surest basis that it has with any."""

    def __init__(self, group: Group, names: Names, facts: Facts, outside: Outside) -> None:
        self._names, self._an_id, self._outside = names, facts.an_id, outside
        self._records = group.records
        self.free = dict(sorted(group.records.items(), key=lambda row: (row[1].time, row[0])))
        self._by_id = {record.id: row for row, record in self.free.items() if record.has_id}
        self._named = {row: names.of_record(record) for row, record in self.free.items()}
        self._by_account: dict[str, list[int]] = {}
        # For each call, the rows that its amount gave it, and whether their names are its own too.
        self._tied: dict[str, dict[int, bool]] = defaultdict(dict)
        for tie in group.ties:
            if tie.sort in ("alike", "alone"):
                self._tied[tie.id][tie.row] = tie.sort == "alone"
        self._unmatched: list[Unmatched] = []
        self._given: dict[int, tuple[SavedCall, int]] = {}

    def match(self, payments: Sequence[Payment], tool: Tool) -> dict[int, Payment]:
        """Of one tool's calls: the payment of each row, which has it if the tool pays."""
        self._by_account = defaultdict(list)
        for row in self.free:
            if name := self._named[row]:
                self._by_account[self._names.account(name)].append(row)
        found: dict[int, Payment] = {}
        calls = [(each, each.call) for each in payments if each.call]
        for payment, call in calls:
            row = self._by_id.get(call.provider_id or "", -1)
            if row in self.free and row not in found and _may_be(call, self.free[row]):
                payment.basis, found[row] = "id", payment
        told = {self.free[row].id for row in found}
        open_ones = {
            number: (payment, call)
            for number, (payment, call) in enumerate(calls)
            if call.provider_id not in told and _was_sent(call) and not self._has_other_id(call)
        }
        by_name: set[int] = set()
        for search in (self._same, self._same_but_far, self._alike, self._other_amount):
            if search == self._alike:
                by_name = set(found)
                self._note_unmatched([call for _, call in open_ones.values()], tool)
            pairs = (
                (closeness(call, self.free[row]), row, number)
                for number, (payment, call) in open_ones.items()
                for row in search(call)
                if row not in found and payment.kind in ("", self.free[row].kind)
            )
            for _, row, number in sorted(pairs):
                if row not in found and number in open_ones:
                    found[row] = payment = open_ones.pop(number)[0]
                    payment.basis = "amount-and-time" if search == self._alike else "subject"
        for row, payment in found.items() if tool.kind else ():
            self._give(row, payment, tool.rank + (row not in by_name))
        return found

    def entries(self, payments: Sequence[Payment]) -> Iterator[Entry]:
        """What is to be compared with other groups'. Ask before any `link`."""
        yield from self._unmatched
        account = self._names.account
        calls = [(p, p.call, self._names.of_call(p.call)) for p in payments if p.call]
        asked = {account(name) for *_, name in calls if name}
        known = {account(name) for name in self._named.values() if name} | self._names.charged()
        for payment, call, name in calls:
            if name and not payment.is_paid and call.outcome != "waiting":
                yield Unsettled(call, payment.record, account(name) in known)
        for row, record in self._records.items():
            name, maker, gone_for = self._named[row], None, None
            if row in self._given:
                call, gone_for = self._given[row]
                home = self._names.home_of(call, record)
                maker = Maker(call.id, own_name(call), home, call.start, call.end)
            yield Listed(row, record, name, bool(name and account(name) in asked), gone_for, maker)

    def link(self, row: int, call: SavedCall) -> None:
        """The record is of the call's account, though not the call's."""
        self._named[row] = self._named[row] or self._names.of_call(call)
        self._names.join(self._names.of_call(call), self._named[row])

    def name_of(self, row: int) -> str | None:
        return self._named[row]

    def _give(self, row: int, payment: Payment, gone_for: int) -> None:
        assert payment.call
        payment.record, self._given[row] = self.free.pop(row), (payment.call, gone_for)
        if payment.basis != "amount-and-time" or self._tied[payment.call.id][row]:
            self._names.join(self._names.of_call(payment.call), self._named[row])

    def _note_unmatched(self, calls: list[SavedCall], tool: Tool) -> None:
        charged = self._names.charged() if calls else set()
        for call in calls:
            name = self._names.of_call(call)
            is_charged = bool(name and self._names.account(name) in charged)
            self._unmatched.append(
                Unmatched(call, tool.rank, tool.said_kind, bool(tool.kind), is_charged)
            )

    def _has_other_id(self, call: SavedCall) -> bool:
        """The export has ids like its own, and not that one."""
        told = call.provider_id
        is_alike = told and self._an_id and same_scheme(told, self._an_id)
        return bool(is_alike) and all(self.free[row].has_id for row in self._of_account(call))

    def _of_account(self, call: SavedCall) -> list[int]:
        name = self._names.of_call(call)
        rows = self._by_account.get(self._names.account(name), []) if name else []
        at = bisect_left(rows, call.time, key=lambda row: self.free[row].time)
        return rows[max(at - NEAREST, 0) : at + NEAREST]

    def _same(self, call: SavedCall) -> Iterator[int]:
        for row in self._of_account(call):
            if is_near(call, self.free[row]) and fits(call, self.free[row]):
                yield row

    def _same_but_far(self, call: SavedCall) -> Iterator[int]:
        """A provider may book a refund late. Only a call that went through vouches for one."""
        rows = self._of_account(call) if call.outcome == "applied" else []
        rows = [row for row in rows if fits(call, self.free[row])]
        if rows and self._outside.may_be_booked_late(call.tool, call.start, call.end):
            yield from rows

    def _alike(self, call: SavedCall) -> Iterator[int]:
        return (row for row in self._tied.get(call.id, ()) if row in self.free)

    def _other_amount(self, call: SavedCall) -> Iterator[int]:
        rows = self._of_account(call) if call.outcome == "applied" else ()
        return (row for row in rows if is_near(call, self.free[row]))


def _was_sent(call: SavedCall) -> bool:
    """One that seems to wait may have been killed with its request under way."""
    if call.outcome == "waiting":
        return bool(call.tool) and not call.consent
    return call.outcome != "withheld" or not call.is_rejected


def _may_be(call: SavedCall, record: Record) -> bool:
    """Short ids recur between providers."""
    return bool(record.provider) or fits(call, record) or call.order in record.names
