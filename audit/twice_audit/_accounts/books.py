"""Sorting all the calls, records and charges of a case into accounts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from twice.formats.inference.figures import UNSTATED
from twice_audit._accounts.arguments import only
from twice_audit._accounts.matching import WEEK, Matcher, Row, Tool, is_near, may_be_among
from twice_audit._accounts.names import Names
from twice_audit._accounts.repeats import give_effects
from twice_audit._accounts.sums import add_implied
from twice_audit._effects.coverage import Coverage
from twice_audit._effects.kinds import REFUND
from twice_audit.model.base import Money
from twice_audit.model.payments import Limit, Payment, SavedCall
from twice_audit.model.provider import Charge, Record, RejectedRow

_Likeness = tuple[Money | None, str | None]


class Book(NamedTuple):
    """What an account has from history and the exports."""

    payments: list[Payment]
    charges: list[Charge]


class Books:
    def __init__(
        self,
        calls: Sequence[SavedCall],
        records: Iterable[Row],
        charges: Sequence[Charge],
        limits: Sequence[Limit],
        is_taken: Callable[[str], bool],
    ) -> None:
        """`records` are those that no journal accounts for. `is_taken` knows the others' ids."""
        calls = [c for c in calls if not (c.provider_id and is_taken(c.provider_id))]
        self.names = Names(calls, charges)
        self._matcher = Matcher(records, self.names)
        self._charges = charges
        self._limits = limits
        self._rows: dict[int, Payment] = {}
        self._payments: list[Payment] = []
        self._tools: dict[str, Tool] = {}
        by_tool: dict[str, list[SavedCall]] = defaultdict(list)
        for call in calls:
            by_tool[call.tool].append(call)
        questions = by_tool.pop("", [])
        # What surely pays has the first pick of the records.
        for name, made in sorted(by_tool.items(), key=lambda each: _sureness(*each)):
            self._add_tool(name, made)
        self._add_questions(questions)
        self._guessed = self._matcher.link_by_amount(self._payments) if calls else set()
        self.by_name: dict[str, Book] = defaultdict(lambda: Book([], []))

    @property
    def has_calls(self) -> bool:
        return bool(self._payments)

    def sort(self, logs: Sequence[Coverage], rejected: Sequence[RejectedRow]) -> None:
        """Prices each payment, and gives it its account and, if it has a call, its effect."""
        account = self.names.account
        # One with no id may be another export's over again.
        with_id = {account(charge.id) for charge in self._charges if charge.has_id}
        for charge in self._charges:
            if charge.has_id or account(charge.id) not in with_id:
                self.by_name[account(charge.id)].charges.append(charge)
        homes: dict[int, str] = {}
        seen = {(p.call.tool, p.kind) for p in self._payments if p.call and p.record}
        has_records = bool(self._rows)
        unread = {abs(r.money.amount) if r.money else None for r in rejected if not r.is_reversal}
        for payment in self._payments:
            assert payment.call
            call = payment.call
            name = self.names.of_call(call) or (payment.record and payment.record.subject)
            homes[id(payment)] = home = account(name or f"{call.thread} {call.customer}")
            self.by_name[home].payments.append(payment)
            # A tool that the export knows nothing of may pay through another provider.
            is_known = (call.tool, payment.kind) in seen or not has_records
            is_unread = not payment.record and may_be_among(call, unread)
            is_within = any(_covers(log, payment) for log in logs)
            payment.is_covered = is_known and is_within and not is_unread
        self._add_loose(homes)
        for book in self.by_name.values():
            self._learn_from_sum(book)
        failures: dict[Money | None, list[int]] = defaultdict(list)
        for row in rejected:
            failures[row.money] += [row.time] * row.is_reversal
        for name, book in self.by_name.items():
            for payment in book.payments:
                self._price(payment, book)
            add_implied(book.payments, book.charges)
            book.payments.sort(key=lambda payment: payment.time)
            _mark_failures(book.payments, failures)
            if self.has_calls and (len(book.payments) > 1 or any(p.call for p in book.payments)):
                give_effects(name, book.payments)

    def placed(self) -> dict[int, str]:
        """The effect of each row that has one."""
        return {row: payment.effect for row, payment in self._rows.items() if payment.effect}

    def settle(self, claimed: set[int], *, by_hand: bool) -> None:
        """Leaves out the rows that something else has `claimed` since.

        `by_hand` says that nothing else reports the others, so their repeats are to be effects.
        """
        gone = {id(p) for row, p in self._rows.items() if row in claimed and not p.effect}
        for name, book in self.by_name.items():
            book.payments[:] = (payment for payment in book.payments if id(payment) not in gone)
            if by_hand and not self.has_calls and len(book.payments) > 1:
                give_effects(name, book.payments)

    def _add_tool(self, name: str, calls: list[SavedCall]) -> None:
        applied = [call for call in calls if call.outcome == "applied"]
        told = Counter(call.kind_of_result for call in applied).most_common(1)
        kind = next((call.kind for call in calls if call.kind), None)
        kind = kind or (told[0][0] if told else None)
        payments = [Payment(kind=kind or "", call=call) for call in calls]
        found = self._matcher.match(payments)
        kinds = Counter(self._matcher.free[row].kind for row in found).most_common(1)
        # A tool that only notes a refund which another made finds few records left.
        if kinds and (kind or 2 * len(found) > len(applied)):
            kind = kinds[0][0]
        if not kind or (not found and self._rows and not any(call.kind for call in calls)):
            return
        self._matcher.give(found)
        self._rows |= found
        self._payments += payments
        self._tools[name] = tool = Tool(calls)
        for payment in payments:
            payment.kind = kind
            if payment.call and payment.record and payment.record.money:
                tool.learn(payment.call, payment.record.money)

    def _add_questions(self, questions: list[SavedCall]) -> None:
        """They are about whatever the app mostly pays, unless they say otherwise."""
        if not self._payments:
            return
        counts = Counter((each.call.tool, each.kind) for each in self._payments if each.call)
        (tool, usual), _ = counts.most_common(1)[0]
        self._tools[""] = self._tools[tool]
        self._payments += (Payment(kind=q.kind_of_result or usual, call=q) for q in questions)

    def _add_loose(self, homes: dict[int, str]) -> None:
        """The records that no call made. One that names no charge is placed by its amount."""
        alike: dict[_Likeness, list[Payment]] = defaultdict(list)
        for payment in self._payments:
            if payment.record:
                alike[_likeness(payment.record)].append(payment)
        free = self._matcher.free
        unnamed: dict[_Likeness, list[Record]] = defaultdict(list)
        for row, record in free.items():
            if not self._matcher.name_of(row):
                unnamed[_likeness(record)].append(record)
        for row, record in free.items():
            payment = self._rows[row] = Payment(kind=record.kind, record=record, is_covered=True)
            if name := self._matcher.name_of(row):
                home = self.names.account(name)
                payment.basis = "amount-and-time" if row in self._guessed else "subject"
            else:
                payment.basis = "amount-and-time"
                twins, others = alike[_likeness(record)], unnamed[_likeness(record)]
                home = (
                    _home_by_amount(record, twins, others, homes) if self.has_calls else record.id
                )
            self.by_name[home].payments.append(payment)

    def _learn_from_sum(self, book: Book) -> None:
        """With no records, only a charge's sum shows the units of its one refund."""
        applied = [p.call for p in book.payments if p.call and p.call.outcome == "applied"]
        for charge in book.charges if len(applied) == 1 else ():
            if charge.refunded:
                paid = Money(charge.refunded, charge.money.currency)
                self._tools[applied[0].tool].learn(applied[0], paid)

    def _price(self, payment: Payment, book: Book) -> None:
        if not (call := payment.call):
            return
        tool, paid = self._tools[call.tool], payment.record.money if payment.record else None
        known = [p.record.money for p in book.payments[:50] if p.record and p.record.money]
        near = [each.currency for each in (*known, *(charge.money for charge in book.charges))]
        stated = [limit.currency for limit in self._limits if limit.currency]
        currency = (
            call.currency
            or (paid.currency if paid else only(near))
            or only(list(tool.currencies) or stated)
        )
        payment.asked = tool.price(call.asked, currency)
        if not payment.asked and (echoed := call.echoed) and echoed.major:
            payment.asked = Money(echoed.major, echoed.currency or currency or UNSTATED)
        if not call.asked and not payment.asked and not paid and len(book.charges) == 1:
            # A refund that names no amount is of the whole charge.
            payment.asked = book.charges[0].money if payment.kind == REFUND else None
        if not (consent := call.consent):
            return
        shown = None if consent.is_waiting else consent.shown
        if shown and call.asked and shown.figure in (call.asked.figure, call.asked.major):
            shown = None
        payment.shown = tool.price(shown, currency) or payment.asked
        if consent.decision.is_accepted:
            edited = tool.price(consent.edited, currency)
            payment.approved = edited or payment.shown
            if edited and _took_the_edit(call, edited, paid):
                payment.asked = edited


def _mark_failures(payments: list[Payment], failures: dict[Money | None, list[int]]) -> None:
    """`failures` has the times of those that name no refund. Each may be of one payment."""
    marked: Counter[Money | None] = Counter()
    for payment in reversed(payments) if failures else ():
        if (record := payment.record) and payment.is_paid:
            later = sum(time >= record.time for time in failures.get(record.money, ()))
            payment.may_have_failed = later > marked[record.money]
            marked[record.money] += payment.may_have_failed


def _took_the_edit(call: SavedCall, edited: Money, paid: Money | None) -> bool:
    """The call keeps the model's own arguments, whatever the approver made of them."""
    if paid and paid.currency == edited.currency:
        return not call.asked or paid.amount not in _spellings(call.asked.figure)
    echoed = call.echoed
    return not (echoed and call.asked and echoed.figure in _spellings(call.asked.figure))


def _spellings(figure: Decimal) -> tuple[Decimal, ...]:
    return figure, figure / 100


def _sureness(tool: str, calls: list[SavedCall]) -> tuple[bool, bool, bool, str]:
    has = ((c.kind, c.provider_id and c.kind_of_result, c.kind_of_result) for c in calls)
    named, has_ids, tells = (any(column) for column in zip(*has, strict=True))
    return not has_ids, not named, not tells, tool


def _likeness(record: Record) -> _Likeness:
    return record.money, record.customer


def _home_by_amount(
    record: Record, twins: list[Payment], others: list[Record], homes: dict[int, str]
) -> str:
    if len(twins) < 1000:
        near = (p for p in twins if p.call and is_near(p.call, record))
        if twin := min(near, key=lambda p: abs(p.time - record.time), default=None):
            return homes[id(twin)]
    is_odd = record.money and record.money.amount != int(record.money.amount)
    if not (is_odd or record.customer) or len(twins) > 2:
        return record.id
    if twins:
        return only([homes[id(twin)] for twin in twins]) or record.id
    is_pair = len(others) == 2 and others[1].time - others[0].time < WEEK
    return others[0].id if is_pair else record.id


def _covers(log: Coverage, payment: Payment) -> bool:
    if payment.kind not in log.kinds or not log.is_whole or not (call := payment.call):
        return False
    if log.period:
        return log.period[0] <= call.start and call.end + log.reach.lag <= log.period[1]
    if lag := log.reach.lag:
        return (log.first or 0) <= call.start and call.end + lag <= (log.last or 0)
    return any(each.first <= call.end and call.start <= each.last for each in log.reach.stretches)
