"""`twice prune`."""

from datetime import datetime
from typing import Annotated

import typer

from twice_audit import actions
from twice_audit.model.errors import AuditError
from twice_audit.model.wording import as_time, counted, listed, moment
from twice_cli.evidence import CaseArgument, named_case
from twice_cli.removal import Yes, print_removal
from twice_cli.terminal import progress_display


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
