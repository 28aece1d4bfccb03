"""A thread's checkpoints laid out as a tree of branches and subgraphs."""

from collections import defaultdict
from itertools import count

from twice_audit._history.archive import Archive
from twice_audit._history.channels import holders_of, owner_of
from twice_audit._history.steps import CheckpointIndex, missing_steps
from twice_audit.model.history import Checkpoint
from twice_audit.model.state import TreeRow


def tree_of(archive: Archive) -> tuple[TreeRow, ...]:
    """After each checkpoint: the subgraphs that ran from it, its side branches, then the rest."""
    history, lineage = archive.history, archive.lineage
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

    rows: list[TreeRow] = []
    branches = count(1)
    # A checkpoint, its branch (None for a new one) and its indent.
    stack: list[tuple[Checkpoint, int | None, int]] = [(c, 0, 0) for c in reversed(inner[None])]
    while stack:
        checkpoint, branch, indent = stack.pop()
        starts_branch = branch is None
        branch = next(branches) if branch is None else branch
        rows.append(_row(checkpoint, lineage, branch, starts_branch, indent))
        following = sorted(children[checkpoint.id], key=lambda child: archive.newest[child.id])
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
    return (owner and homes.get(owner[1])) or last_due.get(holders_of(first.namespace)[-1])


def _row(
    checkpoint: Checkpoint, lineage: CheckpointIndex, branch: int, starts_branch: bool, indent: int
) -> TreeRow:
    nodes = holders_of(checkpoint.namespace)
    parent = lineage.parent(checkpoint)
    before = parent.step if parent else None
    missing = missing_steps(checkpoint.source, checkpoint.step, checkpoint.parent, before)
    made_by = parent.due if parent and checkpoint.source == "loop" and not missing else ()
    holder = nodes[-1] if nodes else None
    return TreeRow(checkpoint, len(nodes), holder, branch, starts_branch, indent, made_by, missing)
