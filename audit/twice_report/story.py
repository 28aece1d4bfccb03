"""One thread, for every renderer. Its sentences hold users' text: never render them as markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from twice_audit.cases import Reviews
from twice_audit.model.phrases import BECAUSE, name_of, why_sent_again
from twice_audit.model.report import ThreadReport
from twice_audit.model.run import Execution, Run, Work
from twice_audit.model.wording import counted, duration, listed, sentence, times
from twice_report.effects import EffectView, how_often
from twice_report.findings import FindingView, finding_view
from twice_report.timeline.marks import Mark, nodes_work, timeline

_MOST_NAMED = 2
_HISTORY_ALONE = (
    "It has no spans, and checkpoints alone cannot show retries, killed processes, "
    "or a request that left nothing in the state."
)


@dataclass(frozen=True)
class ThreadView:
    report: ThreadReport
    story: str
    grounds: str
    # What is missing, and what would close it.
    gaps: list[tuple[str, str]]
    findings: list[FindingView]
    effects: list[EffectView]

    @cached_property
    def marks(self) -> list[Mark]:
        return timeline(self.report)


def thread_view(report: ThreadReport, reviews: Reviews) -> ThreadView:
    # The story of a thread with no spans has already said so.
    told = "no-spans" if is_history_alone(report.run) else None
    gaps = [("To see those too:" if g.name == told else g.what, g.fix) for g in report.run.gaps]
    findings = [finding_view(finding, reviews) for finding in report.findings]
    told_story = story(reviews.corrected_report(report))
    effects = list(map(EffectView, report.effects))
    return ThreadView(report, told_story, grounds(report), gaps, findings, effects)


def story(report: ThreadReport) -> str:
    """What matters most, what explains it, and where the thread stands."""
    run = report.run
    if is_history_alone(run):
        told = [_trouble(report) or _reruns(run), _course(run), _HISTORY_ALONE]
    else:
        leading = [*filter(None, (_trouble(report), _effects(report), _reruns(run)))]
        told = _duplicates(report) or [*leading[:2], _course(run)]
    return " ".join(filter(None, (*told, run.limit)))


def is_history_alone(run: Run) -> bool:
    recorded = (execution.recorded for work in run.works for execution in work.executions)
    return bool(run.history.checkpoints) and not run.invocations and not any(recorded)


def grounds(report: ThreadReport) -> str:
    """What the verdict rests on, and what it lacks."""
    effects, gaps = report.summary.effects, report.summary.gaps
    lacking = f", with {counted(gaps, 'gap')} in the evidence" if gaps else ""
    return f"based on {counted(effects, 'effect')}{lacking}"


def _duplicates(report: ThreadReport) -> list[str]:
    found = [finding for finding in report.findings if finding.figure == "duplicates"]
    if not found or found[0].severity != report.findings[0].severity:
        return []
    worst, *others = found
    effect = next(effect for effect in report.effects if effect.id == worst.effect)
    told = [worst.what, sentence(why_sent_again(effect))]
    if not others:
        return [*told, _course(report.run)]
    also = others[0].what.removesuffix(".")
    if len(others) > 1:
        certainties = sorted({other.certainty for other in others})
        were = " or ".join(
            "were" if each == "confirmed" else "may have been" for each in certainties
        )
        also = f"{len(others):,} more effects {were} repeated"
    unfinished = "" if report.run.state == "finished" else f"; the thread {_standing(report.run)}"
    return [*told, sentence(also + unfinished)]


def _trouble(report: ThreadReport) -> str:
    return "" if report.verdict in ("clean", "inconclusive") else report.findings[0].what


def _effects(report: ThreadReport) -> str:
    run, effects = report.run, report.effects
    if repeated := [effect for effect in effects if effect.delivered.max > 1]:
        effects = tuple(repeated)
    if not effects:
        told = "no effect, such as a payment or a mail, is on record"
    elif len(report.effects) == 1 and _trouble(report) and report.findings[0].effect:
        told = f"it {how_often(effects[0])}"
    elif len(effects) == _MOST_NAMED and len(set(map(how_often, effects))) == 1:
        told = f"{' and '.join(map(name_of, effects))} each {how_often(effects[0])}"
    elif repeated or len(effects) <= _MOST_NAMED:
        told = listed(f"{name_of(effect)} {how_often(effect)}" for effect in effects)
    else:
        told = f"none of the {len(effects):,} effects on record happened more than once"
    if run.gaps:
        told += f", but the evidence has {counted(len(run.gaps), 'gap')}, so this may not be all"
    return sentence(told)


def _reruns(run: Run) -> str:
    reran = [work for work in nodes_work(run) if len(work.executions) > 1]
    if not reran:
        return "" if run.gaps else "Nothing was re-run."
    clauses = list(dict.fromkeys(map(_rerun, reran)))
    if len(clauses) < len(reran) or len(reran) > _MOST_NAMED:
        count = sum(len(work.executions) - 1 for work in reran)
        nodes = listed(f"`{work.label}`" for work in reran)
        return sentence(f"the evidence shows {counted(count, 're-run')}, of {nodes}")
    return sentence("; ".join(clauses))


def _rerun(work: Work) -> str:
    often = _bound(work.executions) + times(len(work.executions))
    reasons = [BECAUSE[cause] for cause in set(work.causes)]
    why = f"because {reasons[0]}" if len(reasons) == 1 else f"for {len(reasons)} different reasons"
    return f"`{work.label}` ran {often} {why}"


def _bound(executions: Sequence[Execution]) -> str:
    return "" if all(execution.recorded for execution in executions) else "at least "


def _course(run: Run) -> str:
    works = nodes_work(run)
    nodes = len({work.label for work in works})
    went = f"went through {counted(nodes, 'node')}" if nodes else "has no node on record"
    if not nodes and run.history.checkpoints:
        went = f"saved {counted(len(run.history.checkpoints), 'checkpoint')}"
    if len(works) > nodes:
        executions = [execution for work in works for execution in work.executions]
        went = (
            f"made {_bound(executions)}{len(executions):,} executions of {counted(nodes, 'node')}"
        )
    if nodes and run.first is not None and run.last is not None and run.last > run.first:
        went += f" in {duration(run.last - run.first)}"
    return sentence(f"the thread {went} and {_standing(run)}")


def _standing(run: Run) -> str:
    pending = [work for work in nodes_work(run) if work.status == "pending"]
    holders = {work.within[:depth] for work in pending for depth in range(len(work.within) + 1)}
    innermost = [work for work in pending if (*work.within, work.node) not in holders]
    stopped = [work for work in innermost if work.executions[-1].outcome == run.state]
    names = listed(f"`{work.label}`" for work in stopped)
    at = f" at {names}" if names else ""
    if run.state == "interrupted" and not names:
        outermost = [found for found in run.history.checkpoints if not found.namespace]
        due = listed(f"`{node}`" for found in outermost[-1:] for node in found.due)
        return f"is stopped before {due}" if due else "is paused"
    return {
        "finished": "finished",
        "interrupted": f"is waiting for an answer{at}",
        "failed": f"failed{at}",
        "cancelled": f"was cancelled{at}",
        "closed": "was dropped by its caller before the end",
        "open": f"has no end on record{at}: it was killed, or is still at work",
    }[run.state]
