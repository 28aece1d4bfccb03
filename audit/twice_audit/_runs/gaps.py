"""What a thread's evidence does not show."""

from collections.abc import Iterator

from twice_audit._runs.attempts import Attempt
from twice_audit._runs.checkpoint_tree import CheckpointTree
from twice_audit._runs.span_tree import SpanTree
from twice_audit.model.base import Gap, Pointer
from twice_audit.model.history import History
from twice_audit.model.spans import Span
from twice_audit.model.wording import listed

_MAX_POINTERS = 20
RECORD = (
    "Call `twice.instrument()` in every process that runs the graph, or start it with "
    "`twice run`, and give the audit each one's journal."
)


def find_gaps(
    tree: SpanTree, history: History, lineage: CheckpointTree, attempts: list[Attempt]
) -> Iterator[Gap]:
    for gap in history.gaps:
        # Steps that the database skips are no gap if the journal has them.
        if gap.name != "unsaved-steps" or any(
            point.saved and point.source == "loop" and not point.maker
            for point in lineage.ordered
            if point.id > tree.removed_until
        ):
            yield gap
    yield from _work_with_no_span(tree, history, lineage, attempts)
    if tree.spans:
        yield from _spans_with_no_history(tree, history, lineage)
        yield from _lost_records(tree, lineage, attempts)
        yield from _calls_with_no_span(tree, lineage)


def outside_any_node(span: Span) -> Gap:
    name = span.route if span.type == "request" else f"The effect {span.kind}"
    where = f" from {span.code}" if span.code else ""
    return Gap(
        f"outside:{span.route}:{span.kind}",
        f"{name} was sent{where} outside any node, so no re-run can be tied to it.",
        "If a worker sends it for a node, hand over the job in a `queue.Queue`, or run it in "
        "`contextvars.copy_context()`. "
        "If it changes nothing, list its route under `reads` in the [routes] table of twice.toml.",
        evidence=(span.pointer,),
    )


def _history_alone(checkpoints: list[Pointer]) -> Gap:
    what = (
        "This thread has checkpoints and no spans. History alone cannot show retries, "
        "killed processes, or a request that left nothing in the state."
    )
    return Gap("no-spans", what, RECORD, None, tuple(checkpoints[:_MAX_POINTERS]))


def _work_with_no_span(
    tree: SpanTree, history: History, lineage: CheckpointTree, attempts: list[Attempt]
) -> Iterator[Gap]:
    unrecorded = [a for a in attempts if not a.span and a.checkpoint > tree.removed_until]
    # Under `durability="exit"` a whole invocation can leave a checkpoint and no rows.
    unmade = [
        point
        for point in lineage.ordered
        if point.id > tree.removed_until
        if point.saved and point.source == "loop" and point.parent and not point.namespace
        if not point.maker and not point.parent.attempts and not _passed_through(point.id, lineage)
    ]
    is_recorded = tree.spans or tree.removed_until
    if not unrecorded and not unmade and (is_recorded or not history.checkpoints):
        return
    checkpoints = {a.checkpoint: a.namespace for a in unrecorded} | {p.id: "" for p in unmade}
    pointers = [Pointer("checkpoint", id, namespace) for id, namespace in checkpoints.items()]
    if not tree.spans:
        yield _history_alone(pointers)
        return
    nodes = listed(f"`{attempt.node}`" for attempt in unrecorded) or "Some of this thread"
    what = f"{nodes} ran with no span on record, so what was sent then is not known."
    node = unrecorded[0].node if unrecorded else None
    yield Gap("no-spans", what, RECORD, node, tuple(pointers[:_MAX_POINTERS]))


def _calls_with_no_span(tree: SpanTree, lineage: CheckpointTree) -> Iterator[Gap]:
    """A process that was killed in its first node saved only the input or answer it was given."""
    roots = tree.root_invocations()
    if any(root.tracer for root in roots):
        return
    answered = {r.loaded for r in roots if r.input_kind == "resume" and not r.loaded_answer}
    found = {
        root.loaded: "an answer"
        for root in roots
        if root.loaded_answer and root.loaded_source == "loop" and root.loaded not in answered
    }
    # Where steps follow from it unrecorded, those are the gap.
    begun = {point.parent_id for point in lineage.ordered if not point.maker}
    for point in lineage.ordered:
        if point.saved and point.source == "input" and not (point.namespace or point.maker):
            found |= {} if point.id in begun else {point.id: "an input"}
    if unseen := {id: what for id, what in found.items() if id and id > tree.removed_until}:
        what = (
            f"The checkpoints hold {listed(unseen.values())} that no invocation on record gave. "
            "A process with no journal here took it, so what was sent then is not known."
        )
        pointers = tuple(Pointer("checkpoint", id) for id in unseen)
        yield Gap("unrecorded-call", what, RECORD, evidence=pointers[:_MAX_POINTERS])


def _passed_through(checkpoint: str, lineage: CheckpointTree) -> bool:
    """Whether it is the step after an input, which runs only `__start__` and has no span."""
    parent = lineage[checkpoint].parent
    return parent is not None and parent.source == "input" and parent.maker is not None


def _spans_with_no_history(
    tree: SpanTree, history: History, lineage: CheckpointTree
) -> Iterator[Gap]:
    saving = [root for root in tree.root_invocations() if root.checkpointer and root.first]
    if saving and not history.checkpoints:
        where = saving[-1].database or f"its {saving[-1].checkpointer}"
        what = (
            f"This thread has spans, but none of the checkpoints that went to {where}, "
            "so its state and trail are not known, nor whether it also ran unrecorded."
        )
        missing = saving
    else:
        missing = [
            root
            for root in saving
            if root.outcome in ("finished", "interrupted") and root.last in lineage.points
            if not lineage[root.last].saved
        ]
        what = "The database lacks checkpoints of this thread: it was pruned, or is an old copy."
    if missing:
        fix = "Give the audit the app's checkpoint database with --checkpoints."
        pointers = tuple(root.pointer for root in missing[:_MAX_POINTERS])
        yield Gap("no-history", what, fix, evidence=pointers)


def _lost_records(
    tree: SpanTree, lineage: CheckpointTree, attempts: list[Attempt]
) -> Iterator[Gap]:
    finished = {attempt.task for attempt in attempts if attempt.outcome == "finished"}
    # A span's end is written before its output is saved, so no kill leaves it the other way round.
    cut_off = [
        attempt.span
        for attempt in attempts
        if attempt.span and attempt.outcome == "open" and attempt.task not in finished
        if (saved := lineage[attempt.checkpoint].saved)
        if any(task.id == attempt.task and task.finished for task in saved.tasks)
    ]
    if lost := [*tree.strays, *cut_off]:
        yield Gap(
            "lost-records",
            "The journal lacks records of this thread: it has only one end of some spans.",
            "Give the audit every file of the journal, whole.",
            evidence=tuple(span.pointer for span in lost[:_MAX_POINTERS]),
        )
