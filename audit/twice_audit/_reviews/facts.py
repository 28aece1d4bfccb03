"""What a review rests on: the facts of a finding, apart from its wording and its files."""

from collections.abc import Iterable, Iterator, Mapping

from twice_audit._index.reading import Index
from twice_audit._rules import RULES
from twice_audit.model.findings import Finding
from twice_audit.model.reviews import Matter


def facts_of(matter: Matter) -> dict[str, str]:
    return RULES[matter.finding.rule].facts(*matter)


def matters(index: Index, findings: Iterable[Finding]) -> Iterator[Matter]:
    for finding in findings:
        yield Matter(finding, index.effect(finding.effect) if finding.effect else None)


def changes(seen: Mapping[str, str], now: Mapping[str, str]) -> tuple[str, ...]:
    """A fact that only one release of Twice knows of is no change."""
    return tuple(
        f"{name} went from {before or 'none'} to {now[name] or 'none'}"
        if name != "delivered"
        else f"it happened {now[name]} times, not {before}"
        for name, before in seen.items()
        if now.get(name, before) != before
    )
