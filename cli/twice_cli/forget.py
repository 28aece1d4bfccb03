"""`twice forget`."""

from typing import Annotated

import typer

from twice_audit import actions
from twice_cli.evidence import CaseOption, named_case
from twice_cli.prune import Yes, print_removal
from twice_cli.terminal import progress_display


def forget(
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="The thread's id.")],
    case: CaseOption = None,
    yes: Yes = False,
) -> None:
    """It says what it cannot erase, such as the app's checkpoints."""
    with progress_display() as progress:
        report = actions.forget(named_case(case), thread, is_real=yes, progress=progress)
    report.steps.insert(0, f"forget the thread {thread}")
    print_removal(report, is_real=yes, left="Twice cannot erase")
