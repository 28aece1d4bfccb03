"""The warm parent: it imports LangGraph and the app once, and forks each trial."""

import secrets
import signal
from collections.abc import Callable
from functools import partial
from time import monotonic

import twice
from twice import hooks
from twice_audit._case import find_case
from twice_audit._drill.app import load_build
from twice_audit._drill.injector import Injector
from twice_audit._drill.judging import Result, judge
from twice_audit._drill.notes import Ended, Gate, Reached, Refusal, Struck, noted
from twice_audit._drill.operating import operate
from twice_audit._drill.plan import Aim, Build, Fault, Plan, Trial, new_case
from twice_audit._drill.processes import run_until
from twice_audit._drill.report import Drill
from twice_audit._opening import open_index
from twice_audit.model.errors import AuditError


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
    run = partial(run_until, deadline, partial(operate, plan, build, trial), trial.folder)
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
