"""What each task of a thread was given, and what it left."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

from twice_audit._history.archive import Archive
from twice_audit._history.channels import RESUME, RETURN, START, graph_of, is_field, owner_of
from twice_audit._history.merges import ABSENT
from twice_audit._history.readable import loaded
from twice_audit._sources.checkpoints.rows import WriteRow
from twice_audit._sources.checkpoints.snapshots import SENDS
from twice_audit.model.history import Checkpoint
from twice_audit.model.run import Run

# The name under which the argument of a task's `Send` stands beside the fields that it wrote.
SEND = "Send"


class Tasks:
    def __init__(self, archive: Archive, run: Run) -> None:
        self.archive = archive
        # Each task's node. Only its span has the name of a `@task`.
        self.nodes = {id_: task.node for id_, task in archive.lineage.tasks.items()}
        self.nodes.update((each.task, work.node) for work in run.works for each in work.executions)
        # For each checkpoint of a subgraph: where the task that holds it started, and its id.
        self.holders: dict[str, tuple[Checkpoint, str]] = {}
        self._ends: defaultdict[str, dict[str, Checkpoint]] = defaultdict(dict)
        self._rows: defaultdict[tuple[str, str], list[WriteRow]] = defaultdict(list)
        for row in archive.stored.writes:
            self._rows[row.checkpoint, row.task].append(row)
        # Each task of a fan-out asks for the same rows.
        self._sends = lru_cache(maxsize=4)(lambda id_: archive.rows_into(archive.find(id_), SENDS))
        homes: dict[str, tuple[Checkpoint, str]] = {}
        by_graph: dict[str, tuple[Checkpoint, str]] = {}
        for checkpoint in archive.history.checkpoints:
            if namespace := checkpoint.namespace:
                # `checkpointer=True` leaves no task id in the namespace.
                owner = owner_of(namespace)
                holder = homes.get(owner[1]) if owner else None
                if holder := holder or by_graph.get(label(checkpoint)):
                    self.holders[checkpoint.id] = holder
                    self._ends[holder[1]][namespace] = checkpoint
            ids = {task.node: task.id for task in checkpoint.tasks}
            homes.update((task.id, (checkpoint, task.id)) for task in checkpoint.tasks)
            for node in checkpoint.due:
                by_graph[label(checkpoint, node)] = checkpoint, ids.get(node, "")

    def state(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """With the input, where that has just arrived."""
        names = [*self.archive.fields(checkpoint), *[START] * (checkpoint.source == "input")]
        values = {name: self.archive.value(checkpoint, name) for name in names}
        return {name: value for name, value in values.items() if value is not ABSENT}

    def written(self, checkpoint: Checkpoint, task: str) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for row in self._rows[checkpoint.id, task]:
            if is_field(row.channel) or row.channel == RETURN:
                value, earlier = loaded(row.value), fields.get(row.channel)
                # Several `Command`s from one task may each add to a list.
                are_lists = isinstance(value, list) and isinstance(earlier, list)
                fields[row.channel] = earlier + value if are_lists else value
        return fields

    def answers(self, checkpoint: Checkpoint, task: str) -> Any:
        """Those that its `interrupt()` calls got: the one, or a list of several."""
        for row in self._rows[checkpoint.id, task]:
            if row.channel == RESUME:
                value = loaded(row.value)
                return value[0] if isinstance(value, list) and len(value) == 1 else value
        return ABSENT

    def ends(self, task: str) -> list[Checkpoint]:
        """The last checkpoint of each subgraph that it ran."""
        return list(self._ends[task].values())

    def send(self, checkpoint: Checkpoint, task: str) -> tuple[Any, Checkpoint, str] | None:
        """The argument of the `Send` that made a task; where its sender started, and its id."""
        found = self.archive.lineage.tasks.get(task)
        if not found or found.kind != "send":
            return None
        for arrival in self.archive.lineage.ancestry((checkpoint.namespace, checkpoint.id)):
            rows = self._sends(arrival.id)
            parent = self.archive.lineage.parent(arrival)
            if parent and len(rows) > found.index and rows[found.index].task:
                send = loaded(rows[found.index].value)
                if isinstance(send, dict):
                    return send.get("arg"), parent, rows[found.index].task
            if arrival.source == "loop":
                break
        return None


def label(checkpoint: Checkpoint, node: str | None = None) -> str:
    """The nodes that hold a checkpoint's graph, and then one of that graph's own."""
    holders = graph_of(checkpoint.namespace).split("|")
    return " > ".join(name for name in (*holders, node) if name and not name.isdigit())
