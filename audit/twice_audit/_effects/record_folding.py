"""Holding each of the providers' records once, however many rows showed it.

A record counts for the first log that had it. Logs are numbered in the case's order.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from twice_audit._effects.overlaps import TIME_TOLERANCE, may_be_twins, merged, share_only_an_id
from twice_audit.model.provider import Record, RejectedRow


class Held(NamedTuple):
    row: int
    log: int
    record: Record


class Records(Protocol):
    def insert(self, log: int, record: Record) -> None: ...
    def update(self, held: Held, record: Record, seen_in: int) -> None: ...
    def delete(self, held: Held) -> None: ...
    def with_id(self, record: Record) -> list[Held]: ...
    def with_entry(self, held: Held) -> list[Held]: ...
    def reversals(self) -> Iterator[Held]: ...
    def nameless(self) -> Iterator[Held]: ...

    def alike_elsewhere(self, held: Held, earliest: int, latest: int) -> Iterator[Held]:
        """Of its kind and amount, from logs that have not shown it; with no id, from earlier ones.

        The nearest in time come first, and those with another subject last.
        """

    def latest_alike(self, reversal: Record) -> list[Held]:
        """The last two records that it could take back."""


def add(records: Records, log: int, record: Record) -> None:
    for held in records.with_id(record):
        if not share_only_an_id(held.record, record):
            records.update(held, merged(held.record, record), log)
            return
    records.insert(log, record)


def fold_twins(records: Records, widest_spread: int) -> bool:
    """Joins the rows that show one record under no common id. False if no row lacks an id."""
    held = None
    for held in records.nameless():
        record = held.record
        earliest = record.time - widest_spread - TIME_TOLERANCE
        latest = record.time + record.spread + TIME_TOLERANCE
        same_entry = sorted(
            records.with_entry(held), key=lambda h: abs(h.record.time - record.time)
        )
        for twin in same_entry or records.alike_elsewhere(held, earliest, latest):
            if may_be_twins(record, twin.record):
                records.update(twin, merged(twin.record, record), held.log)
                records.delete(held)
                break
    return held is not None


def fold_reversals(records: Records) -> Iterator[tuple[int, RejectedRow | None]]:
    """Yields each one's log, and a rejection if it is not certain which record it takes back."""
    for _, log, reversal in records.reversals():
        earlier = records.latest_alike(reversal)
        if len(earlier) > 1 and not (reversal.subject and earlier[0].record.subject):
            reason = "it takes back one of several refunds, and does not say which"
            yield log, RejectedRow(reversal.pointer, reason, reversal.kind, None, reversal.money)
            continue
        for held in earlier[:1]:
            records.update(held, merged(held.record, reversal), log)
        yield log, None
