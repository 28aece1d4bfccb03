"""`twice run`. The recorder reads its options, since it also offers the command by itself."""

import typer

from twice.hooks import run_command

_PASS_EVERYTHING = {
    "allow_extra_args": True,
    "allow_interspersed_args": False,
    "ignore_unknown_options": True,
}
OPTIONS = {"context_settings": _PASS_EVERYTHING, "add_help_option": False}


def run(context: typer.Context) -> None:
    raise typer.Exit(run_command(context.args))
