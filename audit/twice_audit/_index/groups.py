"""Findings with one root cause, so that a thousand double notices read as one problem."""

from msgspec import Struct

from twice_audit._index.reading import WORST_FIRST, Index
from twice_audit._index.rows import unpack_all
from twice_audit._records.findings import SEVERITIES, Finding, Severity


class FindingGroup(Struct, frozen=True, kw_only=True):
    rule: str
    node: str | None
    cause: str | None
    # The worst of its findings'.
    severity: Severity
    count: int
    first: int | None
    last: int | None
    # Its first few findings, worst first.
    examples: tuple[Finding, ...]


def finding_groups(index: Index, examples: int) -> list[FindingGroup]:
    """Worst first."""
    groups = index.db.execute(
        "SELECT rule, node, cause, min(severity), count(*), min(time), max(time) FROM findings "
        "GROUP BY rule, node, cause ORDER BY min(rank), count(*) DESC, rule, node, cause"
    )
    members = (
        "SELECT body FROM findings WHERE rule = ? AND node IS ? AND cause IS ? "
        f"ORDER BY {WORST_FIRST} LIMIT ?"
    )
    return [
        FindingGroup(
            rule=rule,
            node=node,
            cause=cause,
            severity=SEVERITIES[severity],
            count=count,
            first=first,
            last=last,
            examples=tuple(
                unpack_all(index.db.execute(members, (rule, node, cause, examples)), Finding)
            ),
        )
        for rule, node, cause, severity, count, first, last in groups
    ]
