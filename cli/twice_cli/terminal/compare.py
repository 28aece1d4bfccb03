"""Comparisons, for reading in a terminal."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from twice_audit.cases import STANDINGS, Group, Pair, Side, Step, compare_rules, compare_threads
from twice_audit.model.base import Money
from twice_audit.model.findings import VERDICTS
from twice_audit.model.wording import counted, listed, money
from twice_cli.terminal.screen import console, graded, plain, table
from twice_cli.terminal.sections import print_heading, print_indented
from twice_report.step_words import requests_of, runs_of
from twice_report.story import grounds

_MOST_STEPS = 100
_STYLES = {"new": "bold red", "remains": "bold red", "untested": "yellow", "fixed": "green"}


def print_threads(left: Side, right: Side) -> None:
    out, comparison = console(), compare_threads(left, right)
    for name, report in (left, right):
        version = f", code version {report.summary.version}" if report.summary.version else ""
        about = plain(f", {grounds(report)}{version}")
        out.print(Text.assemble(plain(name, "bold"), ": ", graded(report.verdict), about))
    print_heading(out, "What differs")
    topic = None
    for difference in comparison.differences:
        margin, topic = "" if difference.topic == topic else difference.topic, difference.topic
        print_indented(out, plain(difference.text), f"{margin:<13}")
    if not comparison.differences:
        out.print("Nothing that was compared: steps, re-runs, effects, keys and checkpoints.")
    _print_limits(out, comparison.limits)
    print_heading(out, "Step by step", "- only on the left, + only on the right, ~ different")
    _print_pairs(out, comparison.pairs, left.name, right.name)


def print_rules(before: Group, after: Group) -> None:
    out, comparison = console(), compare_rules(before, after)
    for group in (before, after):
        out.print(Text.assemble(plain(group.name, "bold"), ": ", plain(_totals(group))))
    out.print()
    out.print(plain(comparison.headline))
    _print_limits(out, comparison.limits)
    for change in comparison.changes:
        counts = f"  {change.before:,} -> {change.after:,}  "
        label = STANDINGS[change.standing] if change.standing else ""
        standing = (label, _STYLES.get(change.standing or "", ""))
        line = Text.assemble(graded(change.severity), "  ", (change.rule, "bold"), counts, standing)
        line.rstrip()
        out.print()
        out.print(line)
        for note in change.notes:
            example = f" See {note.example}." if note.example else ""
            print_indented(out, plain(note.text + example), "  ")
        if change.notes_left_out:
            out.print(f"  ... and {change.notes_left_out:,} more, none worse.")


def _print_limits(out: Console, limits: Iterable[str]) -> None:
    for limit in limits:
        print_indented(out, plain(limit, "cyan"), f"{'Not seen':<13}")


def _print_pairs(out: Console, pairs: tuple[Pair, ...], left: str, right: str) -> None:
    rows = table(" ", "node", "", "")
    rows.columns[2].header, rows.columns[3].header = plain(left), plain(right)
    shown = pairs if len(pairs) <= _MOST_STEPS else [p for p in pairs if p.is_different]
    for pair in shown[:_MOST_STEPS]:
        sign = "+" if not pair.left else "-" if not pair.right else "~" * pair.is_different
        cells = (plain(pair.work.label), _cell(pair.left), _cell(pair.right))
        rows.add_row(sign, *cells, style="" if pair.is_different else "dim")
    out.print(rows)
    if len(pairs) > _MOST_STEPS:
        more = len(shown[_MOST_STEPS:])
        left_out = f"{len(pairs) - len(shown):,} steps that are alike and {more:,} that are not"
        out.print(f"... {left_out} are left out; `twice dashboard` has them all.", style="dim")


def _cell(step: Step | None) -> Text:
    return Text("\n").join(map(plain, (runs_of(step), *requests_of(step)) if step else ()))


def _totals(group: Group) -> str:
    census = group.census
    verdicts = ", ".join(f"{census.verdicts[v]:,} {v}" for v in VERDICTS if census.verdicts[v])
    overpaid = listed(
        how + money(Money(amount, part.currency))
        for part in census.excess
        for how, amount in (("", part.confirmed), ("perhaps ", part.possible))
        if amount
    )
    told = f"{counted(census.threads, 'thread')} ({verdicts or 'none'})"
    return f"{told}, {counted(census.effects, 'effect')}" + f", overpaid {overpaid}" * bool(
        overpaid
    )
