"""`twice demo`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from twice_cli import evidence
from twice_cli.audit import print_digest
from twice_cli.dashboard import KEPT_CASES, NoBrowser, Port, serve_cases
from twice_samples.demo import record_demo


def demo(
    cases_dir: Annotated[Path, typer.Argument(help="Where to put the cases.")] = Path("twice-demo"),
    no_dashboard: Annotated[
        bool, typer.Option("--no-dashboard", help="Only record and print.")
    ] = False,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    folders = record_demo(cases_dir, lambda step: typer.echo(f"{step} ...", err=True))
    for folder in folders:
        with evidence.audited(evidence.named_case(str(folder))) as index:
            print_digest(folder, index)
    if not no_dashboard:
        typer.echo()
        finders = [partial(evidence.named_case, str(folder)) for folder in folders]
        serve_cases(finders, cases_dir / KEPT_CASES, port, browser=not no_browser)
