"""Headings, hanging indents and long lists, for output that has several parts."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.text import Text

from twice_cli.terminal.screen import plain

Item = TypeVar("Item")
_NARROWEST = 20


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
