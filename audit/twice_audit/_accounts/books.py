"""Sorting one group's calls, records and charges into accounts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from twice.formats.inference.figures import UNSTATED
from twice_audit._accounts.arguments import only
from twice_audit._accounts.by_amount import Entry, amounts_of
from twice_audit._accounts.groups import Facts, Group, Outside
from twice_audit._accounts.matching import Matcher
from twice_audit._accounts.names import Names
from twice_audit._accounts.repeats import give_effects
from twice_audit._accounts.sums import add_implied
from twice_audit._accounts.tools import Outcome, units_of
from twice_audit._effects.coverage import Coverage
from twice_audit._effects.kinds import REFUND
from twice_audit.model.base import Money
from twice_audit.model.payments import Payment, SavedCall
from twice_audit.model.provider import Charge


class Book(NamedTuple):
    """What an account has from history and the exports."""

    payments: list[Payment]
    charges: list[Charge]


class Books:
    def __init__(self, group: Group, facts: Facts, outside: Outside) -> None:
        self.group, self.facts, self._outside = group, facts, outside
        self.names = Names(group, facts.shapes)
        self.by_name: dict[str, Book] = defaultdict(lambda: Book([], []))
        self.outcomes: list[Outcome] = []
        self._matcher = Matcher(group, self.names, facts, outside)
        self._rows: dict[int, Payment] = {}
        self._payments: list[Payment] = []
        by_tool: dict[str, list[SavedCall]] = defaultdict(list)
        for call in group.calls:
            by_tool[call.tool].append(call)
        questions = by_tool.pop("", [])
        for name in sorted(by_tool, key=lambda name: facts.tools[name].rank):
            self._add_tool(name, by_tool[name])
        if facts.has_calls and (usual := facts.tools[""].kind):
            # They are about whatever the app mostly pays, unless they say otherwise.
            self._payments += (Payment(kind=q.kind_of_result or usual, call=q) for q in questions)

    def entries(self) -> Iterator[Entry]:
        """What it has to compare with other groups. Ask before `sort`."""
        return self._matcher.entries(self._payments)

    def sort(self) -> None:
        """Prices each payment, and gives it its account and, if it is part of one, its effect."""
        facts, account, charges = self.facts, self.names.account, self.group.charges
        guessed = self._link_later()
        # One with no id may be another export's over again.
        with_id = {account(charge.id) for charge in charges if charge.has_id}
        for charge in charges:
            if charge.has_id or account(charge.id) not in with_id:
                self.by_name[account(charge.id)].charges.append(charge)
        homes: dict[str, str] = {}
        for payment in self._payments:
            assert payment.call
            homes[payment.call.id] = home = self.names.home_of(payment.call, payment.record)
            self.by_name[home].payments.append(payment)
            payment.is_covered = bool(payment.record) or self._is_covered(
                payment.call, payment.kind
            )
        self._add_loose(homes, guessed)
        claimed = {id(self._rows[row]) for row in self.group.claimed if row in self._rows}
        for name, book in self.by_name.items():
            self._note_sum(book)
            for payment in book.payments:
                self._price(payment, book)
            add_implied(book.payments, book.charges)
            book.payments.sort(key=lambda payment: payment.time)
            _mark_failures(book.payments, facts.failures)
            if facts.has_calls and (len(book.payments) > 1 or any(p.call for p in book.payments)):
                give_effects(name, book.payments)
            book.payments[:] = (p for p in book.payments if p.effect or id(p) not in claimed)
            if facts.reports_loose and not facts.has_calls and len(book.payments) > 1:
                give_effects(name, book.payments)

    def placed(self) -> Iterator[tuple[int, str]]:
        """The effect of each row that has one."""
        return ((row, payment.effect) for row, payment in self._rows.items() if payment.effect)

    def _add_tool(self, name: str, calls: list[SavedCall]) -> None:
        tool = self.facts.tools[name]
        payments = [Payment(kind=tool.said_kind, call=call) for call in calls]
        found = self._matcher.match(payments, tool) if self.facts.has_export else {}
        for row, payment in found.items():
            assert payment.call
            record = self.group.records[row]
            self.outcomes.append(Outcome(name, record.kind, units_of(payment.call, record.money)))
        if tool.kind:
            self._rows |= found
            self._payments += payments
            for payment in payments:
                payment.kind = tool.kind

    def _link_later(self) -> set[int]:
        """Returns the rows that were paid in the place of a call that was not."""
        linked = set()
        payments = {p.call.id: (p, p.call) for p in self._payments if p.call}
        for tie in (tie for tie in self.group.ties if tie.id in payments):
            payment, call = payments[tie.id]
            payment.may_be_made_up |= tie.sort == "made-up"
            if tie.sort == "later" and tie.row in self._matcher.free:
                self._matcher.link(tie.row, call)
                linked.add(tie.row)
        return linked

    def _is_covered(self, call: SavedCall, kind: str) -> bool:
        tools, unread = self.facts.tools, self.facts.unread
        # A tool that the export knows nothing of may pay through another provider.
        is_known = call.tool and tools[call.tool].has_records
        if not is_known and any(tool.has_records for tool in tools.values()):
            return False
        # A row with no amount may be of any call, and a call with none of any row.
        if unread and (not (own := amounts_of(call)) or not unread.keys().isdisjoint({None, *own})):
            return False
        return self._outside.covers(kind, call.start, call.end)

    def _add_loose(self, homes: dict[str, str], guessed: set[int]) -> None:
        """The records that no call made. One that names no charge is placed by its amount."""
        tied = {
            tie.row: homes.get(tie.id) if tie.sort == "twin" else tie.id
            for tie in self.group.ties
            if tie.sort in ("twin", "pair") and self.facts.has_calls
        }
        for row, record in self._matcher.free.items():
            payment = self._rows[row] = Payment(kind=record.kind, record=record, is_covered=True)
            name = self._matcher.name_of(row)
            payment.basis = "subject" if name and row not in guessed else "amount-and-time"
            home = self.names.account(name) if name else tied.get(row) or record.id
            self.by_name[home].payments.append(payment)

    def _note_sum(self, book: Book) -> None:
        """With no records, only a charge's sum shows the units of its one refund."""
        applied = [p.call for p in book.payments if p.call and p.call.outcome == "applied"]
        for charge in book.charges if len(applied) == 1 else ():
            if charge.refunded:
                paid = Money(charge.refunded, charge.money.currency)
                self.outcomes.append(Outcome(applied[0].tool, None, units_of(applied[0], paid)))

    def _price(self, payment: Payment, book: Book) -> None:
        if not (call := payment.call):
            return
        tool, paid = self.facts.tools[call.tool], payment.record.money if payment.record else None
        known = [p.record.money for p in book.payments[:50] if p.record and p.record.money]
        near = [each.currency for each in (*known, *(charge.money for charge in book.charges))]
        stated = [limit.currency for limit in self.facts.limits if limit.currency]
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
    """Each of those that name no refund may be of one payment."""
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


def covers(log: Coverage, kind: str, start: int, end: int) -> bool:
    """Whether it would have the record of a call."""
    if kind not in log.kinds or not log.is_whole:
        return False
    if log.period:
        return log.period[0] <= start and end + log.reach.lag <= log.period[1]
    if lag := log.reach.lag:
        return (log.first or 0) <= start and end + lag <= (log.last or 0)
    return any(each.first <= end and start <= each.last for each in log.reach.stretches)
