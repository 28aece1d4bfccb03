"""Two sets of threads by rule: what is new, what remains, and what is shown to be fixed."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from twice_audit._compare.rule_counts import Problem, RuleCounts
from twice_audit._rules import RULES
from twice_audit._rules.conditions import Condition
from twice_audit.model.findings import SEVERITIES, Severity
from twice_audit.model.wording import counted, listed, sentence

Standing = Literal["new", "remains", "untested", "gone", "fixed"]
# Worst first, each with its label.
STANDINGS: dict[Standing, str] = {
    "new": "New",
    "remains": "Remains",
    "untested": "Not exercised",
    "gone": "No longer found",
    "fixed": "Fixed",
}
_MOST_NOTES = 6


class Group(NamedTuple):
    name: str
    census: RuleCounts


class Note(Struct, frozen=True):
    standing: Standing
    # Holds users' text.
    text: str
    # A thread of the later group that shows it.
    example: str | None = None


class RuleChange(Struct, frozen=True, kw_only=True):
    rule: str
    severity: Severity
    before: int
    after: int
    # None for a rule that finds no problems.
    standing: Standing | None
    # Worst first.
    notes: tuple[Note, ...]
    notes_left_out: int


class RuleComparison(Struct, frozen=True):
    headline: str
    changes: tuple[RuleChange, ...]
    limits: tuple[str, ...]


def compare_rules(before: Group, after: Group) -> RuleComparison:
    rules = {rule for group in (before, after) for rule, _ in group.census.problems}
    changes = sorted(
        (_change(rule, before, after) for rule in rules),
        key=lambda change: (not change.standing, SEVERITIES.index(change.severity), change.rule),
    )
    limits = (*_limits(before), *_limits(after))
    return RuleComparison(_headline(changes, before, after), tuple(changes), limits)


def _change(rule: str, before: Group, after: Group) -> RuleChange:
    earlier, later = (
        {topic: problem for (name, topic), problem in group.census.problems.items() if name == rule}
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
        counts = f"{was.count:,} in {before.name}, and still {now.count:,} in {after.name}"
        yield Note("remains", f"Findings{about}: {counts}.")
    elif now:
        text = f"{counted(now.count, 'finding')}{about} in {after.name}, and none in {before.name}."
        if unmet := listed(c.words() for c in _ordered(now) if not _witness(c, before.census)):
            text += f" That may be chance: {before.name} has no thread in which {unmet}."
        yield Note("new", text)
    elif was:
        notes = (_of_absence(rule, condition, after) for condition in _ordered(was))
        yield from dict.fromkeys(notes)


def _of_absence(rule: str, condition: Condition, after: Group) -> Note:
    witness = _witness(condition, after.census)
    if not witness:
        return Note("untested", f"There is no thread of {after.name} in which {condition.words()}.")
    threads = counted(after.census.met[witness], "thread")
    example, told = after.census.examples[witness], f"in {threads} of {after.name}"
    held = RULES[rule].when_fixed
    if not held or condition.event == "logged":
        unknown = "Twice cannot tell whether its cause came up again."
        return Note("gone", f"{sentence(f'{told}, {condition.words()}')} {unknown}", example)
    return Note("fixed", sentence(f"{told}, {condition.words()}, {held}"), example)


def _ordered(problem: Problem) -> list[Condition]:
    return sorted(problem.conditions, key=repr)


def _witness(condition: Condition, census: RuleCounts) -> Condition | None:
    """The commonest of the ways in which it was met."""
    ways = [way for way in condition.met_by() if way in census.met]
    return max(ways, key=census.met.__getitem__, default=None)


def _headline(changes: list[RuleChange], before: Group, after: Group) -> str:
    standings = Counter(change.standing for change in changes if change.standing)
    if not standings:
        return f"No problem was found in {before.name} or in {after.name}."
    words: dict[Standing, tuple[str, str]] = {
        "new": ("is new", "are new"),
        "remains": ("remains", "remain"),
        "untested": ("is absent but was not exercised", "are absent but were not exercised"),
        "gone": ("is no longer found", "are no longer found"),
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
    census = group.census
    if census.with_gaps:
        threads = counted(census.with_gaps, "thread")
        yield f"The evidence has gaps in {threads} of {group.name}, which may hide findings."
    if census.case_gaps:
        gaps = counted(census.case_gaps, "gap")
        yield f"The evidence of {group.name} has {gaps} in no one thread, which may hide findings."
    if census.mixed:
        threads = counted(census.mixed, "thread")
        yield f"Left out: {threads} that ran under {group.name} and under another version."
