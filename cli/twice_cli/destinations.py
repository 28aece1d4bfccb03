"""`twice destinations`."""

import sys
from typing import Annotated, Literal

import msgspec
import typer
from rich.console import Console
from rich.text import Text

from twice_audit.model.wording import counted, listed
from twice_cli import evidence
from twice_cli.terminal import console, plain, print_indented
from twice_report.destinations import NONE_SEEN, DestinationView, destination_views


def destinations(
    case: evidence.CaseArgument = None,
    format: Annotated[Literal["text", "json"], typer.Option()] = "text",
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """The dashboard's Destinations page corrects them, and so does twice.toml."""
    with evidence.audited(evidence.named_case(case, checkpoints, spans, provider_logs)) as index:
        views = list(destination_views(index, index.routes()))
    if format == "json":
        document = {"format": 1, "destinations": [view.as_json() for view in views]}
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
        return
    out = console()
    out.print(
        Text.assemble(plain(index.case.name, "bold"), ": ", counted(len(views), "destination"))
    )
    for view in views:
        _print(out, view)
    closing = "In brackets are the latest values. `twice dashboard` has a page to correct these."
    out.print(f"\n{closing if views else NONE_SEEN}")


def _print(out: Console, view: DestinationView) -> None:
    out.print()
    about = plain(f"  {view.kind}, {view.how_often}", "dim")
    out.print(Text.assemble(plain(view.destination.route, "bold"), about))
    for reading in view.readings:
        share = f" ({counted(reading.requests, 'request')})" * (len(view.readings) > 1)
        lines = {
            "role": plain(reading.role + share),
            "references": plain(reading.references),
            "amount": plain(reading.amount, "yellow" * reading.is_unpriced),
        }
        for name, line in lines.items():
            if line:
                print_indented(out, line, f"  {name:<12}")
    for name, words in (("", view.others), ("twice.toml", listed(view.corrected))):
        if words:
            print_indented(out, plain(words), f"  {name:<12}")
