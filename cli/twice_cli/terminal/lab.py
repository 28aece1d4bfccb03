"""The lab's table."""

from collections.abc import Sequence

from twice_cli.terminal.screen import console, graded, plain, table
from twice_samples.lab import LabRow


def print_lab(rows: Sequence[LabRow]) -> None:
    numbers = ("notices", "refunds", "checkpoints", "invocations")
    shown = table("request", "fault", "guards", *numbers, "verdict", numbers=numbers)
    for row in rows:
        shown.add_row(
            row.request,
            row.fault,
            "on" if row.guards else "off",
            *(
                plain(count, "bold red" if count > 1 else "")
                for count in (row.notices, row.refunds)
            ),
            str(row.checkpoints),
            str(row.invocations),
            graded(row.verdict),
        )
    out = console()
    out.print(shown)
    out.print(
        "\nNotices and refunds are those that reached the provider, as the audit counts them."
    )
    out.print("Each should be 1, or 0 notices for a low-risk request.")
