"""A thread's checkpoints in reading order, with its branches and subgraphs."""

from collections import defaultdict
from itertools import count

from twice_audit._history.channels import graph_of, owner_of
from twice_audit._history.checkpoint_index import CheckpointIndex
from twice_audit.model.history import Checkpoint, History
from twice_audit.model.state import TreeRow


def history_tree(history: History) -> tuple[TreeRow, ...]:
    """After each checkpoint: the subgraphs that ran from it, its side branches, then the rest."""
    lineage = CheckpointIndex(history.checkpoints)
    children: defaultdict[str, list[Checkpoint]] = defaultdict(list)
    inner: defaultdict[str | None, list[Checkpoint]] = defaultdict(list)
    homes = {task.id: found.id for found in history.checkpoints for task in found.tasks}
    last_due: dict[str, str] = {}
    for checkpoint in history.checkpoints:
        if (parent := lineage.parent(checkpoint)) and not _returns(checkpoint, parent):
            children[parent.id].append(checkpoint)
        else:
            inner[_holder(checkpoint, homes, last_due)].append(checkpoint)
        last_due.update(dict.fromkeys(checkpoint.due, checkpoint.id))
    # The newest checkpoint that each one leads to.
    newest: dict[str, str] = {}
    for checkpoint in reversed(history.checkpoints):
        below = (newest.get(child.id, child.id) for child in children[checkpoint.id])
        newest[checkpoint.id] = max(below, default=checkpoint.id)

    rows: list[TreeRow] = []
    branches = count(1)
    # A checkpoint, its branch (None for a new one) and its indent.
    stack: list[tuple[Checkpoint, int | None, int]] = [(c, 0, 0) for c in reversed(inner[None])]
    while stack:
        checkpoint, branch, indent = stack.pop()
        starts_branch = branch is None
        branch = next(branches) if branch is None else branch
        rows.append(_row(checkpoint, lineage, branch, starts_branch, indent))
        following = sorted(children[checkpoint.id], key=lambda child: newest[child.id])
        stack += [(child, branch, indent) for child in following[-1:]]
        stack += [(child, None, indent + 1) for child in reversed(following[:-1])]
        stack += [(first, branch, indent + 1) for first in reversed(inner[checkpoint.id])]
    return tuple(rows)


def _returns(checkpoint: Checkpoint, parent: Checkpoint) -> bool:
    """Whether a subgraph that keeps its state begins another call here."""
    return bool(parent.namespace) and checkpoint.source == "input"


def _holder(first: Checkpoint, homes: dict[str, str], last_due: dict[str, str]) -> str | None:
    """The checkpoint that a subgraph started from: its task's, else the last to have it due."""
    if not first.namespace:
        return None
    owner = owner_of(first.namespace)
    return (owner and homes.get(owner[1])) or last_due.get(_nodes(first)[-1])


def _nodes(checkpoint: Checkpoint) -> list[str]:
    """The nodes that hold a checkpoint's subgraph, outermost first."""
    parts = graph_of(checkpoint.namespace).split("|") if checkpoint.namespace else []
    return parts[:1] + [part for part in parts[1:] if not part.isdigit()]


def _row(
    checkpoint: Checkpoint, lineage: CheckpointIndex, branch: int, starts_branch: bool, indent: int
) -> TreeRow:
    nodes = _nodes(checkpoint)
    parent = lineage.parent(checkpoint)
    made_by = parent.due if parent and checkpoint.source == "loop" else ()
    subgraph = nodes[-1] if nodes else None
    return TreeRow(checkpoint, len(nodes), subgraph, branch, starts_branch, indent, made_by)
