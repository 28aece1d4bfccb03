"""Making a review, and signing one off."""

import os
import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal

from twice_audit._case import Case
from twice_audit._index.reading import Index
from twice_audit._reviews import store
from twice_audit._reviews.facts import facts_of
from twice_audit._reviews.overlay import read_reviews
from twice_audit.model.base import Money, summed
from twice_audit.model.errors import AuditError
from twice_audit.model.reviews import Covered, Entry, Matter, Review, SignOff, Status
from twice_audit.model.wording import in_words

MAX_NAME = 200
MAX_REASON = 5000
_AMOUNT = re.compile(r"([A-Z]{3,5})?\s*([0-9]{1,18}(?:\.[0-9]{1,18})?)\s*([A-Z]{3,5})?")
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
        shares: list[tuple[Money, ...]]
        if is_taken_back:
            shares = [()] * len(seen)
        elif amount or status == "recovered":
            shares = _shares(seen, amount)
        else:
            shares = _recovered_before(seen, store.read_entries(folder))
        covers = tuple(
            Covered(matter.finding.id, facts_of(matter), share)
            for matter, share in zip(seen, shares, strict=True)
        )
        id = os.urandom(5).hex()
        return Review(id=id, status=status, by=by, at=_now(), why=why, covers=covers)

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
    if lacking := next((matter for matter in seen if not matter.overpaid), None):
        raise AuditError(
            f"Finding {lacking.finding.id} has no confirmed excess. "
            "Review it alone, and give the amount that was recovered."
        )
    once_each = {matter.finding.effect: matter.overpaid for matter in seen}
    whole = summed(amount for overpaid in once_each.values() for amount in overpaid)
    if written and whole != (_parse(written, [each.currency for each in whole]),):
        raise AuditError(
            f"These findings overpaid {in_words(whole)}, and nothing says whose part {written} is. "
            "Leave the amount out if all came back, or review them one at a time."
        )
    return [matter.overpaid for matter in seen]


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


def _parse(written: str, currencies: Sequence[str]) -> Money:
    """The currency may be left out where there is only one."""
    if found := _AMOUNT.fullmatch(written.upper()):
        named = {found[1], found[3]} - {None} or set(currencies)
        if len(named) == 1 and Decimal(found[2]):
            return Money(Decimal(found[2]), named.pop())
    raise AuditError(
        f"{written[:40]!r} is not an amount above zero. Write it with a decimal point and no "
        f'separators, such as "1250.00 {currencies[0]}".'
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


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
