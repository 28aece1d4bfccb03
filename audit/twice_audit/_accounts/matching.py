"""Giving the providers' records to the calls that history shows."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from twice.formats.inference.figures import DECIMALS, UNSTATED
from twice_audit._accounts.names import Names
from twice_audit._effects.matching import CLOCK_SLACK, same_scheme
from twice_audit.model.base import Money
from twice_audit.model.payments import Payment, SavedCall, Written
from twice_audit.model.provider import Record

# So many records of one order or amount on each side of a call are weighed.
_NEAREST = 50
# And so many after a call that paid nothing.
_FARTHEST = 500
WEEK = 7 * 86_400 * 10**9
_MONTH = 31 * 86_400 * 10**9
# A record with its row in the index.
Row = tuple[int, Record]


def is_near(call: SavedCall, record: Record) -> bool:
    """To its start or its end. Between them it may have waited days for an answer."""
    earliest, latest = record.time - CLOCK_SLACK, record.time + record.spread + CLOCK_SLACK
    return earliest <= call.start <= latest or earliest <= call.end <= latest


def in_minor_units(figure: Decimal, currency: str | None) -> Decimal:
    return figure.scaleb(-DECIMALS.get(currency or "", 2))


class Tool:
    """What all the calls of one tool show of how it writes amounts."""

    def __init__(self, calls: Sequence[SavedCall]) -> None:
        self._votes: Counter[bool] = Counter()
        self.currencies: set[str] = set()
        figures = (call.asked.figure for call in calls if call.asked)
        self._has_fractions = any(figure != int(figure) for figure in figures)
        for call in calls:
            if call.asked and (echoed := call.echoed) and echoed.currency and echoed.major:
                self.learn(call, Money(echoed.major, echoed.currency))

    def learn(self, call: SavedCall, paid: Money) -> None:
        self.currencies.add(paid.currency)
        figure = call.asked.figure if call.asked else Decimal(0)
        minor = in_minor_units(figure, paid.currency)
        if minor != figure and paid.amount in (minor, figure):
            self._votes[paid.amount == minor] += 1

    def price(self, written: Written | None, currency: str | None) -> Money | None:
        """None if nothing tells its units."""
        if not written:
            return None
        currency, figure = written.currency or currency, written.figure
        is_in_doubt = figure == int(figure) and (written.major is None or written.field)
        minor = in_minor_units(figure, currency)
        if is_in_doubt and self._votes and written.major in (None, figure):
            amount: Decimal | None = minor if self._votes[True] > self._votes[False] else figure
        elif written.major is None:
            amount = figure if self._has_fractions or minor == figure else None
        else:
            amount = figure if written.major == figure else minor if currency else written.major
        return Money(amount, currency or UNSTATED) if amount is not None else None


class Matcher:
    """Each record goes to one call at most, by the surest basis that it has with any."""

    def __init__(self, rows: Iterable[Row], names: Names) -> None:
        self._names = names
        self.free = dict(sorted(rows, key=lambda row: (row[1].time, row[0])))
        self._by_id = {record.id: row for row, record in self.free.items() if record.has_id}
        self._an_id = next(iter(self._by_id), "")
        self._spread = max((record.spread for record in self.free.values()), default=0)
        self._times = {row: record.time for row, record in self.free.items()}
        self._period = min(self._times.values(), default=0), max(self._times.values(), default=0)
        self._named = {row: names.of_record(record) for row, record in self.free.items()}
        self._by_amount: dict[Decimal | None, list[int]] = defaultdict(list)
        for row, record in self.free.items():
            self._by_amount[_amount_of(record)].append(row)
        self._by_account: dict[str, list[int]] = {}
        self._charged: set[str] = set()

    def match(self, payments: Sequence[Payment]) -> dict[int, Payment]:
        """Of one tool's calls. Returns the payment of each row, which `give` then makes its own."""
        found: dict[int, Payment] = {}
        open_ones = {id(each): (each, each.call) for each in payments if each.call}
        told: set[str] = set()
        for payment, call in list(open_ones.values()):
            row = self._by_id.get(call.provider_id or "")
            if (
                row is not None
                and row in self.free
                and row not in found
                and _may_be(call, self.free[row])
            ):
                payment.basis, found[row] = "id", payment
                told.add(self.free[row].id)
        open_ones = {
            number: (payment, call)
            for number, (payment, call) in open_ones.items()
            if call.provider_id not in told and _was_sent(call) and not self._has_other_id(call)
        }
        self._index_accounts()
        is_unrelated = not any(self._is_within(each.call) for each in payments if each.call)
        for search in (self._same, self._same_but_far, self._alike, self._other_amount):
            pairs = (
                (call.outcome != "applied", abs(self._times[row] - call.time), row, number)
                for number, (payment, call) in open_ones.items()
                if search != self._same_but_far or is_unrelated or self._is_within(call)
                for row in search(call)
                if row in self.free and payment.kind in ("", self.free[row].kind)
            )
            for *_, row, number in sorted(pairs):
                if row not in found and number in open_ones:
                    found[row] = payment = open_ones.pop(number)[0]
                    payment.basis = "amount-and-time" if search == self._alike else "subject"
        return found

    def give(self, found: dict[int, Payment]) -> None:
        for row, payment in found.items():
            payment.record = record = self.free.pop(row)
            if payment.call and (payment.basis != "amount-and-time" or self._is_alone(row, record)):
                self._names.join(self._names.of_call(payment.call), self._named[row])

    def link_by_amount(self, payments: Sequence[Payment]) -> set[int]:
        """Links what was not paid to the one later refund of its amount that may be its order's.

        So what was rejected, or failed, is seen to have been paid by hand. Returns those rows.
        """
        account = self._names.account
        calls = [(p, p.call, self._names.of_call(p.call)) for p in payments if p.call]
        asked = {account(name) for *_, name in calls if name}
        known = {account(name) for name in self._named.values() if name} | self._names.charged()

        def may_be_for(call: SavedCall, name: str, row: int) -> bool:
            if not (theirs := self._named[row]):
                return True
            is_told = account(name) in known and _are_comparable(call, self.free[row])
            return not (is_told or account(theirs) in asked or same_scheme(name, theirs))

        wanted: dict[int, set[str]] = defaultdict(set)
        for payment, call, name in calls:
            if not name or payment.is_paid or call.outcome == "waiting":
                continue
            alike = [self._by_amount.get(amount, []) for amount in _amounts(call)]
            later = [
                row
                for rows in alike
                for at in [bisect_left(rows, call.start, key=self._times.__getitem__)]
                for row in rows[at : at + _FARTHEST]
                if row in self.free and self._times[row] <= call.end + _MONTH
                if self.free[row].status == "done" and _fits(call, self.free[row])
                if may_be_for(call, name, row) and not self._is_beside_a_call(row)
            ]
            # A debt is not struck off for an amount that other customers were paid too.
            is_rare = sum(map(len, alike)) == 1 + bool(payment.record)
            customer = call.customer or (payment.record and payment.record.customer)
            if customer and any(self.free[row].customer for row in later):
                theirs = [row for row in later if self.free[row].customer == customer]
                if theirs or customer.startswith("cus_"):
                    later, is_rare = theirs, True
            if call.is_rejected and not is_rare:
                later = [row for row in later if self._times[row] <= call.end + WEEK]
            if len(later) == 1 and (is_rare or call.is_rejected):
                wanted[later[0]].add(name)
            else:
                payment.may_be_made_up = bool(later)
        linked = {row: names.pop() for row, names in wanted.items() if len(names) == 1}
        for row, name in linked.items():
            self._named[row] = self._named[row] or name
            self._names.join(name, self._named[row])
        return set(linked)

    def name_of(self, row: int) -> str | None:
        return self._named[row]

    def _is_alone(self, row: int, record: Record) -> bool:
        """Whether no refund of another charge could have been taken for it."""
        alike = self._by_amount[_amount_of(record)]
        near = self._between(alike, record.time, record.time, record.spread + 2 * CLOCK_SLACK)
        return all(self._named[other] == self._named[row] for other in near)

    def _is_beside_a_call(self, row: int) -> bool:
        """Then it is more likely a retry of that."""
        time, alike = self._times[row], self._by_amount[_amount_of(self.free[row])]
        near = self._between(alike, time, time, CLOCK_SLACK)
        return not self._named[row] and any(other not in self.free for other in near)

    def _index_accounts(self) -> None:
        self._by_account, self._charged = defaultdict(list), self._names.charged()
        for row in self.free:
            if name := self._named[row]:
                self._by_account[self._names.account(name)].append(row)

    def _has_other_id(self, call: SavedCall) -> bool:
        """The export has ids like its own, and not that one."""
        told = call.provider_id
        return bool(told and self._an_id and same_scheme(told, self._an_id)) and not any(
            not record.has_id for record in map(self.free.get, self._of_account(call)) if record
        )

    def _is_within(self, call: SavedCall) -> bool:
        return self._period[0] <= call.end and call.start <= self._period[1]

    def _of_account(self, call: SavedCall) -> list[int]:
        name = self._names.of_call(call)
        rows = self._by_account.get(self._names.account(name), []) if name else []
        at = bisect_left(rows, call.time, key=self._times.__getitem__)
        return [row for row in rows[max(at - _NEAREST, 0) : at + _NEAREST] if row in self.free]

    def _same(self, call: SavedCall) -> Iterator[int]:
        for row in self._of_account(call):
            if is_near(call, self.free[row]) and _fits(call, self.free[row]):
                yield row

    def _same_but_far(self, call: SavedCall) -> Iterator[int]:
        """A provider may book a refund late. Only a call that went through vouches for one."""
        rows = self._of_account(call) if call.outcome == "applied" else ()
        return (row for row in rows if _fits(call, self.free[row]))

    def _other_amount(self, call: SavedCall) -> Iterator[int]:
        rows = self._of_account(call) if call.outcome == "applied" else ()
        return (row for row in rows if is_near(call, self.free[row]))

    def _alike(self, call: SavedCall) -> Iterator[int]:
        own = [name for name in (call.charge, call.order) if name]
        # Then a record that names a charge would have been found by that, were it this call's.
        is_linked = any(self._names.account(name) in self._charged for name in own)
        for amount in _amounts(call):
            rows = self._by_amount.get(amount, [])
            for row in self._between(rows, call.start, call.end, self._spread + CLOCK_SLACK):
                record, theirs = self.free.get(row), self._named[row]
                if not (record and is_near(call, record) and _fits(call, record)):
                    continue
                is_told = is_linked and _are_comparable(call, record)
                if not (theirs and (is_told or any(same_scheme(n, theirs) for n in own))):
                    yield row

    def _between(self, rows: list[int], start: int, end: int, slack: int) -> list[int]:
        time = self._times.__getitem__
        first = bisect_left(rows, start - slack, key=time)
        last, at = bisect_right(rows, end + slack, key=time), bisect_left(rows, end, key=time)
        return rows[max(at - _NEAREST, first) : min(at + _NEAREST, last)]


def _amount_of(record: Record) -> Decimal | None:
    return record.money.amount if record.money else None


def _are_comparable(call: SavedCall, record: Record) -> bool:
    """A call that has only its charge cannot be told from a record that has only its order."""
    return bool(call.order or (record.provider and record.subject))


def _was_sent(call: SavedCall) -> bool:
    """One that seems to wait may have been killed with its request under way."""
    if call.outcome == "waiting":
        return bool(call.tool) and not call.consent
    return call.outcome != "withheld" or not call.is_rejected


def _may_be(call: SavedCall, record: Record) -> bool:
    """Short ids recur between providers."""
    return bool(record.provider) or _fits(call, record) or call.order in record.names


def _amounts(call: SavedCall) -> set[Decimal]:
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


def may_be_among(call: SavedCall, amounts: set[Decimal | None]) -> bool:
    """None stands for any amount."""
    own = _amounts(call)
    return not amounts.isdisjoint((None, *own)) if own else bool(amounts)


def _fits(call: SavedCall, record: Record) -> bool:
    if not (money := record.money) or not (amounts := _amounts(call)):
        return True
    return money.amount in amounts and call.currency in (None, money.currency)
