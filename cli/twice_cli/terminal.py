"""The console, and the styles, sections and progress that all commands share."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from twice_audit.model.progress import Progress
from twice_audit.model.values import Trace
from twice_audit.model.wording import in_words, listed
from twice_report import traces as words
from twice_report.findings import FindingView
from twice_report.overview import Headline
from twice_report.text import one_line

# Colour only repeats what the word says.
COLOURS = {
    "critical": "bold red",
    "incident": "bold red",
    "warning": "yellow",
    "at-risk": "yellow",
    "info": "cyan",
    "inconclusive": "cyan",
    "clean": "green",
}
_WIDEST = 110
Item = TypeVar("Item")
_NARROWEST = 20
_QUIET_SECONDS = 0.5
# In a log, where a line cannot be rewritten.
_SECONDS_BETWEEN_LINES = 5.0
_CLEAR_LINE = "\r\x1b[K"


def console(*, stderr: bool = False) -> Console:
    """Takes no text for markup. Output to a file or a pipe is as wide as a wide terminal."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    made.width = min(made.width, _WIDEST) if made.is_terminal else _WIDEST
    return made


def plain(text: object, style: str = "") -> Text:
    return Text(one_line(str(text)), style)


def graded(word: str) -> Text:
    """A severity or a verdict."""
    return Text(word, COLOURS[word])


def table(*headers: str, numbers: tuple[str, ...] = ()) -> Table:
    made = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        made.add_column(header, justify="right" if header in numbers else "left", overflow="fold")
    return made


def print_finding(out: Console, view: FindingView, *, with_threads: bool = True) -> None:
    finding = view.finding
    label = Text.assemble(graded(finding.severity), "  ", (finding.rule, "bold"))
    if finding.certainty == "possible":
        label.append(" (possible)")
    if with_threads and finding.threads:
        label.append_text(plain(f"  {listed(finding.threads)}"))
    out.print(label)
    told = plain(f"{finding.what} {finding.why}".strip())
    for line in filter(None, (told, plain(finding.fix, "dim"), plain(view.review, "magenta"))):
        out.print(Padding(line, (0, 0, 0, 2), expand=False))


def print_review_totals(out: Console, headline: Headline) -> None:
    if headline.recovered:
        out.print(Text.assemble("Recovered: ", plain(in_words(headline.recovered), "bold green")))
    if headline.reviewed:
        out.print(f"Reviewed: {headline.reviewed}")


def print_heading(out: Console, title: str, note: str = "") -> None:
    out.print()
    out.print(Text.assemble((title, "bold underline"), plain(note and f"  {note}", "dim")))


def print_indented(out: Console, text: Text, margin: str) -> None:
    """The margin leads the first line, and the others wrap beneath the text."""
    for line in text.wrap(out, max(out.width - len(margin), _NARROWEST)):
        line.rstrip()
        out.print(Text.assemble(plain(margin, "dim"), line), soft_wrap=True)
        margin = " " * len(margin)


def abridged(
    out: Console, items: Sequence[Item], most: int, matters: Callable[[Item], bool] | None = None
) -> Iterator[Item]:
    """Of too many: the first, the last and those that matter, with a line for each omission."""
    if len(items) <= most:
        yield from items
        return
    third = most // 3
    mattering = [place for place, item in enumerate(items) if matters and matters(item)]
    before = -1
    for place in sorted({*range(third), *mattering[:third], *range(len(items))[-third:]}):
        if skipped := place - before - 1:
            out.print(f"  ... {skipped:,} left out; `twice dashboard` has them all.", style="dim")
        before = place
        yield items[place]


@contextmanager
def progress_display() -> Iterator[Progress]:
    """On standard error, and only once the work has proved long."""
    live = sys.stderr.isatty()
    pause = 0.1 if live else _SECONDS_BETWEEN_LINES
    due = time.monotonic() + max(pause, _QUIET_SECONDS)

    def show(stage: str, done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + pause
            amount = f"{done:,} of {total:,} ({done / total:.0%})" if total else f"{done:,}"
            _say(f"{one_line(stage)}: {amount}", live)

    try:
        yield show
    finally:
        if live:
            _say("", live)


@contextmanager
def working(what: str) -> Iterator[None]:
    """For work of a few seconds that cannot say how far it is."""
    with progress_display():
        if sys.stderr.isatty():
            _say(f"{what} ...", live=True)
        yield


def _say(text: str, live: bool) -> None:
    sys.stderr.write(f"{_CLEAR_LINE}{text}" if live else f"{text}\n")
    sys.stderr.flush()


def print_trace(out: Console, title: str, trace: Trace) -> None:
    out.print(plain(f"{title}: {trace.value}", "bold"))
    print_indented(out, plain(words.conclusion(trace), "cyan"), "  ")
    for hop, told in words.course(trace) if len(trace.hops) > 1 else ():
        print_indented(out, plain(told), f"    step {hop.step:<4}")
    for lead in trace.leads:
        told = f"{words.LEADS[lead.kind]}: {lead.path} = {lead.value}"
        print_indented(out, plain(told, "dim"), "  ")
