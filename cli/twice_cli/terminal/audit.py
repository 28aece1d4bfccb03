"""An audit, for reading in a terminal."""

import shlex
from pathlib import Path

from rich.console import Console
from rich.text import Text

from twice_audit.cases import Index, Reviews, finding_groups
from twice_audit.model.base import Controls, Money, Source
from twice_audit.model.report import Totals
from twice_audit.model.summary import FindingGroup
from twice_audit.model.wording import counted, listed, money
from twice_cli.terminal.reviews import print_review_totals
from twice_cli.terminal.screen import console, graded, plain, print_finding, table

_MOST_GROUPS = 40
_MOST_THREADS = 20
# Money that went out twice is listed case by case; anything else by one example.
_MOST_CRITICAL = 10


def print_audit(name: str, index: Index, reviews: Reviews) -> None:
    out, totals = console(), index.totals()
    _print_totals(out, name, totals)
    print_review_totals(out, reviews)
    for source in index.sources():
        if source.controls:
            _print_controls(out, source, source.controls)
    groups = finding_groups(index, examples=_MOST_CRITICAL)
    for group in groups[:_MOST_GROUPS]:
        _print_group(out, group, _MOST_CRITICAL, reviews)
    if len(groups) > _MOST_GROUPS:
        out.print(f"\n... and {counted(len(groups) - _MOST_GROUPS, 'more kind')} of finding.")
    if not groups:
        out.print("\nNothing was found.")
    out.print()
    _print_threads(out, index, totals)
    out.print("\n`twice show THREAD` tells one thread's story; `--format csv` lists every finding.")


def print_digest(folder: Path, index: Index, reviews: Reviews) -> None:
    """The totals and the few worst findings."""
    out = console()
    out.print()
    _print_totals(out, folder.name, index.totals())
    for group in finding_groups(index, examples=2)[:2]:
        if group.severity != "info":
            _print_group(out, group, 2, reviews)
    out.print(plain(f"In full: twice audit {shlex.quote(str(folder))}", "dim"), soft_wrap=True)


def _print_totals(out: Console, name: str, totals: Totals) -> None:
    read = (
        counted(totals.threads, "thread"),
        counted(totals.checkpoints, "checkpoint"),
        counted(totals.spans, "span"),
        counted(totals.provider_records, "provider record"),
    )
    out.print(Text.assemble(plain(name, "bold"), ": ", ", ".join(read)))
    verdicts = (Text.assemble(f"{n:,} ", graded(word)) for word, n in totals.verdicts.items() if n)
    out.print(Text.assemble("Threads: ", Text(", ").join(verdicts)))
    confirmed = listed(money(Money(e.confirmed, e.currency)) for e in totals.excess if e.confirmed)
    possible = listed(money(Money(e.possible, e.currency)) for e in totals.excess if e.possible)
    if confirmed:
        out.print(Text.assemble("Overpaid: ", plain(confirmed, "bold red")))
    if possible:
        out.print(
            Text.assemble(
                f"Perhaps overpaid{' as well' * bool(confirmed)}: ", plain(possible, "yellow")
            )
        )
    if not totals.excess:
        seen = f"none in the {counted(totals.effects, 'effect')} seen"
        out.print(f"Overpaid: {seen if totals.effects else 'no effect was seen'}")


def _print_controls(out: Console, source: Source, controls: Controls) -> None:
    out.print()
    out.print(Text.assemble(plain(Path(source.location).name, "bold"), f" ({controls.format})"))
    rows = table("", "rows", "sums", numbers=("rows",))
    for name, tally in controls.tallies.items():
        rows.add_row(name, f"{tally.rows:,}", plain(", ".join(map(money, tally.sums))))
    out.print(rows)
    for note in source.notes:
        out.print(plain(note, "yellow"))


def _print_group(out: Console, group: FindingGroup, most_critical: int, reviews: Reviews) -> None:
    shown = group.examples[: most_critical if group.severity == "critical" else 1]
    for finding in shown:
        out.print()
        print_finding(out, finding, reviews.of(finding))
    if more := group.count - len(shown):
        told = {thread for finding in shown for thread in finding.threads}
        others = [t for finding in group.examples for t in finding.threads if t not in told][:3]
        such = f", such as in {listed(others)}" if others else ""
        out.print(plain(f"  ... and {more:,} more like it{such}.", "dim"))


def _print_threads(out: Console, index: Index, totals: Totals) -> None:
    numbers = ("effects", "re-runs", "gaps")
    rows = table("thread", "verdict", *numbers, numbers=numbers)
    for thread in index.threads(_MOST_THREADS):
        counts = (thread.effects, thread.reruns, thread.gaps)
        rows.add_row(plain(thread.thread), graded(thread.verdict), *map(str, counts))
    out.print(rows)
    if totals.threads > _MOST_THREADS:
        out.print(f"... and {counted(totals.threads - _MOST_THREADS, 'more thread')}, none worse.")
