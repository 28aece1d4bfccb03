"""`twice run`. The recorder reads its options, since it also offers the command by itself."""

import typer

PASS_EVERYTHING = {
    "allow_extra_args": True,
    "allow_interspersed_args": False,
    "ignore_unknown_options": True,
}


def run(context: typer.Context) -> None:
    """Record an app, and its child processes, with no edit to it."""
    from twice.hooks import run_command

    raise typer.Exit(run_command(context.args))
