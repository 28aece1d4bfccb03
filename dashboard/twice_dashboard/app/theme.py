"""Colours, for Streamlit and for charts. style.css has the same tones for text."""

from typing import Any, NamedTuple

import plotly.graph_objects as go
import streamlit as st
from markupsafe import escape

from twice_report.text import one_line


class Grade(NamedTuple):
    tone: str
    shape: str


# Each severity and verdict. The shape and the word say all that the colour does.
GRADES = {
    **dict.fromkeys(("critical", "incident"), Grade("bad", "◆")),
    **dict.fromkeys(("warning", "at-risk"), Grade("warn", "▲")),
    "info": Grade("note", "●"),
    "inconclusive": Grade("note", "?"),
    "clean": Grade("good", "✓"),
}
# Middle tones, which stand out from both backgrounds: the server is not told of a change of theme.
COLOURS = {
    "bad": "#e5484d",
    "warn": "#d98a0b",
    "note": "#5b8def",
    "good": "#2f9e6b",
    "plain": "#8891a1",
}
_CLEAR = "rgba(0, 0, 0, 0)"
_GRID = "rgba(136, 145, 161, 0.2)"
_AXIS = {"gridcolor": _GRID, "linecolor": _GRID, "zeroline": False, "automargin": True}
TEMPLATE = go.layout.Template(
    layout={
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        "colorway": list(COLOURS.values()),
        "margin": {"l": 0, "r": 0, "t": 8, "b": 0},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "bgcolor": _CLEAR},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)
CHART_CONFIG = {"displayModeBar": False}

STREAMLIT_THEME = {
    "theme.baseFontSize": 15,
    "theme.baseRadius": "6px",
    "theme.showWidgetBorder": True,
    "theme.light.primaryColor": "#3451b2",
    "theme.light.backgroundColor": "#f8f9fb",
    "theme.light.secondaryBackgroundColor": "#ffffff",
    "theme.light.textColor": "#1c2230",
    "theme.light.borderColor": "#dde1e8",
    "theme.dark.primaryColor": "#5b7fe8",
    "theme.dark.backgroundColor": "#101319",
    "theme.dark.secondaryBackgroundColor": "#181c25",
    "theme.dark.textColor": "#e6e9ef",
    "theme.dark.borderColor": "#2c3340",
}


def chart_text(text: str) -> str:
    """Users' text for a label or a tooltip, where plotly would read HTML and `%{...}`."""
    return str(escape(one_line(text))).replace("%", "&#37;")


def chart(figure: go.Figure, key: str) -> Any:
    """Returns the `customdata` of the point that was clicked, if one was."""
    figure.update_layout(template=TEMPLATE)
    # Streamlit colours the text to suit the theme.
    event = st.plotly_chart(
        figure, key=key, config=CHART_CONFIG, on_select="rerun", selection_mode="points"
    )
    return next((point.get("customdata") for point in event["selection"]["points"]), None)
