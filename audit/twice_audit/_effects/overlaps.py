"""One record, from the several rows that show it in overlapping exports or in later events."""

from decimal import Decimal

from msgspec.structs import replace

from twice_audit.model.provider import Record

# Two reports of one provider may round a time differently.
TIME_TOLERANCE = 2 * 10**9


def share_only_an_id(one: Record, other: Record) -> bool:
    """Two providers' plain logs may both count from 1."""
    subjects = {record.subject for record in (one, other) if not record.provider} - {None}
    return len(subjects) > 1 or len({one.provider, other.provider} - {None}) > 1


def may_be_twins(nameless: Record, other: Record) -> bool:
    """Whether a row with no id may be a record of the same amount from another log."""
    if nameless.entry and other.entry:
        return nameless.entry == other.entry
    same_names = bool(nameless.provider) == bool(other.provider) and nameless.subject
    if same_names and other.subject and set(nameless.names).isdisjoint(other.names):
        return False
    latest_start = max(nameless.time, other.time)
    earliest_end = min(record.time + record.spread for record in (nameless, other))
    return not share_only_an_id(nameless, other) and latest_start <= earliest_end + TIME_TOLERANCE


def _how_telling(record: Record) -> tuple[bool, bool, Decimal]:
    """The amount as it was paid, or else the most of its instalments."""
    part = record.money.amount if record.money and record.measure == "part" else Decimal(0)
    return bool(record.money), record.measure == "paid", part


def merged(kept: Record, other: Record) -> Record:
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
    )
