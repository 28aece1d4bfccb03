"""How bad a finding is, in figures that show when it has become worse."""

from collections.abc import Iterable
from decimal import Decimal

from twice_audit._index.reading import Index
from twice_audit.model.effects import Excess
from twice_audit.model.findings import SEVERITIES, Certainty, Finding, Severity

# More is worse in each. The names are stored in the watcher's memory.
Gravity = dict[str, Decimal]


def gravity(
    severity: Severity,
    certainty: Certainty,
    times: tuple[int, int] | None,
    money: Iterable[Excess],
) -> Gravity:
    """`times` is how often it happened, at least and at most."""
    grade = 2 * SEVERITIES[::-1].index(severity) + (certainty == "confirmed")
    figures = {"grade": Decimal(grade)}
    if times:
        figures |= {"least": Decimal(times[0]), "most": Decimal(times[1])}
    for part in money:
        sure, most = f"least {part.currency}", f"most {part.currency}"
        figures[sure] = figures.get(sure, 0) + part.confirmed
        figures[most] = figures.get(most, 0) + part.confirmed + part.possible
    return figures


def gravity_of(finding: Finding, index: Index) -> Gravity:
    times = (finding.runs, finding.runs) if finding.runs else None
    if finding.figure == "duplicates" and (effect := index.effect(finding.effect or "")):
        times = effect.delivered.min, effect.delivered.max
    return gravity(finding.severity, finding.certainty, times, (*finding.excess, *finding.owed))


def is_worse(now: Gravity, before: Gravity) -> bool:
    return any(figure > before.get(name, 0) for name, figure in now.items())
