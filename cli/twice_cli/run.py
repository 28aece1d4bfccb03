"""`twice run`."""

from pathlib import Path
from typing import Annotated

import typer


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Such as: python app.py")
    ],
    journal: Annotated[Path, typer.Option(metavar="DIR", help="Where to record.")] = Path(
        ".twice/journal"
    ),
    forward: Annotated[
        str | None, typer.Option(metavar="URL", help="A `twice collect` to send the journal to.")
    ] = None,
) -> None:
    """Record an app, and its child processes, with no edit to it."""
    from twice import hooks

    raise typer.Exit(hooks.run(command, journal, forward))
