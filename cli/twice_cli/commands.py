"""The list of commands.

Each command imports what it needs when it runs, so that `twice --help` answers at once.
"""

from typing import Annotated

import typer

import twice
from twice_cli import (
    audit,
    collect,
    compare,
    dashboard,
    demo,
    drill,
    lab,
    report,
    review,
    run,
    show,
)

app = typer.Typer(
    help="Audit LangGraph runs: what ran twice, why, and what it cost.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Typer's own tracebacks print local variables, which may hold a password.
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"twice {twice.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


app.command()(demo.demo)
app.command(context_settings=run.PASS_EVERYTHING, add_help_option=False)(run.run)
app.command()(audit.audit)
app.command()(show.show)
app.command()(dashboard.dashboard)
app.command()(lab.lab)
app.command()(compare.compare)
app.add_typer(review.app, name="review")
app.command()(report.report)
app.command()(report.verify)
app.command()(drill.drill)
app.command()(collect.collect)
