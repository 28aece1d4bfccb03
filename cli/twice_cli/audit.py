"""`twice audit`."""

import shlex
import sys
from collections.abc import Container
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.text import Text

from twice_audit.cases import AuditedCase, Reviews, closing_of, period_of
from twice_audit.model.base import Controls
from twice_audit.model.findings import SEVERITIES
from twice_audit.model.periods import ALWAYS, Period
from twice_audit.model.report import Totals
from twice_audit.model.summary import FindingGroup
from twice_audit.model.wording import counted, excess_words, listed, money
from twice_audit.news.baseline import Baseline
from twice_cli import evidence
from twice_cli.terminal import console, graded, plain, print_finding, print_review_totals, table
from twice_report import exports
from twice_report.findings import advised_once, closing_words, finding_view
from twice_report.junit import audit_checks, write_junit
from twice_report.overview import (
    AuditTestView,
    Headline,
    SourceView,
    audit_test_views,
    headline,
    is_empty,
    source_views,
)

FailOn = Literal["critical", "warning", "info", "never"]
_MOST_GROUPS = 40
_MOST_THREADS = 20
# Money that went out twice is listed case by case; anything else by one example.
_MOST_CRITICAL = 10


def audit(
    case: evidence.CaseArgument = None,
    format: Annotated[
        Literal["text", "json", "csv", "junit"],
        typer.Option(help="csv lists the findings; junit is for CI."),
    ] = "text",
    fail_on: Annotated[
        FailOn, typer.Option(help="The mildest severity that exits with 1.")
    ] = "warning",
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An earlier JSON. Only what is new or worse counts."),
    ] = None,
    first: evidence.From = None,
    last: evidence.To = None,
    time_zone: evidence.TimeZone = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers share the audit."),
    ] = None,
) -> None:
    """Exits with 0 if nothing is at or above --fail-on, 1 if something is, 2 if the evidence cannot
    be read, and 3 if nothing is but evidence is missing. Findings reviewed as benign do not count.
    """
    found = evidence.named_case(case, checkpoints, spans, provider_logs)
    earlier = Baseline(baseline) if baseline else None
    with evidence.audited(found, cluster, period_of(found, first, last, time_zone)) as index:
        reviews = index.reviews
        known = {finding.id: finding for finding in earlier.known(index)} if earlier else {}
        status = exit_status(reviews.without_benign(index, known.values()), fail_on, index.period)
        if format == "json":
            exports.write_json(index, reviews, sys.stdout.buffer)
        elif format == "csv":
            exports.write_findings_csv(index.findings(), reviews, sys.stdout.buffer, "utf-8")
        elif format == "junit":
            mildest = "warning" if fail_on == "never" else fail_on
            write_junit(index.case.name, audit_checks(index, mildest, known), sys.stdout.buffer)
        else:
            print_audit(index)
            if earlier:
                _print_news(index, known)
    raise typer.Exit(status)


def exit_status(totals: Totals, fail_on: FailOn, period: Period = ALWAYS) -> int:
    if fail_on == "never":
        return 0
    if any(totals.severities[name] for name in SEVERITIES[: SEVERITIES.index(fail_on) + 1]):
        return 1
    if period and is_empty(totals):
        return 3
    # A gap that belongs to no one thread could hide something in any.
    return 3 if totals.verdicts["inconclusive"] or totals.case_gaps else 0


def print_audit(index: AuditedCase) -> None:
    out, reviews = console(), index.reviews
    told = headline(index.totals(), reviews)
    name = f"{index.case.name}, {index.period}" if index.period else index.case.name
    _print_totals(out, name, told)
    print_review_totals(out, told)
    for limit in index.limits():
        out.print(plain(limit))
    if closing := closing_of(index, reviews):
        out.print(plain(closing_words(closing)))
    for view in source_views(index.sources()):
        if view.source.controls:
            _print_controls(out, view, view.source.controls)
    _print_tests(out, audit_test_views(index.tests()))
    groups = index.finding_groups(examples=_MOST_CRITICAL)
    for group in groups[:_MOST_GROUPS]:
        _print_group(out, group, _MOST_CRITICAL, reviews)
    if len(groups) > _MOST_GROUPS:
        out.print(f"\n... and {counted(len(groups) - _MOST_GROUPS, 'more kind')} of finding.")
    if not groups:
        out.print("\nNothing was found.")
    out.print()
    _print_threads(out, index, told.totals)
    out.print("\n`twice show THREAD` tells one thread's story; `--format csv` lists every finding.")


def _print_news(index: AuditedCase, known: Container[str]) -> None:
    out = console()
    news = [finding for finding in index.findings() if finding.id not in known]
    count = counted(len(news), "finding")
    out.print(f"\nNew, or worse than in the baseline: {count}.", style="bold")
    for finding in news[:_MOST_CRITICAL]:
        out.print()
        print_finding(out, finding_view(finding, index.reviews))


def print_digest(folder: Path, index: AuditedCase) -> None:
    """The totals and the few worst findings."""
    out = console()
    out.print()
    _print_totals(out, folder.name, headline(index.totals(), index.reviews))
    for group in index.finding_groups(examples=2)[:2]:
        if group.severity != "info":
            _print_group(out, group, 2, index.reviews)
    out.print(plain(f"In full: twice audit {shlex.quote(str(folder))}", "dim"), soft_wrap=True)


def _print_totals(out: Console, name: str, told: Headline) -> None:
    totals = told.totals
    read = (
        counted(totals.threads, "thread"),
        counted(totals.checkpoints, "checkpoint"),
        counted(totals.spans, "span"),
        counted(totals.provider_records, "provider record"),
    )
    out.print(Text.assemble(plain(name, "bold"), ": ", ", ".join(read)))
    verdicts = (Text.assemble(f"{n:,} ", graded(word)) for word, n in told.verdicts.items())
    out.print(Text.assemble("Threads: ", Text(", ").join(verdicts) or "none"))
    if told.overpaid:
        out.print(Text.assemble("Overpaid: ", plain(listed(map(money, told.overpaid)), "bold red")))
    if told.perhaps:
        label = f"Perhaps overpaid{' as well' * bool(told.overpaid)}: "
        out.print(Text.assemble(label, plain(listed(map(money, told.perhaps)), "yellow")))
    if not totals.excess:
        out.print(f"Overpaid: {told.nothing.phrase}")
    if told.caveat:
        out.print(told.caveat)
    if totals.owed:
        out.print(plain(f"Never paid to customers: {listed(excess_words(totals.owed))}"))
    if told.kept:
        out.print(plain(told.kept))


def _print_controls(out: Console, view: SourceView, controls: Controls) -> None:
    out.print()
    out.print(Text.assemble(plain(view.name, "bold"), f" ({controls.format})"))
    rows = table("", "rows", "sums", numbers=("rows",))
    for name, tally in controls.tallies.items():
        rows.add_row(name, f"{tally.rows:,}", plain(", ".join(map(money, tally.sums))))
    out.print(rows)
    for note in view.source.notes:
        out.print(plain(note, "yellow"))


def _print_tests(out: Console, views: list[AuditTestView]) -> None:
    out.print()
    rows = table("test", "", "", "")
    for view in views:
        rows.add_row(view.test.rule, view.extent, view.outcome, plain(view.needs, "yellow"))
    out.print(rows)


def _print_group(out: Console, group: FindingGroup, most_critical: int, reviews: Reviews) -> None:
    shown = group.examples[: most_critical if group.severity == "critical" else 1]
    for view in advised_once(finding_view(finding, reviews) for finding in shown):
        out.print()
        print_finding(out, view)
    if more := group.count - len(shown):
        told = {thread for finding in shown for thread in finding.threads}
        others = [t for finding in group.examples for t in finding.threads if t not in told][:3]
        such = f", such as in {listed(others)}" if others else ""
        out.print(plain(f"  ... and {more:,} more like it{such}.", "dim"))


def _print_threads(out: Console, index: AuditedCase, totals: Totals) -> None:
    numbers = ("effects", "re-runs", "gaps")
    rows = table("thread", "verdict", *numbers, numbers=numbers)
    for thread in index.threads(_MOST_THREADS):
        counts = (thread.effects, thread.reruns, thread.gaps)
        rows.add_row(plain(thread.thread), graded(thread.verdict), *map(str, counts))
    out.print(rows)
    if totals.threads > _MOST_THREADS:
        out.print(f"... and {counted(totals.threads - _MOST_THREADS, 'more thread')}, none worse.")
