"""Tying calls and records of one amount, where no name brings them together.

Each group of payments says what it has open. The ties go back to the groups, which may then have
less open, until nothing changes.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from twice_audit._accounts.groups import Tie
from twice_audit._accounts.names import name_of_id, own_name
from twice_audit._effects.matching import CLOCK_SLACK, same_scheme
from twice_audit.model.base import Money
from twice_audit.model.payments import SavedCall
from twice_audit.model.provider import Record

# So many records of one order or amount on each side of a call are weighed.
NEAREST = 50
# And so many after a call that paid nothing.
_FARTHEST = 500
_WEEK = 7 * 86_400 * 10**9
_MONTH = 31 * 86_400 * 10**9


class Maker(NamedTuple):
    """The call that a record is of."""

    id: str
    name: str
    account: str
    start: int
    end: int


class Listed(Struct, tag=True, array_like=True):
    """Any record."""

    row: int
    record: Record
    # Its order or charge, and whether some call is of that account.
    name: str | None
    is_asked: bool
    # The rank of the first tool for which it is gone. None if no call has it.
    gone_for: int | None
    maker: Maker | None


class Unmatched(Struct, tag=True, array_like=True):
    """A call that was sent, and that no name gave a record."""

    call: SavedCall
    rank: int
    kind: str
    # False if its tool is only being tried.
    pays: bool
    is_charged: bool


class Unsettled(Struct, tag=True, array_like=True):
    """A call that paid nothing, with the record of its failure."""

    call: SavedCall
    failure: Record | None
    # Whether the exports have its account under some name.
    is_known: bool


Entry = Listed | Unmatched | Unsettled


def digits_of(entry: Entry) -> set[str]:
    """The same for an amount in any units. Entries are compared only if they share one."""
    own = [_amount_of(entry.record)] if isinstance(entry, Listed) else amounts_of(entry.call)
    return {f"{amount or 0:f}".replace(".", "").strip("0") for amount in own}


def is_open(entry: Entry) -> bool:
    """Without one such, an amount has no ties."""
    return not isinstance(entry, Listed) or not (entry.name or entry.maker)


def ties_among(entries: Sequence[Entry], spread: int) -> Iterator[Tie]:
    records = _Records(each for each in entries if isinstance(each, Listed))
    yield from records.made_by([each for each in entries if isinstance(each, Unmatched)], spread)
    later = list(records.in_place_of(each for each in entries if isinstance(each, Unsettled)))
    yield from later
    yield from records.homes({tie.row for tie in later if tie.sort == "later"})


def is_near(call: SavedCall | Maker, record: Record) -> bool:
    """To its start or its end. Between them it may have waited days for an answer."""
    earliest, latest = record.time - CLOCK_SLACK, record.time + record.spread + CLOCK_SLACK
    return earliest <= call.start <= latest or earliest <= call.end <= latest


def amounts_of(call: SavedCall) -> set[Decimal]:
    """Whatever it may have paid, in either units."""
    written = (
        call.asked,
        call.consent and call.consent.edited,
        None if call.asked else call.echoed,
    )
    return {
        amount
        for each in written
        if each
        for amount in (each.figure, each.figure / 100, each.figure / 1000, each.major)
        if amount and (amount == each.major or each.figure == int(each.figure))
    }


def fits(call: SavedCall, record: Record) -> bool:
    if not (money := record.money) or not (amounts := amounts_of(call)):
        return True
    return money.amount in amounts and call.currency in (None, money.currency)


def closeness(call: SavedCall, record: Record) -> tuple[bool, int]:
    """The least has the first pick."""
    return call.outcome != "applied", abs(record.time - call.time)


class _Records:
    def __init__(self, listed: Iterable[Listed]) -> None:
        self._all = sorted(listed, key=lambda each: (each.record.time, each.row))
        self._by_amount: dict[Decimal | None, list[Listed]] = defaultdict(list)
        for each in self._all:
            self._by_amount[_amount_of(each.record)].append(each)

    def made_by(self, calls: list[Unmatched], spread: int) -> Iterator[Tie]:
        """Tool by tool, and the nearest in time first."""
        taken: set[int] = set()
        calls.sort(key=lambda each: (each.rank, each.call.oldest_first))
        for _, of_one_tool in groupby(calls, lambda each: each.rank):
            own, rows, done = list(of_one_tool), set(taken), set()
            pairs = (
                (closeness(each.call, listed.record), listed.row, number, listed)
                for number, each in enumerate(own)
                for listed in self._alike(each, spread)
            )
            for _, row, number, listed in sorted(pairs, key=lambda pair: pair[:3]):
                if row not in rows and number not in done:
                    rows.add(row)
                    done.add(number)
                    call = own[number].call
                    names = own_name(call), name_of_id(listed.record.id)
                    yield Tie("alone" if self._is_alone(listed) else "alike", call.id, row, names)
            taken = rows if own[0].pays else taken

    def in_place_of(self, calls: Iterable[Unsettled]) -> Iterator[Tie]:
        """Links what was not paid to the one later refund of its amount that may be its order's.

        So what was rejected, or failed, is seen to have been paid by hand.
        """
        wanted: dict[int, dict[str | None, Tie]] = defaultdict(dict)
        for unpaid in sorted(calls, key=lambda each: each.call.oldest_first):
            call = unpaid.call
            alike = [self._by_amount.get(amount, []) for amount in amounts_of(call)]
            later = [
                each
                for listed in alike
                for at in [bisect_left(listed, call.start, key=_time)]
                for each in listed[at : at + _FARTHEST]
                if not each.maker and _time(each) <= call.end + _MONTH
                if each.record.status == "done" and fits(call, each.record)
                if _may_be_for(unpaid, each) and not self._is_beside_a_call(each)
            ]
            # A debt is not struck off for an amount that other customers were paid too.
            is_rare = sum(map(len, alike)) == 1 + bool(unpaid.failure)
            customer = call.customer or (unpaid.failure and unpaid.failure.customer)
            if customer and any(each.record.customer for each in later):
                theirs = [each for each in later if each.record.customer == customer]
                if theirs or customer.startswith("cus_"):
                    later, is_rare = theirs, True
            if call.is_rejected and not is_rare:
                later = [each for each in later if _time(each) <= call.end + _WEEK]
            if len(later) == 1 and (is_rare or call.is_rejected):
                row, names = later[0].row, (own_name(call), name_of_id(later[0].record.id))
                wanted[row][call.order or call.charge] = Tie("later", call.id, row, names)
            elif later:
                yield Tie("made-up", call.id, 0, (own_name(call),))
        yield from (tie for ties in wanted.values() if len(ties) == 1 for tie in ties.values())

    def homes(self, placed: set[int]) -> Iterator[Tie]:
        """Of the records that no call made, and that name nothing."""
        twins: dict[tuple[Money | None, str | None], list[Listed]] = defaultdict(list)
        unnamed: dict[tuple[Money | None, str | None], list[Listed]] = defaultdict(list)
        for each in self._all:
            if each.maker or not (each.name or each.row in placed):
                likeness = each.record.money, each.record.customer
                (twins if each.maker else unnamed)[likeness].append(each)
        for likeness, others in unnamed.items():
            yield from filter(None, (_home(each, twins[likeness], others) for each in others))

    def _alike(self, unmatched: Unmatched, spread: int) -> Iterator[Listed]:
        call = unmatched.call
        own = [name for name in (call.charge, call.order) if name]
        for amount in amounts_of(call):
            for each in self._between(amount, call.start, call.end, spread + CLOCK_SLACK):
                record, theirs = each.record, each.name
                is_gone = each.gone_for is not None and each.gone_for <= unmatched.rank
                if is_gone or unmatched.kind not in ("", record.kind):
                    continue
                # A record that names a charge would have been found by that, were it this call's.
                is_told = unmatched.is_charged and _are_comparable(call, record)
                is_another = theirs and (is_told or any(same_scheme(n, theirs) for n in own))
                if not is_another and is_near(call, record) and fits(call, record):
                    yield each

    def _is_alone(self, listed: Listed) -> bool:
        """Whether no refund of another charge could have been taken for it."""
        record = listed.record
        slack = record.spread + 2 * CLOCK_SLACK
        near = self._between(_amount_of(record), record.time, record.time, slack)
        return all(other.name == listed.name for other in near)

    def _is_beside_a_call(self, listed: Listed) -> bool:
        """Then it is more likely a retry of that."""
        record = listed.record
        near = self._between(_amount_of(record), record.time, record.time, CLOCK_SLACK)
        return not listed.name and any(other.maker for other in near)

    def _between(self, amount: Decimal | None, start: int, end: int, slack: int) -> list[Listed]:
        listed = self._by_amount.get(amount, [])
        first = bisect_left(listed, start - slack, key=_time)
        last, at = bisect_right(listed, end + slack, key=_time), bisect_left(listed, end, key=_time)
        return listed[max(at - NEAREST, first) : min(at + NEAREST, last)]


def _home(listed: Listed, twins: list[Listed], others: list[Listed]) -> Tie | None:
    record, own = listed.record, name_of_id(listed.record.id)
    if len(twins) < 1000:
        near = ((t.maker, _time(t)) for t in twins if t.maker and is_near(t.maker, record))
        if twin := min(near, key=lambda each: abs(each[1] - record.time), default=None):
            return Tie("twin", twin[0].id, listed.row, (twin[0].name, own))
    is_odd = record.money and record.money.amount != int(record.money.amount)
    if not (is_odd or record.customer) or len(twins) > 2:
        return None
    if makers := [each.maker for each in twins if each.maker]:
        is_one = makers[0].account == makers[-1].account
        return Tie("twin", makers[0].id, listed.row, (makers[0].name, own)) if is_one else None
    if len(others) == 2 and _time(others[1]) - _time(others[0]) < _WEEK:
        first = others[0].record.id
        return Tie("pair", first, listed.row, (name_of_id(first), own))
    return None


def _may_be_for(unpaid: Unsettled, listed: Listed) -> bool:
    if not listed.name:
        return True
    call = unpaid.call
    is_told = listed.is_asked or (unpaid.is_known and _are_comparable(call, listed.record))
    return not (is_told or same_scheme(call.order or call.charge or "", listed.name))


def _are_comparable(call: SavedCall, record: Record) -> bool:
    """A call that has only its charge cannot be told from a record that has only its order."""
    return bool(call.order or (record.provider and record.subject))


def _amount_of(record: Record) -> Decimal | None:
    return record.money.amount if record.money else None


def _time(listed: Listed) -> int:
    return listed.record.time
