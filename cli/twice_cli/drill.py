"""`twice drill`."""

import json
import os
import shlex
import sys
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from twice_audit import AuditError
from twice_audit.actions import CANNOT_BLOCK, run_drill
from twice_audit.model.drill import FAULTS, Drill, Durability, Failure
from twice_audit.model.wording import counted
from twice_cli.terminal import COLOURS, console, plain, progress_display, table
from twice_report.drill import conditions, drill_checks
from twice_report.junit import write_junit

_STATUS = {"passed": 0, "failed": 1, "inconclusive": 3}
_WIDEST = 160
_VERDICTS = {
    "passed": ("Passed: every effect happened once", COLOURS["clean"]),
    "failed": ("Failed: an effect would happen twice or be lost", COLOURS["incident"]),
    "inconclusive": ("Inconclusive: this is not a pass", COLOURS["inconclusive"]),
}


def drill(
    build: Annotated[
        str,
        typer.Argument(
            metavar="FILE.py:BUILD", help="A function from a checkpointer to the compiled graph."
        ),
    ],
    input: Annotated[str, typer.Option(metavar="JSON", help="The graph's input.")],
    resume: Annotated[
        list[str] | None,
        typer.Option(metavar="JSON", help="The answer to the next gate. Repeatable."),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="A host besides loopback to write to. Repeatable."),
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each trial.")] = 60,
    case: Annotated[
        str, typer.Option("--case", metavar="CASE", help="Has the settings, and keeps the trials.")
    ] = ".twice",
    guard: Annotated[bool, typer.Option("--guard", help="Drill it under the guard.")] = False,
    durability: Annotated[
        Durability | None, typer.Option(help="By default, the app's own.", show_default=False)
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="FAULT", help="A fault to leave out. Repeatable.")
    ] = None,
    reset: Annotated[
        str | None,
        typer.Option(metavar="FUNCTION", help="One in FILE.py, to call before each trial."),
    ] = None,
    format: Annotated[Literal["text", "json", "junit"], typer.Option()] = "text",
) -> None:
    """Exits with 0 if every effect happens once, 1 if one would happen twice or be lost, 2 if the
    drill cannot run, and 3 if it cannot tell.
    """
    given = _parsed("--input", input)
    answers = [_parsed("--resume", answer) for answer in resume or ()]
    typer.echo(f"{CANNOT_BLOCK}\n", err=True)
    with progress_display() as progress:
        result = run_drill(
            build,
            given,
            answers,
            allow_host or (),
            timeout,
            case,
            progress,
            guard=guard,
            durability=durability,
            skip=skip or (),
            reset=reset,
        )
    if format == "json":
        print(json.dumps(result.to_dict(), indent=2))
    elif format == "junit":
        write_junit("twice drill", drill_checks(result), sys.stdout.buffer)
    else:
        print_drill(result)
    raise typer.Exit(_STATUS[result.verdict])


def _parsed(flag: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise AuditError(
            f"{flag} is not JSON ({error}). Text needs quotes of its own: {flag} '\"approved\"'."
        ) from error


def print_drill(drill: Drill) -> None:
    out = console()
    if drill.effects:
        out.print("Times that each effect reached the outside world, at worst, by fault:\n")
        out.print(_counts(drill), crop=False)
        out.print()
    for failure in drill.failures:
        _print_failure(out, failure)
    for doubt in drill.doubts:
        out.print(plain(doubt), end="\n\n")
    for condition in conditions(drill):
        out.print(plain(condition))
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
    # Eleven columns that were squeezed into a narrow terminal could not be read.
    shown.width = Console(width=_WIDEST).measure(shown).maximum
    return shown


def _print_failure(out: Console, failure: Failure) -> None:
    place = plain(f"  {failure.node or ''}  {_near(failure.code or '')}", "bold")
    out.print(Text.assemble((failure.problem, COLOURS["incident"]), place), soft_wrap=True)
    for line in (f"{failure.what} {failure.why}", f"Fix: {failure.fix}"):
        out.print(Padding(plain(line), (0, 0, 0, 2), expand=False))
    out.print()


def _near(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
