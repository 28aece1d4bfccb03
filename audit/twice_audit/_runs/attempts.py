"""Every attempt at a task: those with a span, and those that only checkpoint rows prove."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from twice_audit._history.channels import START, owner_of
from twice_audit._runs.span_tree import SpanTree, ending
from twice_audit.model.history import Checkpoint, History, Task, TaskKind
from twice_audit.model.run import Cause, Ending
from twice_audit.model.spans import Span


class Attempt(Struct, eq=False):
    """An execution or a cache hit, while the join works out its work and its cause."""

    id: str
    node: str
    kind: TaskKind
    index: int
    task: str
    namespace: str
    checkpoint: str
    start: int
    outcome: Ending
    routes: tuple[str, ...]
    error: str | None
    span: Span | None = None
    cached: bool = False
    # The invocation of its own graph, which for a subgraph's node is the subgraph's.
    invocation: Span | None = None
    # The attempt that called it, and which of that attempt's subgraph calls it is part of.
    parent: "Attempt | None" = None
    place: str = ""
    # Where it stands in the thread, and the work that this is. Two paths into one node make
    # two slots of one work.
    slot: str = ""
    work: str = ""
    cause: Cause | None = None

    def holders(self) -> list["Attempt"]:
        """The attempts around it, innermost first."""
        found: list[Attempt] = []
        parent = self.parent
        while parent and parent not in found:
            found.append(parent)
            parent = parent.parent
        return found


def collect_attempts(tree: SpanTree, history: History) -> list[Attempt]:
    """Oldest first."""
    attempts = _recorded(tree) if tree.spans else []
    by_task: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        by_task[attempt.task].append(attempt)
    callers: list[tuple[Attempt, str]] = []
    for checkpoint in history.checkpoints:
        for task in checkpoint.tasks:
            if task.node == START:
                continue
            recorded = by_task[task.id]
            unrecorded = _unrecorded(checkpoint, task, recorded)
            for attempt in () if recorded else unrecorded:
                caller, attempt.place = _caller(checkpoint.namespace, task)
                if caller:
                    callers.append((attempt, caller))
            attempts += unrecorded
            recorded += unrecorded
    for attempt, caller in callers:
        if caller != attempt.task and by_task.get(caller):
            attempt.parent = by_task[caller][-1]
    return sorted(attempts, key=attrgetter("start"))


def outermost_first(attempts: list[Attempt]) -> list[Attempt]:
    """Each after the attempts that hold it, and otherwise in the same order."""
    if not any(map(attrgetter("parent"), attempts)):
        return attempts
    return sorted(attempts, key=lambda attempt: len(attempt.holders()))


def _recorded(tree: SpanTree) -> list[Attempt]:
    places = _places(tree)
    attempts: dict[str, Attempt] = {}
    for span in tree.spans:
        if span.type in ("execution", "cached"):
            invocation = tree.enclosing(span, "invocation")
            attempts[span.id] = Attempt(
                id=span.id,
                node=span.node,
                kind=span.task_kind,
                index=span.task_index,
                task=span.task,
                namespace=span.namespace,
                checkpoint=span.checkpoint,
                start=span.start,
                outcome=ending(span),
                routes=span.routes,
                error=span.error,
                span=span,
                cached=span.type == "cached",
                invocation=invocation,
                place=places.get(invocation.id, "") if invocation else "",
            )
    for id, attempt in attempts.items():
        if caller := tree.enclosing(tree.by_id[id], "execution"):
            attempt.parent = attempts[caller.id]
    return list(attempts.values())


def _places(tree: SpanTree) -> dict[str, str]:
    """Each subgraph call's place in its caller. Parallel tools are told apart by their call ids."""
    made: defaultdict[str, int] = defaultdict(int)
    places = {}
    for invocation in tree.of_type("invocation"):
        if caller := tree.enclosing(invocation, "tool", "execution"):
            places[invocation.id] = f"{caller.tool_call or ''}{made[caller.id]}"
            made[caller.id] += 1
    return places


def _caller(namespace: str, task: Task) -> tuple[str, str]:
    """A subgraph's namespace ends in `node:task id`, and in `|n` from its caller's second call."""
    if task.kind == "call":
        return task.caller or "", ""
    if not namespace:
        return "", "0"
    last, owner = namespace.rpartition("|")[2], owner_of(namespace)
    return owner[1] if owner else "", last if last.isdecimal() else "0"


def _unrecorded(checkpoint: Checkpoint, task: Task, recorded: list[Attempt]) -> list[Attempt]:
    """The runs that a task's rows prove beyond its spans."""
    finished = task.finished
    missing: Sequence[Ending] = task.stops
    if recorded:
        outcomes = {attempt.outcome for attempt in recorded}
        # A router that raises leaves both output and an error from one failed run.
        if "finished" in outcomes or "open" in outcomes or (task.error and "failed" in outcomes):
            finished = False
        if "cancelled" in outcomes:
            outcomes.add("failed")
        # Rows keep only the last stop of each kind, so spans that show that kind account for it.
        missing = missing and [stop for stop in missing if stop not in outcomes]
    if not missing and not finished:
        return []
    like = recorded[0] if recorded else task
    output = Attempt(
        f"{task.id}/output",
        task.node,
        like.kind,
        like.index,
        task.id,
        checkpoint.namespace,
        checkpoint.id,
        checkpoint.time,
        "finished",
        task.routes,
        None,
    )
    if recorded:
        output.start = recorded[-1].start + 1
        output.parent, output.place = recorded[0].parent, recorded[0].place
    found = []
    for number, stop in enumerate(missing):
        id, error = f"{task.id}/{number}", task.error if stop == "failed" else None
        found.append(
            replace(output, id=id, start=checkpoint.time, outcome=stop, routes=(), error=error)
        )
    return [*found, output] if finished else found
