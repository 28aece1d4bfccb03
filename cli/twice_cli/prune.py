"""`twice prune`, and what `twice forget` shares with it."""

from datetime import datetime
from typing import Annotated

import typer

from twice_audit import actions
from twice_audit.model.errors import AuditError
from twice_audit.model.removals import RemovalReport
from twice_audit.model.wording import as_time, counted, listed, moment
from twice_cli.evidence import CaseArgument, named_case
from twice_cli.terminal import console, plain, progress_display

Yes = Annotated[bool, typer.Option("--yes", help="Do it. Without this, only say what it would do.")]


def prune(
    case: CaseArgument = None,
    before: Annotated[
        str | None,
        typer.Option(
            metavar="DATE", help="Also drop the threads that ended before 2026-03-31, in UTC."
        ),
    ] = None,
    yes: Yes = False,
) -> None:
    """Threads stay that have an open finding or still wait. Of the others, enough is kept to catch
    a late duplicate.
    """
    time = None if before is None else _time(before)
    with progress_display() as progress:
        report = actions.prune(named_case(case), time, is_real=yes, progress=progress)
    if time is not None and report.threads:
        threads = f"{counted(len(report.threads), 'thread')} from before {moment(time)}"
        report.steps.insert(0, f"drop {threads}: {listed(report.threads)}")
    report.left[:0] = (
        f"{counted(count, 'older thread')}, as threads stay that {reason}."
        for reason, count in report.kept.items()
    )
    print_removal(report, is_real=yes, left="Kept")


def _time(written: str) -> int:
    try:
        return as_time(datetime.fromisoformat(written.strip()))
    except ValueError:
        raise AuditError(
            f"--before {written[:40]!r} is not a date that can be read one way only. "
            "Write it as 2026-03-31, or as 2026-03-31T18:00+02:00."
        ) from None


def print_removal(report: RemovalReport, *, is_real: bool, left: str) -> None:
    """`left` heads what stays. Exits with 1 if something that should have gone is among it."""
    out = console()
    sections = {
        "Done" if is_real else "Would": report.steps,
        "Mind that": report.consequences,
        left: report.left,
    }
    if not report.steps:
        out.print("There is nothing to do.")
    for heading, lines in sections.items():
        if lines:
            out.print(f"{heading}:", style="bold")
        for line in dict.fromkeys(lines):
            out.print(plain(f"  {line}"), soft_wrap=True)
    if report.steps and not is_real:
        out.print("Nothing was changed. Add --yes to do it.")
    raise typer.Exit(int(is_real and report.is_incomplete))
