"""A case, or one code version's threads, counted in one pass and held in little memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from twice_audit._rules import RULES
from twice_audit._rules.conditions import Condition, met_in, topic_of
from twice_audit.model.effects import Effect, Excess
from twice_audit.model.findings import SEVERITIES, Finding, total_excess
from twice_audit.model.report import ThreadReport


@dataclass
class Problem:
    """The findings of one rule about one kind of effect, or one node."""

    count: int = 0
    # The worst one's place in SEVERITIES.
    severity: int = len(SEVERITIES)
    conditions: set[Condition] = field(default_factory=set)


@dataclass
class RuleCounts:
    verdicts: Counter[str] = field(default_factory=Counter)
    effects: int = 0
    # Threads that were left out, since they ran under more than one version.
    mixed: int = 0
    # Threads with a gap, and gaps that belong to no thread.
    with_gaps: int = 0
    case_gaps: int = 0
    excess: tuple[Excess, ...] = ()
    # By rule and topic.
    problems: dict[tuple[str, str], Problem] = field(default_factory=lambda: defaultdict(Problem))
    # In how many threads each condition was met, and the first of them.
    met: Counter[Condition] = field(default_factory=Counter)
    examples: dict[Condition, str] = field(default_factory=dict)

    @property
    def threads(self) -> int:
        return self.verdicts.total()


def take_census(
    reports: Iterable[ThreadReport],
    threadless: Iterable[tuple[Finding, Effect | None]] = (),
    *,
    case_gaps: int = 0,
    of_one_version: bool = False,
) -> RuleCounts:
    census = RuleCounts(case_gaps=case_gaps)
    # Only what belongs to several threads can come twice.
    shared: set[str] = set()

    def is_new(record: Finding | Effect) -> bool:
        if len(record.threads) < 2:
            return True
        known = record.id in shared
        shared.add(record.id)
        return not known

    def count(finding: Finding, effect: Effect | None) -> None:
        problem = census.problems[finding.rule, topic_of(finding)]
        problem.count += 1
        problem.severity = min(problem.severity, SEVERITIES.index(finding.severity))
        if exercise := RULES[finding.rule].exercised_by:
            problem.conditions |= exercise(finding, effect)
        if finding.excess:
            census.excess = total_excess((*census.excess, *finding.excess))

    for report in reports:
        if of_one_version and len({call.version for call in report.run.invocations}) > 1:
            census.mixed += 1
            continue
        census.verdicts[report.verdict] += 1
        census.with_gaps += bool(report.summary.gaps)
        census.effects += sum(map(is_new, report.effects))
        effects = {effect.id: effect for effect in report.effects}
        for finding in filter(is_new, report.findings):
            count(finding, effects.get(finding.effect or ""))
        for condition in met_in(report):
            census.met[condition] += 1
            census.examples.setdefault(condition, report.run.thread)
    for finding, effect in threadless:
        count(finding, effect)
    return census
