"""The post-incident draft. It says only what the evidence shows, and leaves the rest to people."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import BinaryIO

from msgspec.structs import replace

from twice_audit.model.base import Money
from twice_audit.model.bridges import Claim
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import BECAUSE, why_sent_again
from twice_audit.model.reviews import Standing
from twice_audit.model.wording import sentence
from twice_report.bridge import claim_totals
from twice_report.documents.contents import Contents
from twice_report.documents.templating import render
from twice_report.findings import FindingView
from twice_report.timeline.facts import Moments

_MOST_EXAMPLES = 10
_MOST_MOMENTS = 80
_RECOVER = re.compile(r"Recover [^.]*\.")


@dataclass
class Problem:
    """The findings of one group."""

    count: int = 0
    examples: list[FindingView] = field(default_factory=list)

    @property
    def first(self) -> Finding:
        return self.examples[0].finding

    def add(self, view: FindingView) -> None:
        self.count += 1
        self.examples += [view] * (self.count <= _MOST_EXAMPLES)


def write(contents: Contents, out: BinaryIO) -> None:
    index = contents.scope.index
    parts: dict[str, dict[str, Problem]] = {"harm": {}, "weakness": {}, "near miss": {}, "": {}}
    harmed: set[str] = set()
    causes: Counter[str] = Counter()
    # Worst first, so a harm is met before the weaknesses of its effect.
    for view in contents.findings():
        finding, part = view.finding, _part(*view, harmed)
        parts[part].setdefault(finding.group, Problem()).add(view)
        if part == "harm":
            harmed.update(filter(None, [finding.effect]))
            causes.update(finding.causes)

    def trigger(finding: Finding) -> str:
        is_repeat = finding.effect and finding.figure == "duplicates"
        effect = index.effect(finding.effect or "") if is_repeat else None
        cause = sentence(why_sent_again(effect)) if effect else finding.why
        return f"{finding.what} {cause}".strip()

    harms, weaknesses, near_misses = (list(parts[part].values()) for part in parts if part)
    worst = (_lasting(problem.first) for problem in (*harms, *weaknesses, *near_misses))
    actions = {(f.rule, f.node): f for f in reversed(list(worst)) if f.fix and f.severity != "info"}
    render(
        "incident.md",
        out,
        contents=contents,
        harms=harms,
        weaknesses=weaknesses,
        near_misses=near_misses,
        actions=list(actions.values())[::-1],
        gaps=_gathered(contents.gaps()),
        causes=[(cause, BECAUSE[cause], causes[cause]) for cause in BECAUSE if causes[cause]],
        trigger=trigger,
        owed=_outstanding(contents.reckoning.overpaid),
        debts=_outstanding(contents.reckoning.owed),
        moments=Moments(index).of_findings([problem.first for problem in harms]),
        most_moments=_MOST_MOMENTS,
    )


def _part(finding: Finding, standing: Standing | None, harmed: set[str]) -> str:
    """Where the draft tells of it. Empty for nowhere."""
    if standing and standing.is_excused:
        return ""
    if finding.severity == "info":
        return "near miss" if finding.nature == "guard-held" else ""
    if finding.severity == "critical" or finding.nature == "harm":
        return "harm"
    return "weakness" if finding.effect in harmed else "near miss"


def _outstanding(claims: Iterable[Claim]) -> list[Money]:
    return [each for each in claim_totals(claims, "outstanding") if each.amount]


def _lasting(finding: Finding) -> Finding:
    """Without its call to settle the money. The draft asks for that once, and for what is left."""
    return replace(finding, fix="" if finding.is_debt else _RECOVER.sub("", finding.fix).strip())


def _gathered(findings: Iterable[FindingView]) -> Problem:
    problem = Problem()
    for finding in findings:
        problem.add(finding)
    return problem
