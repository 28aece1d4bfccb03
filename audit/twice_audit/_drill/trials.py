"""Running the trials. A warm parent imports the app once, and forks an operator for each."""

import secrets
import signal
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import monotonic

import twice
from twice import hooks
from twice_audit._case import find_case
from twice_audit._drill import threads
from twice_audit._drill.app import described, durability_in, load_functions
from twice_audit._drill.injector import Injector
from twice_audit._drill.isolation import Databases, with_fresh_ids
from twice_audit._drill.judging import Result, judge, unsteady
from twice_audit._drill.operator import operate
from twice_audit._drill.plan import (
    AGAIN,
    Aim,
    Asked,
    Ended,
    Gate,
    Plan,
    Reached,
    Redelivered,
    Refusal,
    Struck,
    Trial,
    new_case,
    note,
    noted,
)
from twice_audit._drill.processes import run_until
from twice_audit._opening import open_index
from twice_audit.model.drill import Drill, Fault
from twice_audit.model.errors import AuditError

Progress = Callable[[int, int | None], None]
_ON_ITS_THREAD, _ON_A_NEW_THREAD = 0, 1


@dataclass(frozen=True)
class _Isolation:
    has_fresh_ids: bool = False
    # The SQLite files of which each trial gets a copy.
    files: tuple[Path, ...] = ()


def run_trials(plan: Plan, setup: Trial, progress: Progress) -> Drill:
    return _Trials(plan, setup, progress).run()


class _Trials:
    def __init__(self, plan: Plan, setup: Trial, progress: Progress) -> None:
        self._progress = progress
        self._setup = setup
        self._databases = Databases(setup)
        # The blocking is up before the app's first line runs.
        twice.uninstrument()
        hooks.inject(Injector(setup, plan.allowed_hosts))
        twice.instrument(setup.folder / "journal")
        with hooks.watching():
            self._build, self._reset = load_functions(plan)
        # The app's file may have moved the recording, or asked for the guard.
        guard = plan.guard or hooks.is_guarding()
        twice.instrument(setup.folder / "journal")
        self._plan = replace(plan, guard=guard, durability=plan.durability or durability_in(plan))
        self._workers = threads.idle_workers()
        self._databases.imported()

    def run(self) -> Drill:
        isolation, results = self._settled()
        first = results[0]
        if len(results) == 2 and results[1].ran_its_course:
            faults = [each for each in self._faults(first) if each[0] not in self._plan.skip]
            total = len(results) + len(faults)
            for fault, aim in faults:
                self._progress(len(results), total)
                results.append(self._trial(isolation, results, fault, aim))
        return judge(self._plan, results, tuple(map(str, isolation.files)))

    def _settled(self) -> tuple[_Isolation, list[Result]]:
        """The mildest isolation under which two trials with no fault do the same."""
        isolation = _Isolation()
        best = plain = self._pair(isolation)
        for number, remedy in enumerate(self._remedies(plain[0])):
            if not unsteady(best):
                break
            aside = self._set_aside(best, number)
            tried = self._pair(remedy)
            # With an id that it does not know, the app may take another path.
            if unsteady(tried) < unsteady(aside) and plain[0].places <= tried[0].places:
                isolation, best = remedy, tried
            else:
                self._set_aside(tried, f"{number}-tried")
                for result, kept in zip(best, aside, strict=True):
                    kept.trial.folder.rename(result.trial.folder)
        return isolation, best

    def _remedies(self, first: Result) -> Iterator[_Isolation]:
        if first.ended.how not in ("finished", "failed"):
            return
        if with_fresh_ids(self._plan.input, "1") != self._plan.input:
            yield _Isolation(has_fresh_ids=True)
        writes = (r for effect in first.effects for r in effect.requests if r.channel == "sql")
        tables = {(r.route or "").rpartition("/")[2].rpartition(".")[2].lower() for r in writes}
        if files := self._databases.holding(tables):
            yield _Isolation(files=tuple(files))

    def _set_aside(self, results: list[Result], label: object) -> list[Result]:
        moved = []
        for result in results:
            folder = result.trial.folder
            hidden = folder.rename(self._setup.folder / f"{label}-{folder.name}")
            moved.append(replace(result, trial=replace(result.trial, folder=hidden)))
        return moved

    def _pair(self, isolation: _Isolation) -> list[Result]:
        self._progress(0, None)
        first = self._trial(isolation, [])
        if first.ran_its_course and first.effects:
            return [first, self._trial(isolation, [first])]
        return [first]

    def _faults(self, first: Result) -> Iterator[tuple[Fault, Aim | int]]:
        # A ledger's hit sent nothing, and reached no point. A block's step is struck too.
        points = [p for p in noted(first.trial, Reached) if p.span in first.sent or p.on_wire]
        yield from ((fault, point.aim) for point in points for fault in point.faults)
        yield from (("resumed-twice", gate) for gate in range(len(noted(first.trial, Gate))))
        # An empty input names no piece of work, so nothing could tell it from the next.
        if self._plan.input:
            yield from (("redelivered", where) for where in (_ON_ITS_THREAD, _ON_A_NEW_THREAD))
        for asked in noted(first.trial, Asked):
            if first.sent.intersection(asked.spans):
                yield "model-repeat", asked.nth

    def _trial(
        self,
        isolation: _Isolation,
        earlier: list[Result],
        fault: Fault = "none",
        aim: Aim | int | None = None,
    ) -> Result:
        number, first = len(earlier) + 1, next(iter(earlier), None)
        points = noted(first.trial, Reached) if first else []
        trial = Trial(
            new_case(self._plan.folder / f"{number:02}-{fault}", self._plan.settings),
            # Providers remember keys from earlier drills too, and a key may hold the thread's id.
            f"drill-{secrets.token_hex(4)}-{number:03}",
            fault,
            aim,
            first.trial if first else None,
            frozenset(point.aim.site for point in points if first and point.span in first.sent),
            str(10**5 + secrets.randbelow(9 * 10**5)) * isolation.has_fresh_ids,
        )
        for file in isolation.files:
            self._copy(file)
        self._call_reset()
        return _audited(trial, self._run(trial))

    def _call_reset(self) -> None:
        if self._reset:
            try:
                with hooks.watching():
                    self._reset()
            except Exception as error:
                raise AuditError(f"The reset raised {described(error)}.") from error

    def _copy(self, file: Path) -> None:
        try:
            self._databases.start_afresh(file)
        except sqlite3.Error as error:
            raise AuditError(f"{file} cannot be copied: {error}. Use --reset.") from error

    def _run(self, trial: Trial) -> Ended:
        action = partial(operate, self._plan, self._build, trial, self._workers)
        run = partial(run_until, monotonic() + self._plan.seconds, action, trial.folder)
        status = run()
        if trial.fault == "killed" and status == -signal.SIGKILL and noted(trial, Struck):
            status = run()
        elif trial.fault == "redelivered" and [e.how for e in noted(trial, Ended)] == ["finished"]:
            note(trial, Redelivered(trial.thread + AGAIN * (trial.aim == _ON_A_NEW_THREAD)))
            status = run()
        if refusals := noted(trial, Refusal):
            raise AuditError(refusals[0].message)
        cut_short = Ended("timed-out") if status is None else Ended("died", str(status))
        return next(iter(noted(trial, Ended, since=Redelivered)), cut_short)


def _audited(trial: Trial, ended: Ended) -> Result:
    # A trial that stopped in BUILD has no thread to audit.
    if not any((trial.folder / "journal").glob("*")):
        return Result(trial, ended, (), ())
    with open_index(find_case(trial.folder)) as index:
        return Result(trial, ended, tuple(index.effects()), tuple(index.findings()))
