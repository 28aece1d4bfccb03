"""`twice compare`."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from twice_audit.cases import Case, Group, compare_rules
from twice_audit.model.comparisons import STANDINGS, Held, Pair, Side, Step, ThreadComparison
from twice_audit.model.errors import AuditError
from twice_audit.model.wording import counted, excess_words, listed
from twice_cli import evidence
from twice_cli.terminal import (
    console,
    graded,
    plain,
    print_heading,
    print_indented,
    print_trace,
    progress_display,
    table,
)
from twice_report import comparisons as words
from twice_report.comparisons import Choice, names
from twice_report.overview import Headline, headline
from twice_report.story import grounds

_MOST_STEPS = 100
_STYLES = {"new": "bold red", "remains": "bold red", "untested": "yellow", "fixed": "green"}


def compare(
    thread: Annotated[
        str | None,
        typer.Argument(metavar="[THREAD]", help="Leave it out to compare by rule."),
    ] = None,
    other_thread: Annotated[
        str | None, typer.Argument(metavar="[OTHER_THREAD]", help="[default: THREAD]")
    ] = None,
    case: evidence.CaseOption = None,
    other_case: Annotated[
        str | None, typer.Option(metavar="CASE", help="The other side's.  [default: the same]")
    ] = None,
    version: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the threads of this code version.")
    ] = None,
    other_version: Annotated[
        str | None, typer.Option(metavar="NAME", help="The same, for the other side.")
    ] = None,
    checkpoints: evidence.Checkpoints = None,
    spans: evidence.Spans = None,
    provider_logs: evidence.ProviderLogs = None,
) -> None:
    """The first side is taken as before a change, and the other as after it. The flags that name
    evidence do not apply to --other-case.
    """
    if thread is not None and (version, other_version) != (None, None):
        raise AuditError("Compare threads or code versions, not both. Leave out one or the other.")
    other_thread = thread if other_thread is None else other_thread
    parts = (version, other_version) if thread is None else (thread, other_thread)
    first = evidence.named_case(case, checkpoints, spans, provider_logs)
    second = first if other_case is None else evidence.named_case(other_case)
    if first == second and (parts[0] == parts[1] or None in parts):
        raise AuditError(
            "There is nothing to compare with. Name two threads, or --other-case, "
            "or both --version and --other-version."
        )
    one, other = names(*map(Choice, _case_names(first, second), parts))
    with ExitStack() as opened:
        ours = opened.enter_context(evidence.audited(first))
        theirs = ours if first == second else opened.enter_context(evidence.audited(second))
        if thread is not None and other_thread is not None:
            sides = []
            for name, found, index, id in (
                (one, first, ours, thread),
                (other, second, theirs, other_thread),
            ):
                try:
                    sides.append(Side(name, index.thread(id)))
                except AuditError as error:
                    raise AuditError(f"{found.folder or found.name}: {error}") from error
            print_threads(sides[0], sides[1], ours.compare(sides[0], theirs, sides[1]))
        else:
            with progress_display() as progress:
                before = ours.by_rule(one, version, progress)
                after = theirs.by_rule(other, other_version, progress)
            print_rules(before, after)


def _case_names(first: Case, second: Case) -> tuple[str, str]:
    """Two apps' cases may both be called `.twice`."""
    if first.name == second.name and first != second:
        return "the first case", "the other case"
    return first.name, second.name


def print_threads(left: Side, right: Side, comparison: ThreadComparison) -> None:
    out = console()
    for name, report in (left, right):
        version = f", code version {report.summary.version}" if report.summary.version else ""
        about = plain(f", {grounds(report)}{version}")
        out.print(Text.assemble(plain(name, "bold"), ": ", graded(report.verdict), about))
    if comparison.parting:
        _print_parting(out, comparison.parting, left.name, right.name)
    for amounts in (each for each in comparison.amounts if any(each.traces)):
        print_heading(out, "Behind the amounts")
        for side, trace in zip((left, right), amounts.traces, strict=True):
            if trace:
                print_trace(out, f"{side.name}, {trace.path}", trace)
    print_heading(out, "What differs")
    topic = None
    for difference in comparison.differences:
        margin, topic = "" if difference.topic == topic else difference.topic, difference.topic
        print_indented(out, plain(difference.text), f"{margin:<13}")
    if not comparison.differences:
        out.print(f"Nothing that was compared: {words.NOTHING_DIFFERS.lower()}")
    if left_out := words.left_out(comparison):
        out.print(plain(left_out, "dim"))
    _print_limits(out, comparison.limits)
    print_heading(out, "Step by step", "- only on the left, + only on the right, ~ different")
    _print_pairs(out, comparison.pairs, left.name, right.name)


def print_rules(before: Group, after: Group) -> None:
    out, comparison = console(), compare_rules(before, after)
    for group in (before, after):
        out.print(
            Text.assemble(plain(group.name, "bold"), ": ", plain(_totals(headline(group.totals))))
        )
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


def _print_parting(out: Console, pair: Pair, left: str, right: str) -> None:
    print_heading(out, "Where they part")
    out.print(plain(words.parting_words(pair, left, right), "bold"))
    rows = _table(left, right, "")
    if not pair.outside:
        rows.add_row("", _cell(pair.left), _cell(pair.right))
    for each in pair.values:
        rows.add_row(plain(each.path, "cyan"), _value(each.left), _value(each.right))
    if rows.rows:
        out.print(rows)
    if unlisted := words.unlisted(pair):
        out.print(unlisted, style="dim")


def _print_pairs(out: Console, pairs: tuple[Pair, ...], left: str, right: str) -> None:
    rows = _table(left, right, " ", "node")
    shown = pairs if len(pairs) <= _MOST_STEPS else [p for p in pairs if p.is_different]
    for pair in shown[:_MOST_STEPS]:
        sign = "+" if not pair.sides[0] else "-" if not pair.sides[1] else "~" * pair.is_different
        cells = (plain(words.label(pair)), _cell(pair.left), _cell(pair.right))
        rows.add_row(sign, *cells, style="" if pair.is_different else "dim")
        for each in pair.values:
            rows.add_row("", plain(f"  {each.path}", "cyan"), _value(each.left), _value(each.right))
        if unlisted := words.unlisted(pair):
            rows.add_row("", plain(f"  {unlisted}", "dim"))
    out.print(rows)
    if len(pairs) > _MOST_STEPS:
        more = len(shown[_MOST_STEPS:])
        left_out = f"{len(pairs) - len(shown):,} steps that are alike and {more:,} that are not"
        out.print(f"... {left_out} are left out; `twice dashboard` has them all.", style="dim")


def _table(left: str, right: str, *headers: str) -> Table:
    rows = table(*headers, "", "")
    rows.columns[-2].header, rows.columns[-1].header = plain(left), plain(right)
    return rows


def _cell(step: Step | None) -> Text:
    lines = (words.runs_of(step), *words.requests_of(step)) if step else ()
    return Text("\n").join(map(plain, lines))


def _value(held: Held | None) -> Text:
    if not held:
        return plain("(none)", "dim")
    return Text("\n").join(filter(None, (plain(held.text), plain(words.written_by(held), "dim"))))


def _totals(told: Headline) -> str:
    totals = told.totals
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in told.verdicts.items())
    threads = f"{counted(totals.threads, 'thread')} ({verdicts or 'none'})"
    overpaid = listed(excess_words(totals.excess))
    parts = (threads, counted(totals.effects, "effect"), overpaid and f"overpaid {overpaid}")
    return ", ".join(filter(None, parts))
