"""`twice audit`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from twice_cli import evidence

if TYPE_CHECKING:
    from twice_audit.model.report import Totals

FailOn = Literal["critical", "warning", "info", "never"]


def audit(
    case: evidence.CaseArgument = None,
    format: Annotated[
        Literal["text", "json", "csv"], typer.Option(help="csv lists the findings.")
    ] = "text",
    fail_on: Annotated[
        FailOn, typer.Option(help="The mildest severity that exits with 1.")
    ] = "warning",
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers share the audit."),
    ] = None,
) -> None:
    """Audit a case and print what was found.

    Exits with 0 if nothing is at or above --fail-on, 1 if something is, 2 if the evidence cannot
    be read, and 3 if nothing is but evidence is missing. Findings reviewed as benign do not count.
    """
    from twice_audit.cases import read_reviews
    from twice_report import exports

    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    with evidence.audited(found, cluster) as index:
        reviews = read_reviews(found, index)
        if format == "json":
            exports.write_json(index, reviews, sys.stdout.buffer)
        elif format == "csv":
            exports.write_findings_csv(index.findings(), reviews, sys.stdout.buffer)
        else:
            from twice_cli.terminal.audit import print_audit

            print_audit(found.name, index, reviews)
        status = exit_status(reviews.without_benign(index), fail_on)
    raise typer.Exit(status)


def exit_status(totals: "Totals", fail_on: FailOn) -> int:
    from twice_audit.model.findings import SEVERITIES

    if fail_on == "never":
        return 0
    if any(totals.severities[name] for name in SEVERITIES[: SEVERITIES.index(fail_on) + 1]):
        return 1
    # A gap that belongs to no one thread could hide something in any.
    return 3 if totals.verdicts["inconclusive"] or totals.case_gaps else 0
