"""The drill's table, and what failed."""

import os
import shlex

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from twice_audit.actions import FAULTS, Drill, Failure
from twice_audit.model.wording import counted
from twice_cli.terminal.screen import COLOURS, console, plain, table

_VERDICTS = {
    "passed": ("Passed: every effect happened once", COLOURS["clean"]),
    "failed": ("Failed: an effect would happen twice or be lost", COLOURS["incident"]),
    "inconclusive": ("Inconclusive: this is not a pass", COLOURS["inconclusive"]),
}


def print_drill(drill: Drill) -> None:
    out = console()
    if drill.effects:
        out.print("Times that each effect reached the outside world, at worst, by fault:\n")
        out.print(_counts(drill))
        out.print()
    for failure in drill.failures:
        _print_failure(out, failure)
    for doubt in drill.doubts:
        out.print(plain(doubt), end="\n\n")
    if claims := sum(bool(trial.resolved) for trial in drill.trials):
        out.print(f"In {counted(claims, 'trial')}, a person had to settle or release a claim.")
    verdict, style = _VERDICTS[drill.verdict]
    out.print(Text(f"{verdict} ({counted(len(drill.trials), 'trial')}).", style))
    command = f"twice dashboard {shlex.quote(_near(drill.folder))}/*"
    out.print(plain(f"Open the trials with: {command}"), soft_wrap=True)


def _counts(drill: Drill) -> Table:
    faults = tuple(fault for fault in FAULTS if any(t.fault == fault for t in drill.trials))
    shown = table("effect", "node", *faults, numbers=faults)
    for effect in drill.effects:
        counts = (effect.reached.get(fault, "-") for fault in faults)
        shown.add_row(
            plain(f"{effect.kind} {effect.subject or ''}".strip()),
            plain(effect.node or ""),
            *(plain(count, "" if count in (1, "-") else COLOURS["incident"]) for count in counts),
        )
    return shown


def _print_failure(out: Console, failure: Failure) -> None:
    place = plain(f"  {failure.node or ''}  {_near(failure.code or '')}", "bold")
    out.print(Text.assemble((failure.problem, COLOURS["incident"]), place), soft_wrap=True)
    for line in (f"{failure.what} {failure.why}", f"Fix: {failure.fix}"):
        out.print(Padding(plain(line), (0, 0, 0, 2), expand=False))
    out.print()


def _near(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
