"""Marks sorted into lanes, a stretch of the thread at a time."""

from collections.abc import Sequence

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
