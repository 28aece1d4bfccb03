"""Groups of findings, with examples."""

from msgspec.structs import replace

from twice_audit._index.reading import Index
from twice_audit._index.search import search_findings
from twice_audit._records.findings import Finding
from twice_audit._records.summary import FindingGroup


def finding_groups(index: Index, examples: int) -> list[FindingGroup]:
    """Worst first."""

    def first_few(group: FindingGroup) -> tuple[Finding, ...]:
        node, cause = group.node or "", group.cause or ""
        return tuple(search_findings(index, rule=group.rule, node=node, cause=cause).rows(examples))

    return [replace(group, examples=first_few(group)) for group in index.summary().groups]
