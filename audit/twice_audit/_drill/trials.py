"""Running the trials. A warm parent imports the app once, and forks an operator for each."""

import asyncio
import secrets
import signal
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic

from langgraph.types import Command, Interrupt

import twice
from twice import hooks
from twice_audit._case import find_case
from twice_audit._drill.app import App, described, load_build
from twice_audit._drill.injector import Injector, ledger_file
from twice_audit._drill.judging import Result, judge
from twice_audit._drill.plan import (
    Aim,
    Build,
    Ended,
    Gate,
    Plan,
    Reached,
    Refusal,
    Resolved,
    Struck,
    Trial,
    new_case,
    note,
    noted,
)
from twice_audit._drill.processes import run_until
from twice_audit._drill.saver import DrillSaver
from twice_audit._opening import open_index
from twice_audit.model.drill import Drill, Fault
from twice_audit.model.errors import AuditError

# How many failed invocations an operator puts up with after a fault.
_PATIENCE = 3


def run_trials(plan: Plan, setup: Trial, progress: Callable[[int, int | None], None]) -> Drill:
    build = _prepare(plan, setup)
    # Providers remember keys from earlier drills too, and a key may hold the thread's id.
    token = secrets.token_hex(4)
    results: list[Result] = []

    def run(total: int | None, fault: Fault = "none", aim: Aim | int | None = None) -> Result:
        progress(len(results), total)
        name = f"{len(results) + 1:02}-{fault}"
        baseline = results[0].trial if results else None
        folder = new_case(plan.folder / name, plan.settings)
        trial = Trial(folder, f"drill-{token}-{len(results) + 1:03}", fault, aim, baseline, sites)
        results.append(_audited(trial, _run(plan, build, trial)))
        return results[-1]

    sites: frozenset[str] = frozenset()
    first = run(None)
    if first.ran_its_course and first.effects and run(None).ran_its_course:
        sent = {request.id for effect in first.effects for request in effect.requests}
        # A ledger's hit sent nothing, and reached no point. A block's step is struck too.
        points = [p for p in noted(first.trial, Reached) if p.span in sent or p.on_wire]
        sites = frozenset(point.aim.site for point in points if point.span in sent)
        faults: list[tuple[Fault, Aim | int]] = [(f, p.aim) for p in points for f in p.faults]
        faults += (("resumed-twice", gate) for gate in range(len(noted(first.trial, Gate))))
        total = len(results) + len(faults)
        for fault, aim in faults:
            run(total, fault, aim)
    return judge(plan, results)


def _prepare(plan: Plan, setup: Trial) -> Build:
    """The guard is up before the app's first line runs."""
    twice.uninstrument()
    hooks.inject(Injector(setup, plan.allowed_hosts))
    twice.instrument(setup.folder / "journal")
    build = load_build(plan.build) if isinstance(plan.build, str) else plan.build
    # The app's file may have moved the recording.
    twice.instrument(setup.folder / "journal")
    return build


def _run(plan: Plan, build: Build, trial: Trial) -> Ended:
    deadline = monotonic() + plan.seconds
    run = partial(run_until, deadline, partial(_operate, plan, build, trial), trial.folder)
    status = run()
    if trial.fault == "killed" and status == -signal.SIGKILL and noted(trial, Struck):
        status = run()
    if refusals := noted(trial, Refusal):
        raise AuditError(refusals[0].message)
    cut_short = Ended("timed-out") if status is None else Ended("died", str(status))
    return next(iter(noted(trial, Ended)), cut_short)


def _audited(trial: Trial, ended: Ended) -> Result:
    # A trial that stopped in BUILD has no thread to audit.
    if not any((trial.folder / "journal").glob("*")):
        return Result(trial, ended, (), ())
    with open_index(find_case(trial.folder)) as index:
        return Result(trial, ended, tuple(index.effects()), tuple(index.findings()))


def _operate(plan: Plan, build: Build, trial: Trial) -> None:
    """In the trial's own process. After a kill, it runs again in another."""
    injector = Injector(trial, plan.allowed_hosts)
    hooks.inject(injector)
    saver = DrillSaver(trial.folder / "checkpoints.sqlite", injector.overlap)
    with asyncio.Runner() as loop:
        try:
            app = App(build, saver, trial.thread, loop)
        except AuditError as error:
            note(trial, Refusal(str(error)))
            return
        # Only now: what BUILD sends is not the graph's, and it may call `instrument` itself.
        twice.instrument(trial.folder / "journal")
        ended = _Operator(plan, trial, app, injector).run()
    twice.uninstrument()
    saver.conn.close()
    note(trial, ended)


class _Operator:
    def __init__(self, plan: Plan, trial: Trial, app: App, injector: Injector) -> None:
        self._plan = plan
        self._trial = trial
        self._app = app
        self._injector = injector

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
                    return Ended("failed", described(error))
                failures += not self._resolve_claims(error)
                if failures == _PATIENCE:
                    return Ended("failed", described(error))
                given = self._first_input()
                continue
            if not (waiting := self._waiting(raised)):
                return Ended("finished")
            node, asked = waiting
            question = self._trial.as_in_baseline(repr(asked.value)) if asked else None
            answer = self._answer_to(node, question) if asked else None
            if asked and answer is None:
                return Ended("unanswered", node)
            twice_at_once = self._trial.aim == len(noted(self._trial, Gate))
            note(self._trial, Gate(node, question, answer, twice_at_once))
            given = None
            if asked and answer is not None:
                given = self._resume(asked, self._plan.answers[answer])

    def _resume(self, asked: Interrupt, answer: object) -> Command[str]:
        """By id only if it must be: LangGraph forgets such an answer if the node fails early."""
        plain = len(self._app.state().interrupts) == 1 and answer not in (None, {})
        return Command(resume=answer if plain else {asked.id: answer})

    def _first_input(self) -> object:
        return None if self._app.state().created_at else self._plan.input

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
        used = {gate.answer for gate in noted(self._trial, Gate)}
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
        claims = [
            (location, claim.key)
            for location in sorted(self._injector.ledgers)
            for claim in twice.Ledger(location).open_claims()
            if claim.key in keys
        ]
        for location, key in claims:
            if self._happened(key):
                twice.Ledger(location).settle(key, self._usual_result(location, key))
                note(self._trial, Resolved(key, "settled"))
            else:
                twice.Ledger(location).release(key)
                note(self._trial, Resolved(key, "released"))
        return bool(claims)

    def _happened(self, key: str) -> bool:
        """Whether anything that is a request in the baseline went out under this claim."""
        spared = {s.span for s in noted(self._trial, Struck) if s.outcome == "refused"}
        return any(
            point.claim == key and point.aim.site in self._trial.sites and point.span not in spared
            for point in noted(self._trial, Reached)
        )

    def _usual_result(self, location: str, key: str) -> object:
        """The action's result was lost with its response, so the baseline's stands in."""
        file = ledger_file(self._trial.baseline or self._trial, location)
        return hooks.ledger_result(file, self._trial.as_in_baseline(key))


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in filter(None, (error.__context__, *inner)):
        yield from _causes(cause)
