"""The graph as it was run: the nodes that ran, and the edges that were taken."""

from collections import Counter

from msgspec import Struct

from twice_audit.model.report import ThreadReport
from twice_report.timeline.marks import START, nodes_work

# A node's name, after those of the nodes that hold it. The thread's start is the empty path.
Path = tuple[str, ...]


class Flow(Struct, frozen=True):
    # Executions of each node, with 0 for one that was only due; and how many were re-runs.
    runs: dict[Path, int]
    reruns: Counter[Path]
    # Nodes with an execution that left no span, whose counts are lower bounds.
    unrecorded: set[Path]
    # An edge from a node to one that it holds enters its subgraph.
    edges: list[tuple[Path, Path]]


def flow(report: ThreadReport) -> Flow:
    runs: Counter[Path] = Counter()
    reruns: Counter[Path] = Counter()
    unrecorded = set()
    routes: dict[tuple[Path, str], None] = {}
    firsts: dict[Path, Path] = {}
    for work in nodes_work(report.run):
        path = (*work.within, work.node)
        firsts.setdefault(work.within, path)
        runs[path] += len(work.executions)
        reruns[path] += len(work.executions) - 1
        for execution in work.executions:
            routes.update(dict.fromkeys((path, route) for route in execution.routes))
            if not execution.recorded:
                unrecorded.add(path)
    for checkpoint in report.run.history.checkpoints:
        for task in checkpoint.tasks:
            if task.node == START and not checkpoint.namespace:
                routes.update(dict.fromkeys(((), route) for route in task.routes))
    edges = [(path, _target(path, route, runs)) for path, route in routes if route != "__end__"]
    led_to = {target for source, target in edges if source != target} - {*firsts.values()}
    edges += [(path[:-1], path) for path in runs if path not in led_to]
    named = {path: runs[path] for edge in edges for path in edge if path}
    return Flow(named, reruns, unrecorded, list(dict.fromkeys(edges)))


def _target(source: Path, route: str, ran: Counter[Path]) -> Path:
    """A node of the same graph, unless only the graph above has one: `Command.PARENT`."""
    beside, above = (*source[:-1], route), (*source[:-2], route)
    return above if beside not in ran and above in ran else beside
