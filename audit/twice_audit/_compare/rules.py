"""Two sets of threads by rule: what is new, what remains, and what is shown to be fixed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from twice_audit._index.reading import Index
from twice_audit._rules import RULES
from twice_audit._rules.conditions import Condition, met_in, topic_of
from twice_audit.model.comparisons import STANDINGS, Note, RuleChange, RuleComparison, Standing
from twice_audit.model.effects import Effect, Excess
from twice_audit.model.errors import AuditError
from twice_audit.model.findings import SEVERITIES, VERDICTS, Finding, total_excess
from twice_audit.model.progress import Progress, silent
from twice_audit.model.report import ThreadReport, Totals
from twice_audit.model.wording import counted, listed, sentence

_MOST_NOTES = 6


@dataclass
class Problem:
    """The findings of one rule about one kind of effect, or one node."""

    count: int = 0
    # The worst one's place in SEVERITIES.
    severity: int = len(SEVERITIES)
    conditions: set[Condition] = field(default_factory=set)


@dataclass
class RuleCounts:
    """A case, or one code version's threads, counted in one pass and held in little memory."""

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


def count_rules(
    reports: Iterable[ThreadReport],
    threadless: Iterable[tuple[Finding, Effect | None]] = (),
    *,
    case_gaps: int = 0,
    of_one_version: bool = False,
) -> RuleCounts:
    counts = RuleCounts(case_gaps=case_gaps)
    # Only what belongs to several threads can come twice.
    shared: set[str] = set()

    def is_new(record: Finding | Effect) -> bool:
        if len(record.threads) < 2:
            return True
        known = record.id in shared
        shared.add(record.id)
        return not known

    def count(finding: Finding, effect: Effect | None) -> None:
        problem = counts.problems[finding.rule, topic_of(finding)]
        problem.count += 1
        problem.severity = min(problem.severity, SEVERITIES.index(finding.severity))
        if exercise := RULES[finding.rule].exercised_by:
            problem.conditions |= exercise(finding, effect)
        if finding.excess:
            counts.excess = total_excess((*counts.excess, *finding.excess))

    for report in reports:
        if of_one_version and len({call.version for call in report.run.invocations}) > 1:
            counts.mixed += 1
            continue
        counts.verdicts[report.verdict] += 1
        counts.with_gaps += bool(report.summary.gaps)
        counts.effects += sum(map(is_new, report.effects))
        effects = {effect.id: effect for effect in report.effects}
        for finding in filter(is_new, report.findings):
            count(finding, effects.get(finding.effect or ""))
        for condition in met_in(report):
            counts.met[condition] += 1
            counts.examples.setdefault(condition, report.run.thread)
    for finding, effect in threadless:
        count(finding, effect)
    return counts


def rule_counts_of(index: Index, version: str | None, progress: Progress = silent) -> RuleCounts:
    threads = index.search_threads(version=version, order="name")
    total = threads.count(index.totals().threads)
    if version is not None and not total:
        known = listed(index.summary().versions)
        hint = f"The versions are {known}." if known else "Only spans say which code ran."
        raise AuditError(f"No thread ran last under the code version {version!r}. {hint}")

    def reports() -> Iterator[ThreadReport]:
        for done, summary in enumerate(threads.rows()):
            progress("Comparing threads", done, total)
            yield index.thread(summary.thread)

    case_gaps = index.totals().case_gaps
    if version is not None:
        return count_rules(reports(), case_gaps=case_gaps, of_one_version=True)
    threadless = (
        (finding, index.effect(finding.effect) if finding.effect else None)
        for finding in index.findings()
        if not finding.threads
    )
    return count_rules(reports(), threadless, case_gaps=case_gaps)


class Group(NamedTuple):
    name: str
    counts: RuleCounts

    @property
    def totals(self) -> Totals:
        """The evidence and the severities are not counted."""
        counts = self.counts
        return Totals(
            threads=counts.verdicts.total(),
            checkpoints=0,
            spans=0,
            provider_records=0,
            effects=counts.effects,
            excess=counts.excess,
            verdicts={verdict: counts.verdicts[verdict] for verdict in VERDICTS},
            severities={},
            case_gaps=counts.case_gaps,
        )


def compare_rules(before: Group, after: Group) -> RuleComparison:
    rules = {rule for group in (before, after) for rule, _ in group.counts.problems}
    changes = sorted(
        (_change(rule, before, after) for rule in rules),
        key=lambda change: (not change.standing, SEVERITIES.index(change.severity), change.rule),
    )
    limits = (*_limits(before), *_limits(after))
    return RuleComparison(_headline(changes, before, after), tuple(changes), limits)


def _change(rule: str, before: Group, after: Group) -> RuleChange:
    earlier, later = (
        {topic: problem for (name, topic), problem in group.counts.problems.items() if name == rule}
        for group in (before, after)
    )
    notes = [
        note
        for topic in sorted({*earlier, *later} if RULES[rule].exercised_by else ())
        for note in _notes(rule, topic, earlier.get(topic), later.get(topic), before, after)
    ]
    notes.sort(key=lambda note: list(STANDINGS).index(note.standing))
    standing = notes[0].standing if notes else None
    return RuleChange(
        rule=rule,
        severity=SEVERITIES[min(p.severity for p in (*earlier.values(), *later.values()))],
        before=sum(problem.count for problem in earlier.values()),
        after=sum(problem.count for problem in later.values()),
        standing="remains" if standing == "new" and earlier else standing,
        notes=tuple(notes[:_MOST_NOTES]),
        notes_left_out=len(notes[_MOST_NOTES:]),
    )


def _notes(
    rule: str, topic: str, was: Problem | None, now: Problem | None, before: Group, after: Group
) -> Iterator[Note]:
    about = f" about `{topic}`" if topic else ""
    if now and was:
        told = f"{was.count:,} in {before.name}, and still {now.count:,} in {after.name}"
        yield Note("remains", f"Findings{about}: {told}.")
    elif now:
        text = f"{counted(now.count, 'finding')}{about} in {after.name}, and none in {before.name}."
        if unmet := listed(c.words() for c in _ordered(now) if not _witness(c, before.counts)):
            text += f" That may be chance: {before.name} has no thread in which {unmet}."
        yield Note("new", text)
    elif was:
        notes = (_of_absence(rule, condition, after) for condition in _ordered(was))
        yield from dict.fromkeys(notes)


def _of_absence(rule: str, condition: Condition, after: Group) -> Note:
    witness = _witness(condition, after.counts)
    if not witness:
        return Note("untested", f"There is no thread of {after.name} in which {condition.words()}.")
    threads = counted(after.counts.met[witness], "thread")
    example, told = after.counts.examples[witness], f"in {threads} of {after.name}"
    held = RULES[rule].when_fixed
    return Note("fixed", sentence(f"{told}, {condition.words()}, {held}"), example)


def _ordered(problem: Problem) -> list[Condition]:
    return sorted(problem.conditions, key=repr)


def _witness(condition: Condition, counts: RuleCounts) -> Condition | None:
    """The commonest of the ways in which it was met."""
    ways = [way for way in condition.met_by() if counts.met[way] >= way.threads]
    return max(ways, key=counts.met.__getitem__, default=None)


def _headline(changes: list[RuleChange], before: Group, after: Group) -> str:
    standings = Counter(change.standing for change in changes if change.standing)
    if not standings:
        return f"No problem was found in {before.name} or in {after.name}."
    words: dict[Standing, tuple[str, str]] = {
        "new": ("is new", "are new"),
        "remains": ("remains", "remain"),
        "untested": ("is absent but was not exercised", "are absent but were not exercised"),
        "fixed": ("is fixed, and the fix was exercised", "are fixed, and the fixes were exercised"),
    }
    parts = [(standings[each], words[each]) for each in STANDINGS if standings[each]]
    told = (
        f"{f'{count:,}' if place else counted(count, 'kind')}{' of problem' * (not place)} "
        f"{verbs[count > 1]}"
        for place, (count, verbs) in enumerate(parts)
    )
    return f"From {before.name} to {after.name}, {'; '.join(told)}."


def _limits(group: Group) -> Iterator[str]:
    counts = group.counts
    if counts.with_gaps:
        threads = counted(counts.with_gaps, "thread")
        yield f"The evidence has gaps in {threads} of {group.name}, which may hide findings."
    if counts.case_gaps:
        gaps = counted(counts.case_gaps, "gap")
        yield f"The evidence of {group.name} has {gaps} in no one thread, which may hide findings."
    if counts.mixed:
        threads = counted(counts.mixed, "thread")
        yield f"Left out: {threads} that ran under {group.name} and under another version."
