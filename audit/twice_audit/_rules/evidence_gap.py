from collections.abc import Iterable, Iterator

from twice_audit._rules.rule import Rule
from twice_audit.model.base import Gap
from twice_audit.model.findings import Finding
from twice_audit.model.run import Run


def evidence_gap(run: Run) -> Iterator[Finding]:
    """What cannot be seen is reported, so that it is never taken as clean."""
    for gap in run.gaps:
        yield about_gap(gap, (run.thread,), run.last)


def about_gap(gap: Gap, threads: tuple[str, ...], time: int | None = None) -> Finding:
    """With no threads, the gap is the whole case's."""
    return RULE.finding(
        *threads,
        gap.name,
        severity="info",
        certainty="confirmed",
        threads=threads,
        node=gap.node,
        what=gap.what,
        why="",
        fix=gap.fix,
        time=time,
        evidence=gap.evidence,
    )


def about_departures(departures: Iterable[str]) -> Iterator[Finding]:
    """So that a pack which shows less than its case did is never taken as clean."""
    for what in departures:
        yield about_gap(Gap(f"pack:{what}", what, "Ask for a pack of the whole case."), ())


RULE = Rule(
    "evidence-gap",
    "Evidence is missing",
    evidence_gap,
    looks_at=Run,
    nature="gap",
)
