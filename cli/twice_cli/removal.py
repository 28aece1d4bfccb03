"""What `twice prune` and `twice forget` share."""

from typing import Annotated

import typer

from twice_audit.model.removals import RemovalReport
from twice_cli.terminal import console, plain

Yes = Annotated[bool, typer.Option("--yes", help="Do it. Without this, only say what it would do.")]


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
