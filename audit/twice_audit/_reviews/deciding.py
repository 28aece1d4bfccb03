"""Making a review, correcting an amount, and signing off a review or the whole case."""

import os
import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal

from twice.formats.inference.figures import UNSTATED
from twice_audit._case import Case
from twice_audit._index.reading import Index
from twice_audit._reviews import store
from twice_audit._reviews.closing import case_facts, closing_of
from twice_audit._reviews.facts import correction_of, corrections_in, facts_of
from twice_audit._reviews.overlay import read_reviews
from twice_audit.model.base import Money, summed
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import amounts
from twice_audit.model.reviews import (
    CaseSignOff,
    Covered,
    Entry,
    Matter,
    Review,
    SignOff,
    Status,
)
from twice_audit.model.wording import in_words, listed

AS_FOUND = "as-found"
MAX_NAME = 200
MAX_REASON = 5000
_AMOUNT = re.compile(r"([A-Z]{3,5})?\s*([0-9]{1,18}(?:\.[0-9]{1,18})?)\s*([A-Z]{3,5})?")
# As Twice shows an amount. With no decimal point after it, a comma could be the decimal mark.
_THOUSANDS = re.compile(r"(?<=[0-9]),(?=[0-9]{3}(,[0-9]{3})*\.[0-9])")
_NOTHING = re.compile(r"([A-Z]{3,5})?\s*0+(\.0+)?\s*([A-Z]{3,5})?")


def review(
    case: Case, seen: Sequence[Matter], status: Status, *, by: str, why: str, amount: str = ""
) -> Review:
    """Covers the findings as the reviewer saw them: if one has changed since, it stays open."""
    amount = amount.strip()
    is_taken_back = status != "recovered" and _NOTHING.fullmatch(amount.upper())
    if amount and not is_taken_back and status not in ("recovered", "written-off"):
        raise AuditError("An amount goes only with `recovered` or `written-off`. Leave it out.")
    by, why = _text(by, "Who reviewed it", MAX_NAME), _text(why, "The reason", MAX_REASON)
    folder = writable_folder(case)

    def made() -> Review:
        entries = store.read_entries(folder)
        shares: list[tuple[Money, ...]]
        if is_taken_back:
            shares = [()] * len(seen)
        elif amount or status == "recovered":
            shares = _shares(_as_corrected(seen, entries), amount)
        else:
            shares = _recovered_before(seen, entries)
        covers = tuple(
            Covered(matter.finding.id, facts_of(matter), share)
            for matter, share in zip(seen, shares, strict=True)
        )
        return Review(id=_new_id(), status=status, by=by, at=_now(), why=why, covers=covers)

    return store.append(folder, made)


def correct_amount(case: Case, seen: Matter, amount: str, *, by: str, why: str) -> Review:
    """A review that says what was really overpaid, or is owed. AS_FOUND ends a correction."""
    if seen.finding.nature != "harm":
        raise AuditError(
            f"Finding {seen.finding.id} claims no money, so it has no amount to correct. "
            "Correct the finding that says what was overpaid or is owed."
        )
    is_undone = amount.strip().lower() == AS_FOUND
    right = None if is_undone else _within_payments(seen, amount.strip())
    by, why = _text(by, "Who corrected it", MAX_NAME), _text(why, "The reason", MAX_REASON)
    folder = writable_folder(case)

    def made() -> Review:
        entries = store.read_entries(folder)
        earlier = correction_of(seen, corrections_in(entries))
        if is_undone and not earlier:
            raise AuditError("This finding's amount is as it was found, with no correction to end.")
        kept = (
            m
            for m in (earlier.amounts if earlier else ())
            if right and m.currency != right.currency
        )
        (recovered,) = _recovered_before([seen], entries)
        covered = Covered(
            seen.finding.id, facts_of(seen), recovered, summed((*kept, right) if right else ())
        )
        status: Status = "recovered" if recovered else "confirmed"
        return Review(id=_new_id(), status=status, by=by, at=_now(), why=why, covers=(covered,))

    return store.append(folder, made)


def sign_off(case: Case, index: Index, review_id: str, *, by: str) -> None:
    """Of this one review, and never of another that has taken its place."""
    by = _text(by, "Who signs off", MAX_NAME)

    def checked() -> SignOff:
        reviews = read_reviews(case, index)
        signed = reviews.named(review_id)
        if signed is None:
            raise AuditError(f"There is no review {review_id!r}. `twice review list` shows them.")
        if _person(signed.by) == _person(by):
            raise AuditError(f"{signed.by} made this review, so someone else must sign it off.")
        if earlier := reviews.sign_offs.get(review_id):
            raise AuditError(f"{earlier.by} has signed this review off already.")
        if not reviews.upheld(signed):
            raise AuditError(
                f"Review {review_id} no longer stands: a later review or new evidence has "
                "overtaken it. Look at its findings again."
            )
        return SignOff(review=review_id, by=by, at=_now())

    store.append(writable_folder(case), checked)


def sign_off_case(case: Case, index: Index, *, by: str, seen: object = None) -> CaseSignOff:
    """Of the index's period. `seen` is the `case_state` that the signer was shown, if any."""
    by = _text(by, "Who signs off", MAX_NAME)

    def checked() -> CaseSignOff:
        if seen not in (None, case_state(case, index)):
            raise AuditError("The case has changed since it was shown. Look at it again.")
        reviews = read_reviews(case, index)
        standing = [review for review in reviews.all if reviews.upheld(review)]
        own = [review for review in standing if _person(review.by) == _person(by)]
        if own and (own == standing or any(r.id not in reviews.sign_offs for r in own)):
            raise AuditError(f"{own[0].by} reviewed this case, so someone else must sign it off.")
        if (earlier := closing_of(index, reviews)) and not earlier.changed:
            raise AuditError(f"{earlier.sign_off.by} has signed this case off already.")
        return CaseSignOff(by=by, at=_now(), period=index.period, facts=case_facts(index, reviews))

    return store.append(writable_folder(case), checked)


def case_state(case: Case, index: Index) -> object:
    """Differs once the evidence or the reviews do."""
    return index.revision(), store.stamp(case.folder)


def writable_folder(case: Case) -> str:
    if case.pack:
        raise AuditError("A pack cannot be changed. Review the case that it was made from.")
    if not case.folder:
        raise AuditError("Reviews are kept in a case folder. Name one; an empty folder will do.")
    return case.folder


def _shares(seen: Sequence[Matter], written: str) -> list[tuple[Money, ...]]:
    """What came back for each finding. With no amount, that is all of its confirmed excess."""
    if written and len(seen) == 1:
        return [(_within_stake(seen[0], written),)]
    shares = [amounts(matter.parts, "confirmed") for matter in seen]
    if lacking := next((m for m, share in zip(seen, shares, strict=True) if not share), None):
        raise AuditError(
            f"Finding {lacking.finding.id} has no confirmed excess. "
            "Review it alone, and give the amount that was recovered."
        )
    once_each = {
        (m.finding.effect or m.finding.id, m.parts): s for m, s in zip(seen, shares, strict=True)
    }
    whole = summed(amount for overpaid in once_each.values() for amount in overpaid)
    if written and whole != (_parse(written, [each.currency for each in whole]),):
        raise AuditError(
            f"These findings overpaid {in_words(whole)}, and nothing says whose part {written} is. "
            "Leave the amount out if all came back, or review them one at a time."
        )
    return shares


def _as_corrected(seen: Sequence[Matter], entries: Sequence[Entry]) -> list[Matter]:
    latest = corrections_in(entries)
    found = ((matter, correction_of(matter, latest)) for matter in seen)
    return [m._replace(finding=c.applied_to(m.finding)) if c else m for m, c in found]


def _recovered_before(seen: Sequence[Matter], entries: Sequence[Entry]) -> list[tuple[Money, ...]]:
    latest = {c.finding: c.recovered for e in entries if isinstance(e, Review) for c in e.covers}
    return [latest.get(matter.finding.id, ()) for matter in seen]


def _within_stake(matter: Matter, written: str) -> Money:
    stakes = matter.at_stake
    if not stakes:
        raise AuditError("No money is at stake in this finding, so none can be recovered.")
    amount = _parse(written, list(stakes))
    if amount.amount > stakes.get(amount.currency, 0):
        most = in_words(Money(stake, currency) for currency, stake in stakes.items())
        raise AuditError(f"{in_words([amount])} is not within the {most} at stake in this finding.")
    return amount


def _within_payments(matter: Matter, written: str) -> Money:
    """More cannot have been overpaid than was paid. A debt, or an unknown price, has no bound."""
    most = matter.at_stake
    if matter.effect and (each := matter.effect.money):
        paid = abs(each.amount) * max(matter.effect.delivered.max, 1)
        most[each.currency] = max(most.get(each.currency, paid), paid)
    priced = [currency for currency in most if currency != UNSTATED]
    amount = _parse(written, list(most), may_be_zero=True)
    if priced and amount.currency not in priced:
        raise AuditError(f"This finding's money is in {listed(priced)}, not {amount.currency}.")
    if priced and amount.amount > most[amount.currency] and not matter.finding.is_debt:
        paid_words = in_words([Money(most[amount.currency], amount.currency)])
        raise AuditError(f"{in_words([amount])} is more than the {paid_words} that was paid.")
    return amount


def _parse(written: str, currencies: Sequence[str], *, may_be_zero: bool = False) -> Money:
    """The currency may be left out where there is only one."""
    if found := _AMOUNT.fullmatch(_THOUSANDS.sub("", written.upper())):
        named = {found[1], found[3]} - {None} or set(currencies)
        if len(named) == 1 and (may_be_zero or Decimal(found[2])):
            return Money(Decimal(found[2]), named.pop())
    raise AuditError(
        f"{written[:40]!r} is not an amount{' above zero' * (not may_be_zero)}. Write it with a "
        f'decimal point, such as "1250.00 {next(iter(currencies), "USD")}".'
    )


def _text(text: str, what: str, most: int) -> str:
    if not _person(text):
        raise AuditError(f"{what} is missing. A review says who, when and why.")
    if len(text) > most:
        raise AuditError(f"{what} is longer than {most:,} characters. Shorten it.")
    return text.strip().encode(errors="backslashreplace").decode()


def _person(name: str) -> str:
    """The same for one name in other capitals, spacing or invisible characters."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return "".join(c for c in plain if c.isprintable() and not c.isspace())


def _new_id() -> str:
    return os.urandom(5).hex()


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
