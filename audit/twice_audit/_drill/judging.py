"""From each trial's counts to the drill's table, failures and doubts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from twice_audit._drill.counting import Tries, assign, delivered, span_of, tries_in
from twice_audit._drill.plan import (
    Ended,
    Gate,
    Plan,
    Reached,
    Redelivered,
    Repeated,
    Resolved,
    Struck,
    Trial,
    Unread,
    noted,
)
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
    "landed-late": "when a request times out and lands after its retry",
    "resumed-twice": "when a gate is resumed twice at once",
    "redelivered": "when the input is delivered again",
    "model-repeat": "when the model repeats a call",
}
# These add to a run that went well, and so lose nothing.
_EXTRAS = ("redelivered", "model-repeat")
_BY_BUSINESS_ID = "Build its key from the business id alone: not a thread's, a task's or a call's."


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
        struck = any(noted(self.trial, kind) for kind in (Struck, Redelivered, Repeated))
        return self.trial.fault == "none" or doubled or struck

    @cached_property
    def sent(self) -> frozenset[str]:
        """The spans of its effects' requests."""
        return frozenset(span_of(r) for effect in self.effects for r in effect.requests)

    @cached_property
    def places(self) -> frozenset[str | None]:
        return frozenset(tries.place for tries in tries_in(self.trial, self.effects))

    @property
    def ran_its_course(self) -> bool:
        endings = ("finished",) if self.trial.fault == "none" else ("finished", "failed")
        return self.ended.how in endings and self.was_struck


@dataclass(frozen=True)
class _Count:
    result: Result
    tries: list[Tries]
    times: Delivered


def unsteady(pair: list[Result]) -> float:
    """How many effects did not happen in both of two trials with no fault."""
    if len(pair) < 2 or not pair[1].ran_its_course:
        return math.inf
    return sum(not _is_steady(counts) for counts in _count(pair).values())


def judge(plan: Plan, results: list[Result], copied: tuple[str, ...]) -> Drill:
    """The first two results have no fault: the second shows what one trial does to the next."""
    counts = _count(results) if results[0].ran_its_course else {}
    rows = [_Row(change, counted, results, plan) for change, counted in counts.items()]
    failures = tuple(failure for row in rows for failure in row.failures())
    doubts = [doubt for row in rows for doubt in row.doubts()]
    # Such a doubt says why trials missed their faults, which needs no line for each.
    missed = [r for r in results if not (doubts and r.ended.how == "finished")]
    doubts += (doubt for result in missed if (doubt := _cut_short(result, plan)))
    if results[0].ran_its_course:
        doubts += (f.message for f in results[0].findings if f.nature == "gap")
        doubts += _unread(results)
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
        durability=results[0].ended.durability or plan.durability,
        guard=plan.guard,
        skipped=tuple(fault for fault in FAULTS if fault in plan.skip),
        fresh_ids=bool(results[0].trial.mark),
        copied=copied,
    )


def _unread(results: list[Result]) -> Iterator[str]:
    for work in (work for result in results for work in noted(result.trial, Unread)):
        yield (
            f"`{work.node}` does what Twice cannot read ({work.what}), and a fault just after that "
            "would do it again. Wrap what it changes in `twice.effect(...)`."
        )


def _is_steady(counts: list[_Count]) -> bool:
    usual = [count for count in counts if count.result.trial.fault == "none"]
    return len(usual) == 2 and all(count.times.max for count in usual)


def _count(results: list[Result]) -> dict[Tries, list[_Count]]:
    counts: dict[Tries, list[_Count]] = {}
    for result in results:
        for change, found in assign(tries_in(result.trial, result.effects), [*counts]).items():
            counts.setdefault(change, []).append(_Count(result, found, delivered(found)))
    return counts


class _Row:
    """One effect, through all the trials."""

    def __init__(
        self, change: Tries, counts: list[_Count], results: list[Result], plan: Plan
    ) -> None:
        self._effect = change.effect
        self._first = change.requests[0]
        self._counts = counts
        self._baseline = results[0]
        points = noted(self._baseline.trial, Reached)
        self._point = next((p for p in points if p.span == span_of(self._first)), None)
        self._faults = self._point.faults if self._point else ()
        # Whatever can lose its answer on the way back can be held up on the way there.
        can_be_late = "response-lost" in self._faults and "landed-late" not in plan.skip
        self._is_untried = can_be_late and "landed-late" not in self._faults
        self._usual = [count for count in counts if count.result.trial.fault == "none"]
        # If the graph makes it every time, a fault is to blame when it does not.
        self._steady = _is_steady(counts)
        self._collides = bool(change.effect.earlier_key_users) or self._first.swallowed
        self._duplicates = [count for count in counts if count.times.max > 1]
        self._losses = [
            count
            for count in counts
            if count.times.max == 0 and count.result.ran_its_course
            if count.result.trial.fault not in _EXTRAS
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
            subject=self._as_given(self._effect.subject) or None,
            node=self._first.node,
            code=self._first.code,
            reached={fault: reached[fault] for fault in FAULTS if fault in reached},
            untried=("landed-late",) if self._is_untried else (),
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
        name = self._as_given(f"{name_of(self._effect)} from {sender(self._first)}")
        if self._duplicates or self._losses:
            return
        if self._usual and not any(count.times.max for count in self._usual):
            yield sentence(f"{name} is refused even with no fault, so it could not be drilled")
        elif self._usual and not self._steady:
            yield (
                f"{sentence(f'{name} happened in only one of two runs with no fault')} The app or "
                "its provider remembers earlier trials, or the graph varies from run to run. "
                "Name a function that clears their data with --reset."
            )
        if self._steady and not self._faults and not self._first.ledger_key:
            yield sentence(f"{name} is sent where no fault can strike it, so it was not drilled")
        if self._is_untried and self._point and self._point.on_wire:
            yield (
                f"{sentence(f'{name} could time out and land after its retry')} The drill cannot "
                "act that out there. To drill the rest, pass --skip landed-late."
            )
        for count in self._counts:
            # A person would look up an open claim. The drill knows only of the request it struck.
            unsure = count.times.min < count.times.max and self._first.guard != "ledger"
            if unsure and count.result.ran_its_course:
                yield sentence(f"{name} got no answer, in a trial that did not withhold one")
        if finding := _duplicate_finding(self._baseline, self._effect):
            yield f"{finding.what} {finding.why} Declare each with `twice.effect` to settle it."

    def _as_given(self, text: str | None) -> str:
        """With the input's own ids in place of fresh ones."""
        for count in self._counts:
            text = (text or "").replace(count.result.trial.mark, "")
        return text or ""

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
            subject=self._as_given(self._effect.subject) or None,
            node=self._first.node,
            code=self._first.code,
            faults=faults,
            what=self._as_given(sentence(f"{name_of(self._effect)} {happens} {when}")),
            why=self._as_given(why),
            fix=self._as_given(fix),
            case=str(counts[0].result.trial.folder),
        )


def _repeated(count: _Count) -> tuple[str, str]:
    effect, fault = count.tries[0].effect, count.result.trial.fault
    first = count.tries[0].requests[0]
    advice = _BY_BUSINESS_ID if first.own_key or first.ledger_key else key_advice(effect)
    if fault == "redelivered":
        return (
            "Nothing tells the second delivery from a new piece of work.",
            f"{advice} If the app turns repeats away before the graph, pass --skip redelivered.",
        )
    if fault == "model-repeat":
        return "Nothing tells the repeated call from a new one.", advice
    if fault == "landed-late":
        return "A request that is still on its way is not there to be looked up.", advice
    keys = {request.own_key for tries in count.tries for request in tries.requests}
    if fault == "killed" and count.result.ended.durability != "sync" and len(keys) > 1:
        return (
            f'Under durability="{count.result.ended.durability}" a kill can lose the steps before '
            "it, and they then make another key.",
            f'{_BY_BUSINESS_ID} If the app runs with durability="sync", pass --durability sync.',
        )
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
