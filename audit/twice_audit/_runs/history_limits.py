"""Threads whose checkpointer Twice cannot read, or that keeps or shows only part of history."""

import re

from msgspec.structs import replace

from twice_audit._runs.gaps import RECORD
from twice_audit._runs.span_tree import SpanTree
from twice_audit.model.base import Gap, Pointer
from twice_audit.model.run import Run
from twice_audit.model.spans import Span

_READABLE = re.compile("postgres|mongo|^checkpointer$|CheckpointerAdapter", re.IGNORECASE)
_NOT_CHECKED = (
    "These checks need history, and did not run: an echoed or rewritten trail, repeated entries,"
    " conflicting writes, lost turns, tools' hidden errors and approvals. A worker with no journal"
    " shows only if a recorded one went on from its work."
)
_LATEST = (
    "A shallow checkpointer keeps only the latest checkpoint, so the verdict rests on the journal. "
    + _NOT_CHECKED
)
_SERVED = (
    "An Agent Server does not show subgraphs that a tool calls, `@task` calls, the order of writes,"
    " or nodes that its graph has since lost. Only the journal shows those run again."
)


def with_limits(run: Run, tree: SpanTree) -> Run:
    """What no audit of its checkpointer could show is no gap, provided the journal is whole."""
    kept = run.history.kept
    if kept == "served":
        return replace(run, limit=_SERVED)
    if kept == "all" and run.history.checkpoints:
        return run
    saving = [root for root in tree.root_invocations() if root.checkpointer and root.first]
    if not saving or any(root.tracer for root in saving):
        return run
    if kept == "latest":
        limit = _LATEST
    elif any(root.database or _READABLE.search(str(root.checkpointer)) for root in saving):
        return run
    else:
        limit = (
            f"No checkpoints of the `{saving[-1].checkpointer}` could be read, so the verdict rests"
            f" on the journal. {_NOT_CHECKED}"
        )
    gaps = [gap for gap in run.gaps if gap.name != "no-history"]
    if unseen := _not_made_on_record(run, tree, saving):
        what = (
            "This thread went on from a checkpoint that no invocation on record made, so what was"
            " sent on the way there is not known."
        )
        # It takes the place of the gap that history alone would have shown.
        gaps = [gap for gap in gaps if gap.name != "no-spans"]
        gaps.append(Gap("no-spans", what, RECORD, evidence=unseen[:1]))
    return replace(run, gaps=tuple(gaps), limit=limit)


def _not_made_on_record(run: Run, tree: SpanTree, roots: list[Span]) -> tuple[Pointer, ...]:
    made: set[str | None] = {None}
    # No span names a killed invocation's last checkpoint, but one names the parent of that.
    killed_at: set[str | None] = set()
    steps = [
        (root, span.checkpoint)
        for span in tree.of_type("execution")
        if (root := tree.enclosing(span, "invocation"))
    ]
    for root, id in (*steps, *((r, id) for r in roots for id in (r.first, r.last) if id)):
        if id != root.loaded:
            made.add(id)
        if root.end is None:
            killed_at.add(id)
    found = [(r.loaded, r.loaded_source, r.loaded_parent) for r in roots if r.loaded]
    found += [(c.id, c.source, c.parent) for c in run.history.checkpoints if not c.namespace]
    # One process alone can reach it, so a run of edits hides no other worker.
    is_private = all("memory" in str(root.checkpointer).lower() for root in roots)
    unseen = []
    for id, source, parent in found:
        is_edit = source in ("update", "fork") and (is_private or parent in made)
        if id in made or id <= tree.removed_until or is_edit or parent in killed_at:
            made.add(id)
        else:
            unseen.append(Pointer("checkpoint", id))
    return tuple(unseen)
