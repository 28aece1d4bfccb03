"""The graph as it was run, in Graphviz's language. pages/thread.css gives it its colours."""

from twice_audit.model.wording import counted
from twice_report.text import one_line, shortened
from twice_report.timeline.flow import Flow, Path

# A longer graph is drawn downwards, or it would be too small to read.
_MOST_IN_A_ROW = 7
_LONGEST_NAME = 40


def graph_source(flow: Flow) -> str:
    numbers = {path: number for number, path in enumerate([(), *flow.runs])}
    lines = [
        f"rankdir={'LR' if len(flow.runs) <= _MOST_IN_A_ROW else 'TB'} bgcolor=transparent",
        "ranksep=0.35 edge [arrowsize=0.7]",
        'node [shape=box style=rounded fontname=Helvetica fontsize=11 margin="0.16,0.08"]',
        '0 [label="start" shape=plain]',
        *(f"{numbers[path]} [{_attributes(flow, path)}]" for path in flow.runs),
        *(
            f"{numbers[source]} -> {numbers[target]}"
            + " [style=dashed]" * (0 < len(source) < len(target))
            for source, target in flow.edges
        ),
    ]
    return "digraph {\n" + "\n".join(lines) + "\n}"


def _attributes(flow: Flow, path: Path) -> str:
    runs, reruns = flow.runs[path], flow.reruns[path]
    count = "at least " * (path in flow.unrecorded) + counted(runs, "run") if runs else "not run"
    name = shortened(" > ".join(path), _LONGEST_NAME)
    rows = [name, count, *[f"↻ {counted(reruns, 're-run')}"] * bool(reruns)]
    label = r"\n".join(map(_quoted, rows))
    style = " class=reran" if reruns else "" if runs else ' style="rounded,dashed"'
    return f'label="{label}"{style}'


def _quoted(text: str) -> str:
    """A label takes backslash escapes and HTML entities, and ends at a quote."""
    return one_line(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
