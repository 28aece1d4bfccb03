"""Groups of findings, with examples."""

from collections.abc import Iterable

from msgspec.structs import replace

from twice_audit._index.reading import Index
from twice_audit._index.search import Listing, search_findings
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import Finding
from twice_audit.model.summary import FindingGroup


def finding_groups(index: Index, examples: int) -> list[FindingGroup]:
    """Worst first."""
    return [
        replace(group, examples=tuple(members(index, group).rows(examples)))
        for group in index.summary().groups
    ]


def members(index: Index, group: FindingGroup) -> Listing[Finding]:
    return search_findings(index, rule=group.rule, node=group.node or "", cause=group.cause or "")


def group_named(index: Index, id: str) -> FindingGroup | None:
    return next((group for group in index.summary().groups if group.id == id), None)


def findings_named(index: Index, ids: Iterable[str]) -> list[Finding]:
    """Each once. An id is a finding's or a group's."""
    found: dict[str, Finding] = {}
    for id in ids:
        if group := group_named(index, id):
            found.update((finding.id, finding) for finding in members(index, group).rows())
        elif finding := id.isascii() and index.finding(id):
            found[id] = finding
        else:
            raise AuditError(
                f"There is no finding or group {id!r}. `twice review list` has the ids."
            )
    return list(found.values())
