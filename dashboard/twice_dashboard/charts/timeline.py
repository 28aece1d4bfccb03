"""A stretch of a thread's timeline, in lanes, with words beside its marks where there is room."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go

from twice_audit.model.wording import duration, moment
from twice_dashboard.app.theme import COLOURS, chart_text
from twice_report.text import shortened
from twice_report.timeline.layout import Lane, Scale, lanes
from twice_report.timeline.marks import Mark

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


class Look(NamedTuple):
    tone: str
    opacity: float = 0.3
    pattern: str = ""


# In the legend's order. Labels and patterns say all that the colours do.
_LOOKS = {
    "done": Look("note"),
    "paused": Look("plain"),
    "failed or unknown": Look("bad", 0.15),
    "no end on record": Look("bad", 0.1, "|"),
    "no span: time not known": Look("plain", 0.05, "."),
    "re-run": Look("warn", 0.25, "/"),
    "possible duplicate": Look("bad", 0.2, "x"),
    "duplicate": Look("bad", 0.6, "x"),
}
_WENT_WELL = ("finished", "applied", "replayed", "")
_POINTS = {"checkpoint": "circle", "trail entry": "square", "record": "diamond"}
_ROW_PIXELS = 27
_AXIS_PIXELS = 72
_NARROWEST_BAR = 0.006
_TICK_SPACING = 0.13
_LONGEST_LANE_NAME = 32


def timeline_figure(marks: Sequence[Mark], selected: str | None = None) -> go.Figure:
    """Each point's `customdata` is its mark's place in `marks`."""
    instants = [time for mark in marks for time in (mark.start, mark.end)]
    scale = Scale(instants, usable_width(marks, Scale(instants)))
    in_lanes = lanes(marks)
    rows = [
        [_place(mark, number, scale) for mark in row]
        for number, row in enumerate(row for lane in in_lanes for row in lane.rows)
    ]
    placed = [each for row in rows for each in row]
    numbers = {mark.id: number for number, mark in enumerate(marks)}
    above = _ROW_PIXELS if scale.folds else 0
    layout = {
        "height": len(rows) * _ROW_PIXELS + above + _AXIS_PIXELS,
        "margin": {"l": 0, "r": 0, "t": above, "b": _AXIS_PIXELS},
        "barmode": "overlay",
        "dragmode": False,
        "hovermode": "closest",
        "hoverlabel": {"align": "left"},
        "showlegend": True,
        "legend": {"yref": "container", "y": 0, "itemclick": False, "itemdoubleclick": False},
        "xaxis": _time_axis(scale),
        "yaxis": _lane_axis(in_lanes, len(rows)),
        "shapes": [
            *_bands(in_lanes),
            *(_column(scale.place(start), scale.place(end)) for start, end in scale.folds),
            *(_ring(each) for each in placed if each.mark.id == selected),
        ],
        "annotations": [*_fold_labels(scale), *(label for row in rows for label in labels(row))],
    }
    return go.Figure([*_bars(placed, numbers), _points(placed, numbers)], layout)


def _place(mark: Mark, row: int, scale: Scale) -> Placed:
    left, right = scale.place(mark.start), scale.place(mark.end)
    if mark.kind in _POINTS:
        return Placed(mark, row, left - _NARROWEST_BAR, left + _NARROWEST_BAR)
    return Placed(mark, row, left, max(right, left + _NARROWEST_BAR))


def _look(mark: Mark) -> str:
    if mark.flag:
        return mark.flag
    if not mark.is_timed:
        return "no span: time not known"
    if mark.is_open:
        return "no end on record"
    if mark.outcome in _WENT_WELL:
        return "done"
    return "paused" if mark.outcome == "paused" else "failed or unknown"


def _bars(placed: list[Placed], numbers: dict[str, int]) -> Iterator[go.Bar]:
    by_look: defaultdict[str, list[Placed]] = defaultdict(list)
    for each in placed:
        if each.mark.kind not in _POINTS:
            by_look[_look(each.mark)].append(each)
    for name, (tone, opacity, pattern) in _LOOKS.items():
        if bars := by_look[name]:
            yield go.Bar(
                name=name,
                orientation="h",
                base=[bar.left for bar in bars],
                x=[bar.right - bar.left for bar in bars],
                width=0.66,
                marker={
                    "color": _tint(tone, opacity),
                    "line": {"color": COLOURS[tone], "width": 1},
                    "cornerradius": 3,
                    "pattern": {
                        "shape": pattern,
                        "fillmode": "overlay",
                        "fgcolor": COLOURS[tone],
                        "fgopacity": 0.9,
                        "size": 6,
                    },
                },
                **_selectable(bars, numbers),
            )


def _points(placed: list[Placed], numbers: dict[str, int]) -> go.Scatter:
    points = [each for each in placed if each.mark.kind in _POINTS]
    marks = [point.mark for point in points]
    return go.Scatter(
        mode="markers",
        showlegend=False,
        x=[(point.left + point.right) / 2 for point in points],
        marker={
            "symbol": [_POINTS[mark.kind] for mark in marks],
            "color": [COLOURS["bad" if mark.flag else "plain"] for mark in marks],
            "size": [12 if mark.flag else 9 for mark in marks],
            "opacity": 1,
            "line": {"width": 0},
        },
        **_selectable(points, numbers),
    )


def _selectable(placed: list[Placed], numbers: dict[str, int]) -> dict[str, Any]:
    return {
        "y": [each.row for each in placed],
        "customdata": [numbers[each.mark.id] for each in placed],
        "hovertext": [_tooltip(each.mark) for each in placed],
        "hoverinfo": "text",
        "unselected": {"marker": {"opacity": 1}},
    }


def _tooltip(mark: Mark) -> str:
    details = ", ".join(filter(None, (mark.kind, mark.outcome, mark.length, mark.alert)))
    return f"<b>{chart_text(shortened(mark.title, 80))}</b><br>{chart_text(details)}"


def _time_axis(scale: Scale) -> dict[str, Any]:
    """The clock at the start and after each fold, and the time since then in between."""
    origins = [scale.instants[0], *(fold.end for fold in scale.folds)]
    ticks: dict[float, str] = {}

    def tick(time: int, text: str) -> None:
        if all(abs(scale.place(time) - other) >= _TICK_SPACING for other in ticks):
            ticks[scale.place(time)] = text

    for origin in origins:
        tick(origin, moment(origin).replace(" ", "<br>", 1))
    for time in scale.instants:
        tick(time, f"+{duration(time - max(origin for origin in origins if origin <= time))}")
    return {
        "range": AXIS,
        "tickvals": list(ticks),
        "ticktext": list(ticks.values()),
        "tickangle": 0,
        "showgrid": True,
        "fixedrange": True,
    }


def _lane_axis(in_lanes: list[Lane], rows: int) -> dict[str, Any]:
    names = (
        lane.name if not number else "" for lane in in_lanes for number in range(len(lane.rows))
    )
    return {
        "range": [rows - 0.5, -0.5],
        "tickvals": list(range(rows)),
        "ticktext": [chart_text(shortened(name, _LONGEST_LANE_NAME)) for name in names],
        "tickfont": {"size": 13},
        "showgrid": False,
        "fixedrange": True,
    }


def _bands(in_lanes: list[Lane]) -> Iterator[dict[str, Any]]:
    """Every other kind of lane is shaded."""
    kinds = [lane.kind for lane in in_lanes for _ in lane.rows]
    for kind in list(dict.fromkeys(kinds))[::2]:
        top = kinds.index(kind) - 0.5
        yield _box(0, 1, top, top + kinds.count(kind), xref="paper", fillcolor=_tint("plain", 0.08))


def _column(left: float, right: float) -> dict[str, Any]:
    edge = {"color": COLOURS["plain"], "width": 1, "dash": "dot"}
    inset = (right - left) / 8
    fill = _tint("plain", 0.14)
    return _box(left + inset, right - inset, 0, 1, yref="paper", fillcolor=fill, line=edge)


def _ring(around: Placed) -> dict[str, Any]:
    edge = {"color": COLOURS["note"], "width": 2.5}
    top, bottom = around.row - 0.46, around.row + 0.46
    return _box(around.left - 0.004, around.right + 0.004, top, bottom, line=edge)


def _box(x0: float, x1: float, y0: float, y1: float, **style: object) -> dict[str, Any]:
    corners = {"x0": x0, "x1": x1, "y0": y0, "y1": y1}
    return {"type": "rect", "layer": "below", "line": {"width": 0}, **corners, **style}


def _fold_labels(scale: Scale) -> Iterator[dict[str, Any]]:
    for start, end in scale.folds:
        yield {
            "text": f"<b>⋯ {duration(end - start)} ⋯</b>",
            "x": (scale.place(start) + scale.place(end)) / 2,
            "y": 1,
            "yref": "paper",
            "yanchor": "bottom",
            "showarrow": False,
        }


def _tint(tone: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(COLOURS[tone][1:])
    return f"rgba({red}, {green}, {blue}, {opacity})"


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


def _room_for(text: str) -> float:
    return len(text) * _LETTER + 2 * _MARGIN


def _wordings(mark: Mark, room: float) -> list[str]:
    """Longest first."""
    if mark.flag:
        sign = _SIGNS[mark.flag]
        ending = "" if mark.outcome in ("finished", "applied", "") else f", {mark.outcome}"
        return [f"{sign} {mark.alert}{ending}", f"{sign} {mark.flag}", sign]
    match mark.kind:
        case "checkpoint":
            wordings = [mark.outcome]
        case "trail entry" | "record":
            letters = int((room - 2 * _MARGIN) / _LETTER)
            wordings = [shortened(mark.title, min(max(letters, _FEWEST_LETTERS), 60))]
        case "execution" if mark.outcome == "finished":
            wordings = [mark.length]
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
