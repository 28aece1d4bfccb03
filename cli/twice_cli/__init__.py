"""The `twice` command. pytest loads this package for its plugin, so it imports nothing early."""

import gc
import os
import sys
import traceback
from contextlib import suppress
from importlib import import_module


def script() -> None:
    """As the whole of a process. Searching its modules for cycles costs a fifth of its start-up."""
    gc.disable()
    from twice_cli.commands import COMMANDS

    # `main` meets any error again, and reports it.
    with suppress(Exception):
        if sys.argv[1] in COMMANDS:
            import_module(f"twice_cli.{sys.argv[1]}")
    gc.freeze()
    # Typer has yet to load its parser.
    gc.set_threshold(10_000)
    gc.enable()
    try:
        main()
    finally:
        gc.freeze()


def main() -> None:
    from twice_cli.commands import app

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
