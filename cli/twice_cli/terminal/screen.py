"""The console, and the few styles that all commands share."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from twice_audit.model.findings import Finding
from twice_audit.model.reviews import Standing
from twice_audit.model.wording import listed
from twice_report.review_words import standing_words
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


def print_finding(
    out: Console, finding: Finding, standing: Standing | None, *, with_threads: bool = True
) -> None:
    label = Text.assemble(graded(finding.severity), "  ", (finding.rule, "bold"))
    if finding.certainty == "possible":
        label.append(" (possible)")
    if with_threads and finding.threads:
        label.append_text(plain(f"  {listed(finding.threads)}"))
    out.print(label)
    review = plain(standing_words(standing), "magenta") if standing else None
    for line in (plain(f"{finding.what} {finding.why}".strip()), plain(finding.fix, "dim"), review):
        if line:
            out.print(Padding(line, (0, 0, 0, 2), expand=False))
