"""One trial's own process: taking the thread to its end, as the app's operator would."""

import asyncio
import traceback
from collections.abc import Iterator

from langgraph.types import Command, Interrupt

import twice
from twice import hooks
from twice.formats.claim_tables import Claims
from twice.formats.claims import Claim
from twice_audit._drill import threads
from twice_audit._drill.app import App, described
from twice_audit._drill.injector import Injector, ledger_file
from twice_audit._drill.isolation import with_fresh_ids
from twice_audit._drill.model_repeats import ModelRepeats
from twice_audit._drill.plan import (
    Build,
    Ended,
    Ending,
    Gate,
    Plan,
    Reached,
    Redelivered,
    Refusal,
    Resolved,
    Struck,
    Trial,
    note,
    noted,
)
from twice_audit._drill.saver import DrillSaver
from twice_audit.model.errors import AuditError

# How many failed invocations an operator puts up with after a fault.
_PATIENCE = 3


def operate(plan: Plan, build: Build, trial: Trial, workers: list[threads.Worker]) -> None:
    """After a kill, and for a second delivery, it runs again in another process."""
    injector = Injector(trial, plan.allowed_hosts)
    hooks.inject(injector)
    threads.restart(workers)
    saver = DrillSaver(trial.folder / "checkpoints.sqlite", injector.overlap)
    thread = next((again.thread for again in noted(trial, Redelivered)), trial.thread)
    # It is never closed: a session that BUILD left open could hold that up for ever.
    loop = asyncio.Runner()
    try:
        app = App(build, saver, thread, loop, plan.durability)
    except AuditError as error:
        note(trial, Refusal(str(error)))
        return
    # Under "async", a kill loses whatever a slow database had yet to save.
    saver.lags = trial.fault == "killed" and app.durability == "async"
    if trial.fault == "model-repeat" or not trial.baseline:
        ModelRepeats(trial).watch(app.parts())
    # One name in every trial, for which the injector gives each a file of its own.
    ledger = plan.folder / "guard.sqlite" if plan.guard or hooks.is_guarding() else None
    # Only now: what BUILD sends is not the graph's, and it may call `instrument` itself.
    twice.instrument(trial.folder / "journal", guard=bool(ledger), ledger=ledger)
    injector.arm()
    ended = _Operator(plan, trial, app, injector).run()
    threads.wait_for_threads()
    injector.land(loop)
    twice.uninstrument()
    saver.conn.close()
    note(trial, ended)


class _Operator:
    def __init__(self, plan: Plan, trial: Trial, app: App, injector: Injector) -> None:
        self._plan = plan
        self._trial = trial
        self._app = app
        self._injector = injector
        # A second delivery finds the checkpoint at which the first one ended.
        self._left_at = app.state().created_at if noted(trial, Redelivered) else None

    def run(self) -> Ended:
        given = self._first_input()
        failures, twice_at_once = 0, False
        while True:
            try:
                if twice_at_once:
                    raised = self._app.invoke_twice(given, self._injector.overlap)
                else:
                    raised = self._app.invoke(given)
            except Exception as error:
                traceback.print_exc()
                if self._trial.fault == "none":
                    return self._ended("failed", described(error))
                failures += not self._resolve_claims(error)
                if failures == _PATIENCE:
                    return self._ended("failed", described(error))
                given = self._first_input()
                continue
            if not (waiting := self._waiting(raised)):
                return self._ended("finished")
            node, asked = waiting
            question = self._trial.as_in_baseline(repr(asked.value)) if asked else None
            answer = self._answer_to(node, question) if asked else None
            if asked and answer is None:
                return self._ended("unanswered", node)
            is_the_aim = self._trial.aim == len(noted(self._trial, Gate))
            twice_at_once = is_the_aim and self._trial.fault == "resumed-twice"
            note(self._trial, Gate(node, question, answer, twice_at_once))
            given = None
            if asked and answer is not None:
                given = self._resume(asked, self._plan.answers[answer])

    def _ended(self, how: Ending, detail: str = "") -> Ended:
        return Ended(how, detail, self._app.durability)

    def _resume(self, asked: Interrupt, answer: object) -> Command[str]:
        """By id only if it must be: LangGraph forgets such an answer if the node fails early."""
        plain = len(self._app.state().interrupts) == 1 and answer not in (None, {})
        return Command(resume=answer if plain else {asked.id: answer})

    def _first_input(self) -> object:
        if self._app.state().created_at != self._left_at:
            return None
        mark = self._trial.mark
        return with_fresh_ids(self._plan.input, mark) if mark else self._plan.input

    def _waiting(self, raised: set[str]) -> tuple[str, Interrupt | None] | None:
        """The first node that waits, and its question. A task keeps old interrupts on record."""
        state = self._app.state()
        for task in state.tasks:
            for asked in task.interrupts:
                if asked.id in raised:
                    return task.name, asked
        return (state.next[0], None) if state.next else None

    def _answer_to(self, node: str, question: str | None) -> int | None:
        """In order; but after a fault a gate may ask again, and gets the answer that it had."""
        used = {gate.answer for gate in noted(self._trial, Gate, since=Redelivered)}
        known = noted(self._trial.baseline, Gate) if self._trial.baseline else []
        here = [gate for gate in known if gate.node == node and gate.question is not None]
        for alike in ([gate for gate in here if gate.question == question], here):
            if alike:
                return next((gate for gate in alike if gate.answer not in used), alike[-1]).answer
        taken = used | {gate.answer for gate in known}
        return next((n for n in range(len(self._plan.answers)) if n not in taken), None)

    def _resolve_claims(self, error: BaseException) -> bool:
        """Settle or release the claims behind an error, by what really happened."""
        keys = {e.claim.key for e in _causes(error) if isinstance(e, twice.OutcomeUnknown)}
        found = False
        for location in sorted(self._injector.ledgers):
            ledger, guards = twice.Ledger(location), Claims(str(ledger_file(self._trial, location)))
            for key in keys.intersection(claim.key for claim in ledger.open_claims()):
                found = True
                if self._happened(key):
                    ledger.settle(key, self._usual_result(location, key))
                else:
                    ledger.release(key)
            for claim in (claim for claim in guards.open() if claim.id in keys):
                found = True
                if self._happened(claim.id):
                    guards.settle(claim.id, *self._usual_answer(location, claim), by="the drill")
                else:
                    guards.release(claim.id, by="the drill")
        return found

    def _happened(self, key: str) -> bool:
        """Whether anything that is a request in the baseline went out under this claim."""
        spared = {s.span for s in noted(self._trial, Struck) if s.outcome == "refused"}
        happened = any(
            point.claim == key and point.aim.site in self._trial.sites and point.span not in spared
            for point in noted(self._trial, Reached)
        )
        note(self._trial, Resolved(key, "settled" if happened else "released"))
        return happened

    def _usual_answer(self, location: str, claim: Claim) -> tuple[bytes | None, str | None]:
        """The body that the baseline got there, and the id that the fault withheld."""
        withheld = next((struck.provider_id for struck in noted(self._trial, Struck)), None)
        baseline = self._trial.baseline
        if claim.has_answer or claim.channel != "http" or not baseline:
            return None, withheld
        aims = {point.aim for point in noted(self._trial, Reached) if point.claim == claim.id}
        usual = (point.claim for point in noted(baseline, Reached) if point.aim in aims)
        with Claims(str(ledger_file(baseline, location))).of_thread(baseline.thread) as tables:
            first = tables.find(next(usual, None) or "")
            answer = tables.answer(first) if first and first.has_answer else None
        if not answer or any(name.lower() == b"content-encoding" for name, _ in answer.headers):
            return None, withheld
        return answer.body, withheld

    def _usual_result(self, location: str, key: str) -> object:
        """The action's result was lost with its response, so the baseline's stands in."""
        file = ledger_file(self._trial.baseline or self._trial, location)
        return hooks.ledger_result(file, self._trial.as_in_baseline(key))


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in filter(None, (error.__context__, *inner)):
        yield from _causes(cause)
