"""`twice lab`."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from twice_cli.terminal import console, graded, plain, table, working
from twice_samples.lab import LabRow, run_lab
from twice_samples.trials import GUARDED_SETUPS, SETUPS


def lab(
    guard: Annotated[
        bool, typer.Option("--guard", help="Run the desk with guards off, under Twice's guard.")
    ] = False,
    format: Annotated[Literal["text", "json"], typer.Option()] = "text",
) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="twice-") as folder,
        working(f"Running {len(GUARDED_SETUPS if guard else SETUPS)} refunds"),
    ):
        rows = run_lab(Path(folder), guard=guard)
    if format == "json":
        print(json.dumps(msgspec.to_builtins(rows), indent=2))
    else:
        print_lab(rows)
        if guard:
            print("The desk's own guards were off, and it ran under Twice's.")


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
