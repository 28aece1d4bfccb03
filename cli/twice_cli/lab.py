"""`twice lab`."""

import json
import tempfile
from pathlib import Path
from typing import Annotated, Literal

import typer


def lab(format: Annotated[Literal["text", "json"], typer.Option()] = "text") -> None:
    """Run the refund desk under every fault, with guards off and on."""
    import msgspec

    from twice_cli.terminal.lab import print_lab
    from twice_cli.terminal.progress import working
    from twice_samples.lab import run_lab

    with tempfile.TemporaryDirectory(prefix="twice-") as folder, working("Running 16 refunds"):
        rows = run_lab(Path(folder))
    if format == "json":
        print(json.dumps(msgspec.to_builtins(rows), indent=2))
    else:
        print_lab(rows)
