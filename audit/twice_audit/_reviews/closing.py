"""The sign-off of a whole case, and whether it still covers it."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

import msgspec

from twice_audit._index.payments import record_facts
from twice_audit._index.reading import Index
from twice_audit._reviews.overlay import Reviews
from twice_audit._rules.rule import exact
from twice_audit.model.findings import Finding, amounts
from twice_audit.model.reviews import Closing


def case_facts(index: Index, reviews: Reviews) -> dict[str, str]:
    """What a sign-off rests on. They are stored: another spelling would end every sign-off."""
    threads = ((t.thread, t.checkpoints, t.invocations, t.effects) for t in index.threads())
    signed = ((r.id, r.status, r.by, r.id in reviews.sign_offs) for r in reviews.all)
    return {
        "threads": _digest(sorted(threads)),
        "payments": _digest(record_facts(index)),
        "findings": _digest(sorted(tuple(_facts(finding)) for finding in index.findings())),
        "reviews": _digest(signed),
    }


def closing_of(index: Index, reviews: Reviews) -> Closing | None:
    """Of the sign-offs whose period takes in the index's, the latest that holds, or the latest."""
    latest = {e.period: e for e in reviews.case_sign_offs if e.period.includes(index.period)}
    found = []
    for signed in latest.values():
        with index.during(signed.period):
            now = case_facts(index, reviews.read_again(index))
        changed = tuple(name for name, then in signed.facts.items() if now.get(name, then) != then)
        found.append(Closing(signed, changed))
    return max(found, key=lambda each: (not each.changed, each.sign_off.at), default=None)


def _facts(finding: Finding) -> Iterator[str]:
    yield from (finding.id, finding.severity, finding.certainty, *sorted(finding.threads))
    parts = (*finding.excess, *finding.owed)
    yield from (exact(amounts(parts, "confirmed")), exact(amounts(parts, "possible")))


def _digest(rows: Iterable[object]) -> str:
    digest = sha256()
    for row in rows:
        digest.update(msgspec.json.encode(row))
    return digest.hexdigest()
