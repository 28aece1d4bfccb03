"""`twice_audit.drill`: run a graph under every fault, and count what reaches the outside world."""

import os
import shutil
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import tomlkit

from twice_audit._case import DEFAULT_FOLDER, StrPath
from twice_audit._drill.hosts import allowed_host
from twice_audit._drill.plan import Build, Plan, Refusal, Trial, new_case, noted
from twice_audit._drill.processes import OUTPUT, reporting
from twice_audit._settings import FILE_NAME, read_settings
from twice_audit.model.drill import DURABILITIES, FAULTS, Drill, Durability, Fault
from twice_audit.model.errors import AuditError
from twice_audit.model.progress import Progress, silent

# On top of the limits of the two trials with no fault: for imports, and for the audit of the trial.
_SLACK_SECONDS = 60
_LONGEST_SECONDS = 86400


def drill(
    build: Build | str,
    input: object,
    *,
    resume: Iterable[object] = (),
    allow_hosts: Iterable[str] = (),
    timeout: float = 60,
    case: StrPath = DEFAULT_FOLDER,
    guard: bool = False,
    durability: Durability | None = None,
    skip: Iterable[str] = (),
    reset: Callable[[], object] | str | None = None,
) -> Drill:
    """Run a graph under every fault, as `twice drill` does. The result is true if it passed.

    `build` takes a checkpointer and returns the compiled graph; it may be "FILE.py:BUILD". It runs
    for real, in forked processes, and only captured writes can be blocked: see docs/drill.md.
    Raises AuditError where the command would exit with 2.
    """
    return run_drill(
        build,
        input,
        resume,
        allow_hosts,
        timeout,
        case,
        silent,
        guard=guard,
        durability=durability,
        skip=skip,
        reset=reset,
    )


def run_drill(
    build: Build | str,
    input: object,
    resume: Iterable[object],
    allow_hosts: Iterable[str],
    timeout: float,
    case: StrPath,
    progress: Progress,
    *,
    guard: bool,
    durability: Durability | None,
    skip: Iterable[str],
    reset: Callable[[], object] | str | None,
) -> Drill:
    if not hasattr(os, "fork"):
        raise AuditError("The drill forks a process for each trial. On Windows, run it in WSL.")
    if isinstance(resume, str | dict) or isinstance(allow_hosts, str) or isinstance(skip, str):
        raise AuditError(
            "`resume`, `allow_hosts` and `skip` are lists. Put a single one in brackets."
        )
    if durability not in (None, *DURABILITIES):
        raise AuditError(f"The durability is one of {', '.join(DURABILITIES)}.")
    skipped = frozenset(map(_fault, skip))
    if not 0 < timeout <= _LONGEST_SECONDS:
        raise AuditError(f"The time limit must be above 0 and at most {_LONGEST_SECONDS} seconds.")
    hosts = frozenset(map(allowed_host, allow_hosts))
    settings = _trial_settings(Path(case, FILE_NAME))
    plan = Plan(
        build,
        input,
        tuple(resume),
        hosts,
        timeout,
        settings,
        _new_folder(Path(case)),
        guard,
        durability,
        skipped,
        reset,
    )
    try:
        return _hear_out(plan, progress)
    except AuditError:
        shutil.rmtree(plan.folder, ignore_errors=True)
        raise


def _fault(name: str) -> Fault:
    for fault in FAULTS[1:]:
        if fault == name:
            return fault
    raise AuditError(f"{name!r} is no fault. Those to skip are {', '.join(FAULTS[1:])}.")


def _trial_settings(path: Path) -> str:
    """The case's settings, less those that name its own evidence."""
    if not path.exists():
        return ""
    read_settings(path)
    tables = tomllib.loads(path.read_text("utf-8-sig"))
    own = ("evidence", "provider_log")
    return tomlkit.dumps({name: table for name, table in tables.items() if name not in own})


def _new_folder(case: Path) -> Path:
    drills = case.absolute() / "drills"
    try:
        drills.mkdir(parents=True, exist_ok=True)
        stamp = time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime())
        return Path(tempfile.mkdtemp(prefix=stamp, dir=drills))
    except OSError as error:
        raise AuditError(
            f"The trials cannot be kept in {drills}: {error.strerror}. Name another --case."
        ) from error


def _hear_out(plan: Plan, progress: Progress) -> Drill:
    """The app's code and the drill's patches never enter the caller's process."""
    # Hidden, so that FOLDER/* names just the trials.
    setup = Trial(new_case(plan.folder / ".setup", plan.settings), thread="")
    with reporting(partial(_tell, plan, setup), setup.folder) as parent:
        while parent.poll(2 * plan.seconds + _SLACK_SECONDS):
            try:
                told = parent.recv()
            except EOFError:
                raise AuditError(_last_words(setup)) from None
            if isinstance(told, Drill):
                return told
            if isinstance(told, AuditError):
                raise told
            progress("Running trials", *told)
    raise AuditError("The app's file took too long to import. It must not start the app itself.")


def _tell(plan: Plan, setup: Trial, caller: Connection) -> None:
    # It imports LangGraph, which reading evidence must not.
    from twice_audit._drill.trials import run_trials

    try:
        caller.send(run_trials(plan, setup, lambda done, total: caller.send((done, total))))
    except AuditError as error:
        caller.send(error)


def _last_words(setup: Trial) -> str:
    if refusals := noted(setup, Refusal):
        return refusals[0].message
    printed = (setup.folder / OUTPUT).read_text(errors="replace").strip().splitlines()
    return f"The drill's process ended early: {printed[-1] if printed else 'it printed nothing'}"
