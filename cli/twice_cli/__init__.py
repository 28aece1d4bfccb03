"""The `twice` command.

Each command imports what it needs when it runs, so that `twice --help` answers at once.
"""

import os
import sys
import traceback

import typer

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
app.command()(demo.demo)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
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


def main() -> None:
    try:
        app(prog_name="twice")
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        from twice_audit import AuditError
        from twice_report.text import one_line

        if isinstance(error, AuditError):
            print(f"twice: {one_line(str(error))}", file=sys.stderr)
        else:
            traceback.print_exc()
        # Never 1, which would read as findings.
        sys.exit(2)
