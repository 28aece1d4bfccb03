"""Holding each of the providers' records once, however many rows showed it.

A record counts for the first log that had it. Logs are numbered in the case's order.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from twice_audit.model.provider import Charge, Record, RejectedRow, SkippedRow

# Two reports of one provider may round a time differently.
_TIME_TOLERANCE = 2 * 10**9


class Held(NamedTuple):
    row: int
    log: int
    record: Record


class Records(Protocol):
    def update(self, held: Held, record: Record, seen_in: int) -> None: ...
    def delete(self, held: Held) -> None: ...
    def with_shared_id(self) -> Iterator[Held]: ...
    def earlier_with_id(self, held: Held) -> list[Held]: ...
    def with_entry(self, held: Held) -> list[Held]: ...
    def reversals(self) -> Iterator[Held]: ...
    def nameless(self) -> Iterator[Held]: ...

    def alike_elsewhere(self, held: Held, earliest: int, latest: int) -> Iterator[Held]:
        """Of its kind and amount, from logs that have not shown it; with no id, from earlier ones.

        The nearest in time come first, and those with another subject last.
        """

    def latest_alike(self, reversal: Record) -> list[Held]:
        """The last records that it could take back, the latest first."""


def charge_in(row: Record | SkippedRow | RejectedRow) -> Charge | None:
    if isinstance(row, SkippedRow):
        return row.charge
    if isinstance(row, Record) and row.kind == "charge" and row.status == "done":
        # A plain or mapped log names what was charged as it names what was refunded.
        facts = {name: getattr(row, name) for name in ("time", "money", "pointer")}
        return Charge(id=row.subject, entry=row.id, **facts) if row.subject and row.money else None
    return None


def fold_repeats(records: Records) -> None:
    """Joins the rows that show one record under one id."""
    for held in records.with_shared_id():
        for first in records.earlier_with_id(held):
            if not _share_only_an_id(first.record, held.record):
                records.update(first, _merged(first.record, held.record), held.log)
                records.delete(held)
                break


def fold_twins(records: Records, widest_spread: int) -> None:
    """Joins the rows that show one record under no common id."""
    for held in records.nameless():
        record = held.record
        earliest = record.time - widest_spread - _TIME_TOLERANCE
        latest = record.time + record.spread + _TIME_TOLERANCE
        same_entry = sorted(
            records.with_entry(held), key=lambda h: abs(h.record.time - record.time)
        )
        for twin in same_entry or records.alike_elsewhere(held, earliest, latest):
            if _may_be_twins(record, twin.record):
                records.update(twin, _merged(twin.record, record), held.log)
                records.delete(held)
                break


def fold_reversals(records: Records) -> Iterator[tuple[int, RejectedRow]]:
    """Yields a rejection, with its log, where it is not certain which record one takes back."""
    for _, log, reversal in records.reversals():
        earlier = records.latest_alike(reversal)
        names = set(reversal.names)
        named = [held for held in earlier if not names.isdisjoint(held.record.names)]
        theirs = [held for held in earlier if held.record.customer == reversal.customer]
        named = named or theirs * (len(theirs) == 1 and bool(reversal.customer))
        if len(earlier) > 1 and not named:
            reason = "it takes back one of several refunds, and does not say which"
            pointer, kind, money = reversal.pointer, reversal.kind, reversal.money
            time = reversal.time + reversal.spread
            yield log, RejectedRow(pointer, reason, kind, None, money, is_reversal=True, time=time)
            continue
        for held in (named or earlier)[:1]:
            records.update(held, _merged(held.record, reversal), log)


def _share_only_an_id(one: Record, other: Record) -> bool:
    """Two providers' plain logs may both count from 1."""
    subjects = {record.subject for record in (one, other) if not record.provider} - {None}
    return len(subjects) > 1 or len({one.provider, other.provider} - {None}) > 1


def _may_be_twins(nameless: Record, other: Record) -> bool:
    """Whether a row with no id may be a record of the same amount from another log."""
    if nameless.entry and other.entry:
        return nameless.entry == other.entry
    same_names = bool(nameless.provider) == bool(other.provider) and nameless.subject
    if same_names and other.subject and set(nameless.names).isdisjoint(other.names):
        return False
    latest_start = max(nameless.time, other.time)
    earliest_end = min(record.time + record.spread for record in (nameless, other))
    return not _share_only_an_id(nameless, other) and latest_start <= earliest_end + _TIME_TOLERANCE


def _how_telling(record: Record) -> tuple[bool, bool, Decimal]:
    """The amount as it was paid, or else the most of its instalments."""
    part = record.money.amount if record.money and record.measure == "part" else Decimal(0)
    return bool(record.money), record.measure == "paid", part


def _merged(kept: Record, other: Record) -> Record:
    """A failure has the last word, unless the same id went through afterwards."""
    if (kept.status == "done") != (other.status == "done"):
        done, failed = (kept, other) if kept.status == "done" else (other, kept)
        if failed.time and done.time > failed.time + failed.spread:
            return done
        return replace(done, status="failed", pointer=failed.pointer)
    exact = min(kept, other, key=lambda record: record.spread)
    # A subject from a plain log is the app's own, and one from an export only names the payment.
    named = min(kept, other, key=lambda record: (not record.subject, bool(record.provider)))
    priced = max(kept, other, key=_how_telling)
    names = dict.fromkeys((*kept.names, *other.names))
    return replace(
        kept,
        time=exact.time,
        spread=exact.spread,
        subject=named.subject,
        provider=named.provider,
        references=tuple(name for name in names if name != named.subject),
        money=priced.money,
        measure=priced.measure,
        key=kept.key or other.key,
        entry=kept.entry or other.entry,
        customer=kept.customer or other.customer,
    )
