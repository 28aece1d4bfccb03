from collections.abc import Iterable, Iterator, Set

from twice_audit._rules.rule import Rule
from twice_audit._settings import Settings, nearest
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
        gap=gap.name.partition(":")[0],
    )


def about_departures(departures: Iterable[str]) -> Iterator[Finding]:
    """So that a pack which shows less than its case did is never taken as clean."""
    for what in departures:
        yield about_gap(Gap(f"pack:{what}", what, "Ask for a pack of the whole case."), ())


def idle_settings(settings: Settings, kinds: Set[str], *, has_subjects: bool) -> Iterator[Gap]:
    """Those that found nothing to apply to. A misspelt name must not pass for a clean result."""
    if (field := settings.state.subject) and not has_subjects:
        yield Gap(
            "state-subject",
            f"No thread's state holds text or a whole number at `{field}`, so no record can be "
            "traced to its thread by that.",
            "Correct `subject` under [state] in twice.toml.",
        )
    policed = {policy.kind.lower() for policy in settings.approval}
    for kind in sorted(policed - set(kinds)):
        # Runs may rightly have no effect of a kind, so only a near miss is worth a word.
        if like := nearest(kind, set(kinds) - policed):
            yield Gap(
                f"approval-kind:{kind}",
                f"No effect is of the kind `{kind}`, so its [[approval]] policy checked nothing.",
                f"If `{like}` was meant, correct `kind` in twice.toml.",
            )


RULE = Rule(
    "evidence-gap",
    "Evidence is missing",
    evidence_gap,
    looks_at=Run,
    nature="gap",
)
