"""Findings over time."""

import plotly.graph_objects as go

from twice_audit.model.findings import SEVERITIES
from twice_audit.model.summary import Summary
from twice_audit.model.wording import as_datetime, duration
from twice_dashboard.app.theme import COLOURS, GRADES
from twice_report.formats import grade_name

_PATTERNS = {"critical": "", "warning": "/", "info": "."}
# The axis has room for at least this many, so that a lone bar does not fill the chart.
_FEWEST_BARS = 20


def findings_over_time(summary: Summary) -> go.Figure:
    """Each bar's `customdata` is its place in `summary.over_time`."""
    intervals = summary.over_time
    width = intervals[0].end - intervals[0].start
    figure = go.Figure()
    for severity in SEVERITIES:
        own = {place: each for place, each in enumerate(intervals) if each.severity == severity}
        colour = COLOURS[GRADES[severity].tone]
        figure.add_bar(
            name=grade_name(severity),
            x=[_utc(each.start + width // 2) for each in own.values()],
            y=[each.count for each in own.values()],
            width=width / 1e6 * 0.85,
            customdata=list(own),
            marker_color=colour,
            marker_pattern={
                "shape": _PATTERNS[severity],
                "fillmode": "overlay",
                "size": 5,
                "solidity": 0.2,
            },
            hovertemplate=f"%{{y:,}} {severity}, around %{{x}} UTC<extra></extra>",
        )
    # From the first thread on, so that a quiet time before the trouble shows.
    start = min(intervals[0].start, summary.first or intervals[0].start)
    end = max(intervals[-1].end, summary.last or 0)
    margin = max(width, (_FEWEST_BARS * width - (end - start)) // 2)
    few = max(each.count for each in intervals) < 4
    return figure.update_layout(
        height=270,
        barmode="stack",
        dragmode=False,
        showlegend=True,
        legend={"traceorder": "normal", "bgcolor": "rgba(0, 0, 0, 0)"},
        xaxis={
            "title": f"Time in UTC. A bar is {duration(width)}.",
            "range": (_utc(start - margin), _utc(end + margin)),
            "fixedrange": True,
        },
        yaxis={"fixedrange": True, "tickformat": ",d", "dtick": 1 if few else None},
    )


def _utc(time: int) -> str:
    return as_datetime(time).replace(tzinfo=None).isoformat()
