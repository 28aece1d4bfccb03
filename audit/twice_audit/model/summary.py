"""A whole case in a few figures, worked out once so that no page has to read every row."""

from msgspec import Struct

from twice_audit.model.effects import Excess
from twice_audit.model.findings import Finding, Severity, group_id


class FindingGroup(Struct, frozen=True, kw_only=True):
    """Findings with one root cause, so that a thousand double notices read as one problem."""

    rule: str
    node: str | None
    cause: str | None
    # The worst of its findings'.
    severity: Severity
    count: int
    first: int | None
    last: int | None
    # The groups' add up to the totals.
    excess: tuple[Excess, ...]
    # Its first few findings, worst first, when they are asked for.
    examples: tuple[Finding, ...] = ()

    @property
    def id(self) -> str:
        return group_id(self.rule, self.node, self.cause)


class Interval(Struct, frozen=True):
    """How many findings of one severity fall from `start` to just before `end`."""

    start: int
    end: int
    severity: Severity
    count: int


class Reruns(Struct, frozen=True):
    node: str
    cause: str
    count: int


class Summary(Struct, frozen=True, kw_only=True):
    first: int | None
    last: int | None
    # Worst first.
    groups: tuple[FindingGroup, ...]
    over_time: tuple[Interval, ...]
    # Most first.
    reruns: tuple[Reruns, ...]
    # The newest first.
    versions: tuple[str, ...]
    threads_by_rule: dict[str, int]
