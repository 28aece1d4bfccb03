"""Which of an account's payments are one effect, and why that was paid again."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from twice_audit._accounts.by_amount import is_near
from twice_audit._effects.matching import CLOCK_SLACK
from twice_audit._ids import stable_id
from twice_audit.model.payments import Payment, SavedCall
from twice_audit.model.provider import UNDATED, Record
from twice_audit.model.run import Cause

_HOUR = 3600 * 10**9
# So many of the latest calls are weighed as the one that a record repeats.
_LATEST = 50


class Link(NamedTuple):
    # Payments with the same one were surely meant as one.
    strand: str
    # Why it was paid, if another was before it.
    cause: Cause


def give_effects(account: str, payments: Sequence[Payment]) -> None:
    """Those of one kind and amount, unless they name different parts. Give them oldest first."""
    alike: dict[object, list[list[Payment]]] = defaultdict(list)
    paid_as = {p.record.money: p.money for p in payments if p.call and p.record}
    for payment in sorted(payments, key=lambda payment: not payment.call):
        call, money = payment.call, payment.money
        if not call:
            # A converted amount is that of the call which was booked alike.
            payment.asked = money = paid_as.get(money, money)
        groups = alike[payment.kind, money or (call and call.asked and call.asked.figure)]
        fitting = [group for group in groups[-_LATEST:] if not _are_apart(payment, group[0])]
        if not fitting:
            groups.append([payment])
        elif call:
            fitting[0].append(payment)
        else:
            min(fitting, key=lambda group: abs(group[0].time - payment.time)).append(payment)
    used: Counter[str] = Counter()
    for group in (group for groups in alike.values() for group in groups):
        first = group[0]
        if call := first.call:
            figure = call.asked and call.asked.figure.normalize()
            name = stable_id(first.kind, call.order or call.charge or call.id, figure, call.items)
        elif first.record and sum(payment.is_paid for payment in group) > 1:
            money = first.record.money
            name = stable_id(
                first.kind, first.record.subject or account, money and money.amount.normalize()
            )
        else:
            continue
        used[name] += 1
        for payment in group:
            payment.effect = stable_id("saved", name, used[name])


def _are_apart(one: Payment, other: Payment) -> bool:
    charges = {p.record.subject for p in (one, other) if p.record and p.record.provider}
    if len(charges - {None}) > 1:
        return True
    if not (one.call and other.call):
        return False
    theirs = dict(other.call.items)
    is_other_order = len({one.call.order, other.call.order} - {None}) > 1
    return is_other_order or any(theirs.get(name, value) != value for name, value in one.call.items)


def links_of(payments: Sequence[Payment]) -> list[Link]:
    """For each payment of one effect."""
    links: dict[int, Link] = {}
    calls = sorted(((p.call, p) for p in payments if p.call), key=lambda each: each[0].start)
    latest: dict[str, tuple[SavedCall, Link]] = {}
    for call, payment in calls:
        link = Link(call.id, "second-conversation")
        if call.thread in latest:
            before, earlier = latest[call.thread]
            strand = earlier.strand if _is_surely_again(call, before) else call.id
            link = Link(strand, _cause_in_thread(call, before))
        links[id(payment)], latest[call.thread] = link, (call, link)
    for payment in payments:
        if payment.call or not (record := payment.record):
            continue
        near = (each for each in calls[-_LATEST:] if _is_resent(record, *each))
        if found := min(near, key=lambda each: abs(each[1].time - record.time), default=None):
            call, sender = found
            is_sure = payment.basis != "amount-and-time"
            strand = links[id(sender)].strand if is_sure else record.id
            links[id(payment)] = Link(strand, call.reran or "hidden-retry")
        elif record.spread >= UNDATED or (record.spread > _HOUR and _is_same_day(record, calls)):
            links[id(payment)] = Link(record.id, "unknown")
        else:
            links[id(payment)] = Link(record.id, "agent-and-person" if calls else "person-twice")
    return [links[id(payment)] for payment in payments]


def _cause_in_thread(call: SavedCall, before: SavedCall) -> Cause:
    if call.tool != call.node:
        is_same_call = call.step == before.step and call.pointer != before.pointer
        return "replay" if is_same_call else "model-repeat"
    return "asked-again"


def _is_surely_again(call: SavedCall, before: SavedCall) -> bool:
    """It follows a try that seemed to fail, or has its words with nobody speaking between."""
    if call.step == before.step:
        return call.pointer != before.pointer
    if before.outcome != "applied":
        return True
    return call.turn == before.turn and call.wording == before.wording and not call.may_be_part


def _is_resent(record: Record, call: SavedCall, sender: Payment) -> bool:
    """A time whose zone is not known is still exact beside another of the same export."""
    own = sender.record
    if record.spread <= _HOUR and is_near(call, record):
        return True
    if not own or UNDATED in (own.spread, record.spread) or record.time % _HOUR == 0:
        return False
    return abs(own.time - record.time) <= CLOCK_SLACK


def _is_same_day(record: Record, calls: list[tuple[SavedCall, Payment]]) -> bool:
    return record.time % _HOUR == 0 and any(is_near(call, record) for call, _ in calls[-_LATEST:])
