from collections.abc import Iterator

from twice_audit._rules.conditions import when
from twice_audit._rules.rule import Rule
from twice_audit.model.findings import Finding
from twice_audit.model.provider import Orphan
from twice_audit.model.wording import moment, money


def orphan_record(orphan: Orphan) -> Iterator[Finding]:
    """The provider did something, while the runs were being recorded, that none of them asked."""
    record = orphan.record
    amount = f" of {money(record.money)}" if record.money else ""
    subject = f" for {record.subject}" if record.subject else ""
    yield RULE.finding(
        record.kind,
        record.id,
        record.subject,
        severity="warning",
        certainty="confirmed",
        threads=orphan.threads,
        node=None,
        what=f"The provider made a {record.kind}{amount}{subject} that no request asked for.",
        why=f"It is {record.id} at {record.pointer.at}, from {moment(record.time)}.",
        fix="Find out who made it: a person, another system, or a process with no journal.",
        time=record.time,
        evidence=(record.pointer,),
        kind=record.kind,
        subject=record.subject,
        money=record.money,
    )


RULE = Rule(
    "orphan-record",
    "The provider did something that nobody asked for",
    orphan_record,
    looks_at=Orphan,
    nature="harm",
    exercised_by=when("logged"),
    when_fixed="and it held nothing that was not asked for",
)
