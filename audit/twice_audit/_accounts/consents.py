"""Which stop at a gate was about which call, with no policy to say where the gate is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from twice.formats.inference.names import words_of
from twice_audit._accounts.arguments import Subject, amount_in, subject_of
from twice_audit._approvals.decisions import Answer
from twice_audit._approvals.order import Order
from twice_audit._effects.kinds import kind_of
from twice_audit._history.calls import Call
from twice_audit._history.state import ThreadState
from twice_audit._settings import Policy
from twice_audit.model.payments import Consent, Written
from twice_audit.model.run import Run

_ANY_GATE = Policy(kind="any")


@dataclass(eq=False)
class Stop:
    answer: Answer
    policy: Policy
    is_waiting: bool = False
    # What the calls that it was about were for.
    used_by: Subject | None = None

    @cached_property
    def question(self) -> Any:
        """LangChain's middleware wraps a tool's name and arguments, and asks for no more."""
        saw = self.answer.saw
        requests = saw.get("action_requests") if isinstance(saw, dict) else saw
        return requests[0] if isinstance(requests, list) and len(requests) == 1 else saw

    @property
    def tool(self) -> str | None:
        asked = self.question
        is_call = isinstance(asked, dict) and isinstance(asked.get("args"), dict)
        return asked.get("name") if is_call else None

    @cached_property
    def subject(self) -> Subject:
        asked = self.question["args"] if self.tool else self.question
        found = subject_of(asked)
        if isinstance(asked, dict) and not (found.amount or found.order or found.charge):
            return subject_of(" ".join(each for each in asked.values() if isinstance(each, str)))
        return found

    @cached_property
    def consent(self) -> Consent:
        answer, shown = self.answer, self.subject.amount
        decision = answer.decision(self.policy)
        edited = next(filter(None, map(amount_in, answer.edits)), None)
        if self.policy.amount_at and decision.amount is not None:
            edited = Written(decision.amount, decision.amount, decision.currency)
        if shown and shown.major is not None and shown.major == self.policy.above:
            shown = None  # The question only quotes the limit.
        if self.is_waiting:
            decision = replace(decision, is_accepted=None)
        elif edited and decision.is_accepted is None:
            decision = replace(decision, is_accepted=True)
        is_same = shown and edited and shown.figure == edited.figure
        return Consent(decision, self.is_waiting, shown, None if is_same else edited)

    def asks_the_customer(self, tool: str) -> bool:
        """By the name of its node or tool. Nobody approves their own refund."""
        words = set(words_of(f"{self.answer.approval.node} {tool}"))
        is_to_them = "customer" in words and words & {"ask", "confirm", "confirmation", "check"}
        return bool(is_to_them) and not (self.policy.gate or kind_of(tool))

    def names(self, subject: Subject) -> bool:
        return self.answer.names(subject.order) or self.answer.names(subject.charge)

    def has_amount_of(self, subject: Subject) -> bool:
        if not (asked := subject.amount):
            return True
        own = {each.figure for each in (self.subject.amount, self.consent.edited) if each}
        figures = {asked.figure, asked.major or asked.figure, asked.figure / 100}
        return bool(own & figures) or any(map(self.answer.shows, figures))


def has_stops(run: Run) -> bool:
    for each in run.history.checkpoints:
        if each.resumed or each.source == "update":
            return True
        for task in each.tasks:
            if "interrupted" in task.stops:
                return True
    return run.state == "interrupted"


def stops_in(run: Run, states: Sequence[ThreadState], policies: Sequence[Policy]) -> list[Stop]:
    """Oldest first. If every policy names its gate, only the stops at those."""
    by_gate = {policy.gate: policy for policy in reversed(policies)} or {None: _ANY_GATE}
    order = Order(run)
    stops: dict[object, Stop] = {}
    for gate in sorted(by_gate, key=lambda gate: gate is None):
        for place, answer in enumerate(order.answers(states, gate)):
            approval = answer.approval
            name = approval.checkpoint, approval.task, answer.turn, answer.is_part and place
            stops.setdefault(name, Stop(answer, by_gate[gate]))
    waiting = (
        Stop(Answer(approval, state, approval.checkpoint, 0), _ANY_GATE, is_waiting=True)
        for state in states
        if any(
            task.stops and not task.finished for c in state.history.checkpoints for task in c.tasks
        )
        for approval in state.approvals()
        if approval.kind == "interrupt" and approval.how in ("waiting", "abandoned")
    )
    return sorted((*stops.values(), *waiting), key=lambda stop: stop.answer.approval.asked)


def tie(calls: Sequence[tuple[Call, Subject, int]], stops: Sequence[Stop]) -> dict[int, Stop]:
    """By the call's place. Each call comes with what it is for, and when its turn began."""
    tied: dict[int, Stop] = {}
    for fits in (_is_own, _is_exact, _is_earlier_tries, _is_loose):
        for place, (call, subject, began) in enumerate(calls):
            if place in tied:
                continue
            able = [
                stop
                for stop in stops
                if stop.answer.approval.asked <= call.end and stop.tool in (None, call.tool)
                if fits(stop, call, subject, began)
            ]
            if able:
                # A call's own stops come in its order. Of earlier ones, the last word stands.
                tied[place] = able[0 if fits is _is_own else -1]
                if not (tied[place].is_waiting or _is_for_several(tied[place])):
                    tied[place].used_by = subject
    return tied


def _is_for_several(stop: Stop) -> bool:
    """To go on from a breakpoint before the tools lets all of that step's calls through."""
    return stop.answer.approval.kind == "breakpoint" and stop.consent.shown is None


def _is_own(stop: Stop, call: Call, subject: Subject, began: int) -> bool:
    """It came between the model's asking and the result."""
    approval = stop.answer.approval
    if stop.used_by or approval.asked < call.asked:
        return False
    if approval.kind == "breakpoint" or stop.is_waiting:
        return approval.checkpoint == call.at.id and (
            not (approval.task and call.task) or approval.task == call.task.id
        )
    if _is_another(stop, subject):
        return False
    if call.task and call.task.id == approval.task and call.task.kind == "send":
        return True
    return stop.subject.amount is None or stop.has_amount_of(subject)


def _is_exact(stop: Stop, call: Call, subject: Subject, began: int) -> bool:
    is_free = not (stop.used_by or stop.is_waiting)
    return is_free and stop.names(subject) and stop.has_amount_of(subject)


def _is_earlier_tries(stop: Stop, call: Call, subject: Subject, began: int) -> bool:
    """An answer holds for another try at the same payment."""
    used = stop.used_by
    return bool(used and not stop.tool and (used[:2], used.amount) == (subject[:2], subject.amount))


def _is_loose(stop: Stop, call: Call, subject: Subject, began: int) -> bool:
    """It names the order at another amount, or names nothing and is from this turn."""
    consent = stop.consent
    if stop.used_by or stop.is_waiting or stop.tool or _is_another(stop, subject):
        return False
    if consent.decision.is_accepted is None or not _may_be_about_money(stop, subject):
        return False
    if consent.shown and not stop.has_amount_of(subject):
        # A no to one amount says nothing of another.
        return consent.decision.is_accepted
    return stop.answer.approval.asked >= began


def _may_be_about_money(stop: Stop, subject: Subject) -> bool:
    is_bare = not re.search(r"\b(e-?mail|address|ship|cancel)", str(stop.question), re.IGNORECASE)
    return is_bare or stop.consent.shown is not None


def _is_another(stop: Stop, subject: Subject) -> bool:
    theirs = stop.subject
    differs = (theirs.order and subject.order) or (theirs.charge and subject.charge)
    return bool(differs) and not stop.names(subject)
