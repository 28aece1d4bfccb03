"""The accounts that the rules need to see, and a count of what each test could be applied to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from twice_audit._accounts.books import Book, Books
from twice_audit._accounts.groups import Outside, Sent
from twice_audit._effects.kinds import REFUND, kind_in
from twice_audit._ids import stable_id
from twice_audit._settings import Policy
from twice_audit.model.accounts import About, Blindness
from twice_audit.model.base import Money
from twice_audit.model.payments import Account, Census, Limit, Payment, limit_for
from twice_audit.model.provider import UNDATED, Charge


class Gathered(NamedTuple):
    accounts: list[Account]
    census: Census
    spots: list[tuple[Blindness, Payment]]


def limits_of(policies: Sequence[Policy]) -> tuple[Limit, ...]:
    return tuple(
        Limit(
            each.kind.lower(),
            each.gate,
            each.above,
            each.currency and each.currency.upper(),
            round(each.split_hours * 3600 * 10**9),
        )
        for each in policies
    )


def gather(books: Books, journal: Outside) -> Gathered:
    facts, sent, found = books.facts, books.group.sent, Gathered([], Census(), [])
    limits = facts.limits
    theirs: dict[str, list[Sent]] = defaultdict(list)
    # The journal's own names join only these, as the books are sorted by now.
    charges = {each.subject: each.charge for each in sent if each.subject and each.charge}
    for each in sent:
        name = each.charge or charges.get(each.subject or "") or each.subject
        theirs[books.names.account(name) if name else each.effect].append(each)
    for name in sorted({*books.by_name, *theirs}):
        book, own = books.by_name.get(name) or Book([], []), theirs.get(name, [])
        whole = _whole_charges(book, own)
        _count(found.census, book, own, limits, has_charge=bool(whole))
        for payment in book.payments:
            if reason := _blindness(payment, facts.has_export, facts.has_calls and not whole):
                found.spots.append((reason, payment))
        is_telling = (p.effect or (p.has_failed_by_hand and facts.has_calls) for p in book.payments)
        if any(is_telling) or _may_matter(book, own, whole, limits):
            account = Account(
                name=name,
                about=(about := _about(book, own)),
                charges=whole,
                payments=tuple(book.payments),
                effects=tuple(filter(None, (journal.effect(each.effect) for each in own))),
                ended=tuple(each.effect for each in own if each.is_unpaid),
                approved=tuple(e.effect for e in own if limits and journal.is_approved(e.effect)),
                counted=tuple(money for each in own for money in journal.counted(each.effect)),
                limits=limits,
                named=_named(book, about, journal),
            )
            found.accounts.append(account)
    return found


def sum_of(census: Census, parts: Iterable[tuple[Census, int]]) -> Census:
    """Adds each part to it, so many times."""
    for part, times in parts:
        census.kinds |= part.kinds
        for name, value in asdict(part).items():
            if type(value) is int:
                setattr(census, name, getattr(census, name) + value * times)
    return census


def _blindness(payment: Payment, has_export: bool, lacks_charge: bool) -> Blindness | None:
    """Why the evidence cannot say that it was due, and that it was paid no more than once."""
    call, record = payment.call, payment.record
    if call and _is_uncovered(payment):
        return "uncovered" if has_export else "no-export"
    if not payment.is_paid:
        return "rejected" if call and call.is_rejected and payment.may_be_made_up else None
    if _is_unnamed(payment):
        return "unnamed"
    if record and record.spread == UNDATED and not payment.effect:
        return "summed"
    if not payment.money:
        return "unpriced" if call else None
    return "uncharged" if lacks_charge and payment.kind == REFUND else None


def _is_uncovered(payment: Payment) -> bool:
    is_sent = payment.call and payment.call.outcome not in ("withheld", "waiting", "blocked")
    return bool(is_sent) and not (payment.record or payment.is_covered)


def _is_unnamed(payment: Payment) -> bool:
    call, record = payment.call, payment.record
    is_bare = payment.basis == "amount-and-time" or (record and not record.names)
    return bool(is_bare) and not (call and (call.order or call.charge))


def _whole_charges(book: Book, own: list[Sent]) -> tuple[Charge, ...]:
    if not book.charges:
        return ()
    known = {name for charge in book.charges for name in (charge.id, charge.intent)} | {None}
    records = (payment.record for payment in book.payments)
    named = {*(r.subject for r in records if r and r.provider), *(each.charge for each in own)}
    return tuple(book.charges) if named <= known else ()


def _may_matter(
    book: Book, own: list[Sent], charges: tuple[Charge, ...], limits: tuple[Limit, ...]
) -> bool:
    amounts = [p.money.amount for p in book.payments if p.money and p.is_paid]
    amounts += (abs(each.money.amount) * each.times for each in own)
    is_over = charges and sum(amounts) > min(charge.money.amount for charge in charges)
    return bool(is_over or (limits and own and len(amounts) > 1)) or any(e.is_unpaid for e in own)


def _about(book: Book, own: list[Sent]) -> About:
    calls = [payment.call for payment in book.payments if payment.call]
    records = [payment.record for payment in book.payments if payment.record]
    customers = (
        *(call.customer for call in calls),
        *(charge.customer for charge in book.charges),
        *(record.customer for record in records),
    )
    orders = (
        *(call.order for call in calls),
        *(each.subject for each in own if each.subject != each.charge),
        *(record.subject for record in records if not record.provider),
        *(charge.order for charge in book.charges),
    )
    charges = (
        *(record.subject for record in records if record.provider),
        *(charge.id for charge in book.charges if charge.has_id),
        *(call.charge for call in calls),
        *(each.charge for each in own),
    )
    customer, order, charge = (next(filter(None, x), None) for x in (customers, orders, charges))
    return About(customer, order, charge)


def _named(book: Book, about: About, journal: Outside) -> str | None:
    """As a duplicate is that only `[state] subject` or a plain log shows, so that reviews hold."""
    if len(book.payments) < 2:
        return None
    first = book.payments[0]
    call = next((payment.call for payment in book.payments if payment.call), None)
    names = (name for p in book.payments if p.record for name in p.record.names)
    subject = next(filter(journal.is_held, names), None) or (call and (call.order or call.charge))
    name = stable_id("declared", first.kind, subject or about.order or about.charge)
    return (
        name if (subject or about.order or about.charge) and not journal.has_effect(name) else None
    )


def _count(
    census: Census, book: Book, own: list[Sent], limits: tuple[Limit, ...], *, has_charge: bool
) -> None:
    for payment in book.payments:
        call = payment.call
        if call and call.outcome not in ("withheld", "waiting"):
            census.asked += 1
            census.uncovered += _is_uncovered(payment)
        if payment.is_paid:
            census.unnamed += _is_unnamed(payment)
            census.loose += not payment.effect
            _count_one(census, payment.kind, payment.money, limits, has_charge)
            if call:
                _count_policed(census, payment, limits)
    for each in own:
        census.asked += 1
        if each.times:
            kind = kind_in(each.kind) or each.kind
            _count_one(census, kind, each.money, limits, has_charge)


def _count_one(
    census: Census, kind: str, money: Money | None, limits: tuple[Limit, ...], has_charge: bool
) -> None:
    census.kinds.add(kind)
    census.payments += 1
    census.unpriced += not money
    census.refunds += kind == REFUND
    census.with_charge += kind == REFUND and has_charge and bool(money)
    limit = limit_for(limits, kind, money)
    census.limited += bool(limit and limit.above is not None and money)


def _count_policed(census: Census, payment: Payment, limits: tuple[Limit, ...]) -> None:
    assert payment.call
    consent = payment.call.consent
    is_unclear = consent and not consent.is_waiting and consent.decision.is_accepted is None
    if limit_for(limits, payment.kind, payment.money) and payment.call.is_whole and not is_unclear:
        census.policed += 1
    elif any(limit.kind == payment.kind for limit in limits):
        census.unpoliced += 1
