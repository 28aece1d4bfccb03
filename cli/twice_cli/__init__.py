"""The `twice` command. pytest loads this package for its plugin, so it imports nothing early."""

import os
import sys
import traceback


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
