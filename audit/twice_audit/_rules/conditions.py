"""What has to happen for a problem to show itself, and what happened in a thread.

A problem that is no longer found is fixed only if the same thing has happened again. A retry after
an HTTP 503, say, proves nothing about a retry after a lost answer.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from twice_audit._effects.kinds import kind_of
from twice_audit.model.effects import Effect, Request
from twice_audit.model.findings import Finding
from twice_audit.model.report import ThreadReport
from twice_audit.model.run import Work

# How the earlier request ended. To withstand a lost answer is to withstand the others.
_OUTCOMES = {"applied": "went through", "error": "got an error", "lost": "lost its answer"}
_THEN = {
    "retry": "a RetryPolicy ran the step again",
    "interrupt-resume": "the thread was resumed after a pause",
    "crash-resume": "the thread was invoked again after a failure",
    "kill-resume": "the thread was resumed after its process died",
    "replay": "the thread was replayed from an older checkpoint",
    "concurrent": "a second worker ran the same step",
    "restart": "the same input was sent again",
    "double-trigger": "a second path reached the step",
    "redelivered": "the same input arrived again",
    "model-repeat": "the model asked for it again",
    "unknown": "the step ran again for an unknown cause",
    "resend": "it was sent again within the same run of the step",
    "other-thread": "another thread asked for it too",
    "other-work": "another step asked for it too",
    "parked": "the thread stopped with the step unfinished",
}
_PLAIN = {
    "sent": "the {} was sent",
    "unsettled": "a request for the {} had no clear answer",
    "logged": "a provider's log covered the {}",
}


@dataclass(frozen=True)
class Occasion:
    """What brings on the findings of one rule. It is that rule's `exercised_by`."""

    # Completes "There is no thread in which ...". `{}` is the finding's kind of effect, or node.
    words: str
    # The kinds or nodes for which it happened in a thread; "" for a finding that has neither.
    topics: Callable[[ThreadReport], Iterable[str]] = field(repr=False)
    # In how many threads it must happen.
    threads: int = 1

    def __call__(self, finding: Finding, effect: Effect | None) -> set["Condition"]:
        return {Condition(self, topic_of(finding))}

    def __post_init__(self) -> None:
        _OCCASIONS.append(self)


_OCCASIONS: list[Occasion] = []


class Condition(NamedTuple):
    # A key of _THEN, with `after`; or of _PLAIN; or a rule's own.
    event: str | Occasion
    # An effect's kind, or a node.
    topic: str
    after: str = ""
    # Where it happened, if that is needed to recognise it once the effect has moved elsewhere.
    node: str | None = None

    def words(self) -> str:
        if isinstance(self.event, Occasion):
            return (self.event.words.format(self.topic)).replace("``", "an input or an edit")
        if not self.after:
            return _PLAIN[self.event].format(self.topic or "graph")
        return f"the {self.topic} {_OUTCOMES[self.after]}, then {_THEN[self.event]}"

    @property
    def threads(self) -> int:
        return self.event.threads if isinstance(self.event, Occasion) else 1

    def met_by(self) -> list["Condition"]:
        if not self.after:
            return [self]
        in_place = [Condition(self.event, self.topic, after) for after in (self.after, "lost")]
        # Moving an effect to a node of its own is no cure for losing its answer.
        return in_place + [self] * (self.after == "applied")


def topic_of(finding: Finding) -> str:
    return finding.kind or finding.node or ""


# From a finding and its effect, to all that has to happen again before its absence means anything.
Exercise = Callable[[Finding, Effect | None], set[Condition]]


def when(event: str) -> Exercise:
    """One of _PLAIN, for the same kind of effect or the same node."""
    return lambda finding, effect: {Condition(event, topic_of(finding))}


def sent_then(event: str) -> Exercise:
    """The effect was sent, and one of _THEN followed."""

    def conditions(finding: Finding, effect: Effect | None) -> set[Condition]:
        is_unsure = effect is not None and effect.requests[-1].outcome == "unknown"
        after = "error" if is_unsure else "applied"
        return {Condition(event, topic_of(finding), after, finding.node)}

    return conditions


def same_repeats(finding: Finding, effect: Effect | None) -> set[Condition]:
    """Each try ended as it did, and was followed by another for the same cause."""
    topic = topic_of(finding)
    tries = [r for r in effect.requests if r.outcome != "refused"] if effect else []
    all_landed = effect is not None and effect.delivered.min >= len(tries)
    needed = {
        Condition(_link(a, b), topic, _outcome(a, all_landed), b.node) for a, b in pairwise(tries)
    }
    # Only its own log shows what a provider did unasked, or in spite of a key.
    if not needed or any(a.own_key and a.own_key == b.own_key for a, b in pairwise(tries)):
        needed.add(Condition("logged", topic))
    return needed


def _met_a_trail(report: ThreadReport) -> Iterator[str]:
    """Nothing can repeat or lose the entries of a trail that has none yet."""
    history = report.run.history
    began = min((entry.time for entry in history.trail), default=None)
    for checkpoint in history.checkpoints:
        if began is not None and checkpoint.time >= began:
            yield from (task.node for task in checkpoint.tasks if task.finished)
            if checkpoint.source != "loop" and not checkpoint.namespace:
                yield ""


ON_A_TRAIL = Occasion("`{}` met a trail that had entries", _met_a_trail)


def met_in(report: ThreadReport) -> set[Condition]:
    run = report.run
    met = {Condition(each, topic) for each in _OCCASIONS for topic in each.topics(report)}
    met.update(Condition("logged", e.kind) for e in report.effects if e.matches or e.covered)
    # A run with no span may have sent anything.
    if all(execution.recorded for work in run.works for execution in work.executions):
        met.update(_met_by_requests(report))
    # The tests of payments call an undeclared "POST /refunds" a refund.
    routes = {effect.kind: kind_of(effect.kind) for effect in report.effects if effect.money}
    return met | {each._replace(topic=kind) for each in met if (kind := routes.get(each.topic))}


def _met_by_requests(report: ThreadReport) -> Iterator[Condition]:
    sequels = {work.id: list(_sequels(work)) for work in report.run.works}
    first_sent: dict[tuple[str, str | None], int] = {}
    for effect in report.effects:
        kind = effect.kind
        seen = [r for r in effect.requests if not r.key_unseen]
        tries = [r for r in seen if r.outcome != "refused"]
        # A repeat that the guard held was provoked as much as one that left.
        held = [(a, b) for a, b in pairwise(seen) if b.guarded == "held" and a.outcome != "refused"]
        for a, b in (*pairwise(tries), *held):
            if b.thread == report.run.thread:
                yield Condition(_link(a, b), kind, _outcome(a, landed=b.outcome == "replayed"))
        for request in (r for r in tries if r.thread == report.run.thread):
            yield Condition("sent", kind)
            if request.outcome == "unknown":
                yield Condition("unsettled", kind)
            if request.outcome != "unknown":
                first_sent.setdefault((kind, request.node), request.start)
            # A guard of the app's own sends nothing the second time.
            for event, time in sequels.get(request.work or "", ()):
                if request is tries[-1] and (time > request.start or event == "parked"):
                    yield Condition(event, kind, _outcome(request, landed=False))
    for work in report.run.works:
        for event, time in sequels[work.id]:
            for (kind, _), sent in first_sent.items():
                if sent < time and (kind, work.node) not in first_sent:
                    yield Condition(event, kind, "applied", work.node)


def _sequels(work: Work) -> Iterator[tuple[str, int]]:
    """The re-runs that got far enough to have sent it again, and a stop that awaits one."""
    for execution in work.executions:
        if execution.cause and execution.outcome in ("finished", "interrupted"):
            yield execution.cause, execution.start
    if work.status == "pending":
        yield "parked", work.executions[-1].start


def _link(before: Request, request: Request) -> str:
    if request.cause in ("redelivered", "model-repeat"):
        return request.cause
    if request.thread != before.thread:
        return "other-thread"
    if request.execution == before.execution:
        return "resend"
    return request.cause if request.cause and request.work == before.work else "other-work"


def _outcome(request: Request, landed: bool) -> str:
    """An error after which the provider is known to have acted is as bad as no answer."""
    if request.outcome != "unknown":
        return "applied"
    return "error" if request.answer and not landed else "lost"
