"""From each trial's counts to the drill's table, failures and doubts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from twice_audit._drill.counting import Tries, assign, delivered, tries_in
from twice_audit._drill.plan import Ended, Gate, Plan, Resolved, Struck, Trial, noted
from twice_audit._drill.processes import OUTPUT
from twice_audit.model.drill import FAULTS, Drill, DrilledEffect, Failure, Fault, TrialSummary
from twice_audit.model.effects import Delivered, Effect
from twice_audit.model.findings import Finding
from twice_audit.model.phrases import key_advice, name_of, sender, settle_advice, why_sent_again
from twice_audit.model.wording import listed, sentence, times

_WHEN: dict[Fault, str] = {
    "none": "with no fault at all",
    "refused": "when a connection is refused",
    "503": "after a 503",
    "response-lost": "when a response is lost",
    "killed": "when the process is killed",
    "resumed-twice": "when a gate is resumed twice at once",
}


@dataclass(frozen=True)
class Result:
    """A trial that has run, and what the audit makes of its case."""

    trial: Trial
    ended: Ended
    effects: tuple[Effect, ...]
    findings: tuple[Finding, ...]

    @property
    def was_struck(self) -> bool:
        doubled = any(gate.twice for gate in noted(self.trial, Gate))
        return self.trial.fault == "none" or doubled or bool(noted(self.trial, Struck))

    @property
    def ran_its_course(self) -> bool:
        endings = ("finished",) if self.trial.fault == "none" else ("finished", "failed")
        return self.ended.how in endings and self.was_struck


@dataclass(frozen=True)
class _Count:
    result: Result
    tries: list[Tries]
    times: Delivered


def judge(plan: Plan, results: list[Result]) -> Drill:
    """The first two results have no fault: the second shows what one trial does to the next."""
    counts = _count(results) if results[0].ran_its_course else {}
    rows = [_Row(change, counted, results) for change, counted in counts.items()]
    failures = tuple(failure for row in rows for failure in row.failures())
    doubts = [doubt for row in rows for doubt in row.doubts()]
    # Such a doubt says why trials missed their faults, which needs no line for each.
    missed = [r for r in results if not (doubts and r.ended.how == "finished")]
    doubts += (doubt for result in missed if (doubt := _cut_short(result, plan)))
    if results[0].ran_its_course:
        doubts += (f.message for f in results[0].findings if f.nature == "gap")
        if not rows:
            doubts.append(
                "No effect was found, so nothing was drilled. Give an input that reaches one, or "
                "wrap what the graph changes in `twice.effect(...)`."
            )
    return Drill(
        effects=tuple(row.summary() for row in rows),
        failures=failures,
        doubts=tuple(dict.fromkeys(doubts)),
        trials=tuple(map(_summary, results)),
        folder=str(plan.folder),
    )


def _count(results: list[Result]) -> dict[Tries, list[_Count]]:
    counts: dict[Tries, list[_Count]] = {}
    for result in results:
        for change, found in assign(tries_in(result.trial, result.effects), [*counts]).items():
            counts.setdefault(change, []).append(_Count(result, found, delivered(found)))
    return counts


class _Row:
    """One effect, through all the trials."""

    def __init__(self, change: Tries, counts: list[_Count], results: list[Result]) -> None:
        self._effect = change.effect
        self._first = change.requests[0]
        self._counts = counts
        self._baseline = results[0]
        self._usual = [count for count in counts if count.result.trial.fault == "none"]
        # If the graph makes it every time, a fault is to blame when it does not.
        self._steady = len(self._usual) == 2 and all(count.times.max for count in self._usual)
        self._collides = bool(change.effect.earlier_key_users) or self._first.swallowed
        self._duplicates = [count for count in counts if count.times.max > 1]
        self._losses = [
            count
            for count in counts
            if count.times.max == 0 and count.result.ran_its_course
            if self._steady or (self._collides and count.tries)
        ]

    def summary(self) -> DrilledEffect:
        reached: dict[Fault, int] = {}
        once = [c for c in self._counts if c.times.max == 1 and c.result.ran_its_course]
        # Later ones overwrite earlier ones, so the worst stays.
        for count in (*once, *self._losses, *sorted(self._duplicates, key=lambda c: c.times.max)):
            reached[count.result.trial.fault] = count.times.max
        return DrilledEffect(
            kind=self._effect.kind,
            subject=self._effect.subject,
            node=self._first.node,
            code=self._first.code,
            reached={fault: reached[fault] for fault in FAULTS if fault in reached},
        )

    def failures(self) -> Iterator[Failure]:
        if self._duplicates:
            first = self._duplicates[0]
            verb = "would" if first.times.min > 1 else "could"
            happens = f"{verb} happen {times(first.times.max)}"
            yield self._failure("duplicate", self._duplicates, happens, *_repeated(first))
        if self._losses:
            explained = self._lost(self._losses[0])
            yield self._failure("lost", self._losses, "would never happen", *explained)

    def doubts(self) -> Iterator[str]:
        name = f"{name_of(self._effect)} from {sender(self._first)}"
        if self._duplicates or self._losses:
            return
        if self._usual and not any(count.times.max for count in self._usual):
            yield sentence(f"{name} is refused even with no fault, so it could not be drilled")
        elif self._usual and not self._steady:
            yield (
                f"{sentence(f'{name} happened in only one of two runs with no fault')} The app or "
                "its provider remembers earlier trials, or the graph varies from run to run."
            )
        for count in self._counts:
            # A person would look up an open claim. The drill knows only of the request it struck.
            unsure = count.times.min < count.times.max and self._first.guard != "ledger"
            if unsure and count.result.ran_its_course:
                yield sentence(f"{name} got no answer, in a trial that did not withhold one")
        if finding := _duplicate_finding(self._baseline, self._effect):
            yield f"{finding.what} {finding.why} Declare each with `twice.effect` to settle it."

    def _lost(self, count: _Count) -> tuple[str, str]:
        if self._collides:
            return "Another effect had used its key.", "Give each effect a key of its own."
        if count.result.ended.how == "failed":
            why = f"Each new invocation fails with {count.result.ended.detail}."
            return why, "Make the failed node safe to run again from its first line."
        claims = noted(count.result.trial, Resolved)
        settled = {count.result.trial.as_in_baseline(c.key) for c in claims if c.how == "settled"}
        if self._first.ledger_key in settled:
            why = "Its ledger key also covers an earlier effect, so the claim was settled."
            return why, "Give each effect a call of `once` and a key of its own."
        return (
            "The thread ran to its end without it.",
            "Check each response and let a failure raise, so that a RetryPolicy or the next "
            "invocation sends it. Mark it as done only once it is.",
        )

    def _failure(
        self,
        problem: Literal["duplicate", "lost"],
        counts: list[_Count],
        happens: str,
        why: str,
        fix: str,
    ) -> Failure:
        seen = {count.result.trial.fault for count in counts}
        faults = tuple(fault for fault in FAULTS if fault in seen)
        when = _WHEN["none"] if "none" in seen else listed(_WHEN[fault] for fault in faults)
        return Failure(
            problem=problem,
            kind=self._effect.kind,
            subject=self._effect.subject,
            node=self._first.node,
            code=self._first.code,
            faults=faults,
            what=sentence(f"{name_of(self._effect)} {happens} {when}"),
            why=why,
            fix=fix,
            case=str(counts[0].result.trial.folder),
        )


def _repeated(count: _Count) -> tuple[str, str]:
    effect = count.tries[0].effect
    if any(tries.effect is not effect for tries in count.tries):
        return (
            "It was sent again with another subject or other content.",
            "Build its subject and its key from the business id alone, so that both stay the same.",
        )
    finding = _duplicate_finding(count.result, effect)
    fix = finding.fix if finding else key_advice(effect) + settle_advice(effect)
    return sentence(why_sent_again(effect)), fix


def _duplicate_finding(result: Result, effect: Effect) -> Finding | None:
    found = (f for f in result.findings if (f.figure, f.effect) == ("duplicates", effect.id))
    return next(found, None)


def _cut_short(result: Result, plan: Plan) -> str | None:
    if result.ran_its_course:
        return None
    trial, detail = result.trial, result.ended.detail
    if trial.fault != "none":
        subject = f"Trial {trial.folder.name}"
    else:
        subject = "Run a second time with no fault, the graph" if trial.baseline else "The graph"
    unreached = "never came to its fault: the graph took another way than it did at first"
    return (
        f"{subject} "
        + {
            "finished": f"{unreached}.",
            "failed": f"fails with no fault injected: {detail}. See {trial.folder / OUTPUT}.",
            "unanswered": f"waits at `{detail}` with no answer left. Give another with --resume.",
            "timed-out": f"did not end within {plan.seconds:g} s. Allow more with --timeout.",
            "died": f"ended its process, with status {detail}. See {trial.folder / OUTPUT}.",
        }[result.ended.how]
    )


def _summary(result: Result) -> TrialSummary:
    trial = result.trial
    return TrialSummary(
        case=str(trial.folder),
        thread=trial.thread,
        fault=trial.fault,
        ended=result.ended.how,
        resolved=tuple(claim.key for claim in noted(trial, Resolved)),
    )
