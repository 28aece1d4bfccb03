"""Where marks go: in lanes, a stretch at a time, on a scale that suits milliseconds and days."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from twice_report.timeline.marks import Kind, Mark

# As many marks as can be told apart across a page.
STRETCH = 120
_MOST_ROWS = 8
_MOST_TRAIL_ROWS = 3
_MOST_CARRIED = 20
# From top to bottom, each with the name of its lanes.
_NAMES: dict[Kind, str] = {
    "invocation": "Invocations",
    "execution": "{}",
    "call": "Calls: {}",
    "request": "Requests: {}",
    "record": "Provider's log",
    "checkpoint": "Checkpoints",
    "trail entry": "Trail",
}
_SHORTEST_FOLD = 10**9
_MOST_FOLDS = 8
# Where all the time that is not folded is 1 wide: a fold, and what the other steps share evenly.
_FOLD_WIDTH = 0.2
_WIDENING = 0.8


class Lane(Struct, frozen=True):
    kind: Kind
    name: str
    # Marks that ran at the same time are in different rows, as far as there is room.
    rows: list[list[Mark]]


def stretch(marks: Sequence[Mark], number: int) -> list[Mark]:
    """The marks that begin in one stretch, after the earlier ones that reach into it."""
    first, after = number * STRETCH, (number + 1) * STRETCH
    start = marks[first].start
    carried = [mark for mark in marks[:first] if mark.end > start][:_MOST_CARRIED]
    shown = [*(replace(mark, start=start) for mark in carried), *marks[first:after]]
    if after < len(marks):
        return [replace(mark, end=min(mark.end, marks[after].start)) for mark in shown]
    return shown


def lanes(marks: Sequence[Mark]) -> list[Lane]:
    """Of one kind, in the order in which they begin."""
    found: dict[tuple[Kind, str], Lane] = {}
    for mark in marks:
        name = _NAMES[mark.kind].format(mark.lane)
        rows = found.setdefault((mark.kind, name), Lane(mark.kind, name, [])).rows
        _row_for(mark, rows).append(mark)
    return sorted(found.values(), key=lambda lane: list(_NAMES).index(lane.kind))


def _row_for(mark: Mark, rows: list[list[Mark]]) -> list[Mark]:
    """A re-run follows its earlier execution if it can."""
    if free := [row for row in rows if row[-1].end < mark.start]:
        return min(free, key=lambda row: row[-1].work != mark.work)
    if len(rows) < (_MOST_TRAIL_ROWS if mark.kind == "trail entry" else _MOST_ROWS):
        rows.append([])
    return min(rows, key=len)


class Fold(NamedTuple):
    start: int
    end: int


class Scale:
    """Places instants from 0 to `width`, with long waits folded and short steps widened."""

    def __init__(self, instants: Iterable[int], width: float = 1) -> None:
        self.instants = sorted(set(instants))
        steps = [Fold(*pair) for pair in pairwise(self.instants)]
        self.folds = _long_waits(steps)
        rest = sum(end - start for start, end in steps if (start, end) not in self.folds) or 1
        extra = _WIDENING / max(len(steps), 1)
        widths = [
            _FOLD_WIDTH if step in self.folds else extra + (step.end - step.start) / rest
            for step in steps
        ]
        total = sum(widths) or 1
        places = (width * place / total for place in accumulate(widths, initial=0.0))
        self._places = dict(zip(self.instants, places, strict=False))

    def place(self, instant: int) -> float:
        return self._places[instant]


def _long_waits(steps: list[Fold]) -> list[Fold]:
    """As many of the longest as can be, if each would dwarf all that is left."""
    longest = sorted(steps, key=lambda step: step.start - step.end)[:_MOST_FOLDS]
    rest = sum(end - start for start, end in steps)
    count = 0
    for number, (start, end) in enumerate(longest, 1):
        rest -= end - start
        if end - start >= max(_SHORTEST_FOLD, rest / 2):
            count = number
    return sorted(longest[:count])
