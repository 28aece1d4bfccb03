"""Words beside a timeline's marks, wherever there is room for them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from twice_dashboard.app.theme import chart_text
from twice_report.formats import cause_label
from twice_report.timeline.facts import length_of
from twice_report.timeline.marks import Mark
from twice_report.timeline.scale import Scale

AXIS = (-0.02, 1.03)
# As shares of the time axis, on a page 1280 px wide.
_LETTER = 0.0062
_MARGIN = 0.006
_FEWEST_LETTERS = 12
_SIGNS = {"re-run": "↻", "duplicate": "◆", "possible duplicate": "◇"}


class Placed(NamedTuple):
    mark: Mark
    row: int
    left: float
    right: float


def labels(row: Sequence[Placed]) -> Iterator[dict[str, Any]]:
    """Plotly annotations. Re-runs and duplicates have first call on the room between marks."""
    edges = [AXIS[0], *(edge for each in row for edge in (each.left, each.right)), AXIS[1]]
    rooms = [right - left for left, right in zip(edges[::2], edges[1::2], strict=True)]
    for number, placed in sorted(enumerate(row), key=lambda pair: not pair[1].mark.flag):
        for text in _wordings(placed.mark, rooms[number + 1]):
            needed = _room_for(text)
            is_plain = placed.mark.is_timed and not (placed.mark.flag or placed.mark.is_open)
            if is_plain and needed <= placed.right - placed.left:
                yield _label(placed, text, placed.left + _MARGIN / 2, "left")
            elif needed <= rooms[number + 1]:
                rooms[number + 1] -= needed
                yield _label(placed, text, placed.right + _MARGIN, "left")
            # To the left, a label could be taken for that of the mark before.
            elif needed * (1 if number == 0 or placed.mark.flag else 3) <= rooms[number]:
                rooms[number] -= needed
                yield _label(placed, text, placed.left - _MARGIN, "right")
            else:
                continue
            break


def usable_width(marks: Sequence[Mark], scale: Scale) -> float:
    """How far along the axis marks may reach, so that no re-run's label is cut off."""
    limits = (
        (AXIS[1] - _room_for(_wordings(mark, 0)[0]) - _MARGIN) / max(scale.place(mark.end), _MARGIN)
        for mark in marks
        if mark.flag
    )
    return min([1, *limits])


def alert(mark: Mark) -> str:
    """Its flag, with any cause in words that need no knowledge of LangGraph."""
    return f"{mark.flag}: {cause_label(mark.cause)}" if mark.cause else mark.flag or ""


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _room_for(text: str) -> float:
    return len(text) * _LETTER + 2 * _MARGIN


def _wordings(mark: Mark, room: float) -> list[str]:
    """Longest first."""
    if mark.flag:
        sign = _SIGNS[mark.flag]
        ending = "" if mark.outcome in ("finished", "applied", "") else f", {mark.outcome}"
        return [f"{sign} {alert(mark)}{ending}", f"{sign} {mark.flag}", sign]
    match mark.kind:
        case "checkpoint":
            wordings = [mark.outcome]
        case "trail entry" | "record":
            letters = int((room - 2 * _MARGIN) / _LETTER)
            wordings = [shortened(mark.title, min(max(letters, _FEWEST_LETTERS), 60))]
        case "execution" if mark.outcome == "finished":
            wordings = [length_of(mark)]
        case "execution" | "request":
            wordings = [mark.outcome]
        case _:
            title = shortened(mark.title, 30)
            wordings = [title] if mark.outcome == "finished" else [f"{title}, {mark.outcome}"]
    return [text for text in wordings if text]


def _label(placed: Placed, text: str, x: float, anchor: str) -> dict[str, Any]:
    shown = f"<b>{chart_text(text)}</b>" if placed.mark.flag else chart_text(text)
    place = {"x": x, "y": placed.row, "xanchor": anchor}
    return {"text": shown, "showarrow": False, "font": {"size": 12}, **place}
