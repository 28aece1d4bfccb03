"""Every attempt at a task: those with a span, and those that only checkpoint rows prove."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from twice_audit._join.tree import SpanTree, ending
from twice_audit._records.history import Checkpoint, History, Task, TaskKind
from twice_audit._records.run import Cause, Ending
from twice_audit._records.spans import Span

START = "__start__"


@dataclass(eq=False, slots=True)
class Attempt:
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

    @property
    def cached(self) -> bool:
        return self.span is not None and self.span.type == "cached"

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
    attempts = _recorded(tree)
    by_task: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        by_task[attempt.task].append(attempt)
    callers: list[tuple[Attempt, str]] = []
    for checkpoint in history.checkpoints:
        for task in checkpoint.tasks:
            if task.node == START:
                continue
            recorded = tuple(by_task[task.id])
            for attempt in _unrecorded(checkpoint, task, recorded):
                attempts.append(attempt)
                by_task[task.id].append(attempt)
                if not recorded:
                    caller, attempt.place = _caller(checkpoint.namespace, task)
                    callers.append((attempt, caller))
    for attempt, caller in callers:
        if caller != attempt.task and by_task.get(caller):
            attempt.parent = by_task[caller][-1]
    return sorted(attempts, key=lambda attempt: attempt.start)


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
                invocation=invocation,
                place=places.get(invocation.id, "") if invocation else "",
            )
    for id, attempt in attempts.items():
        if caller := tree.enclosing(tree.by_id[id], "execution"):
            attempt.parent = attempts[caller.id]
    return list(attempts.values())


def _places(tree: SpanTree) -> dict[str, str]:
    """Each subgraph call's place in its caller. Parallel tools are told apart by their call ids."""
    made: Counter[str] = Counter()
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
    outer, _, last = namespace.rpartition("|")
    holder, place = (outer, last) if last.isdecimal() else (namespace, "0")
    return holder.rpartition("|")[2].rpartition(":")[2], place


def _unrecorded(
    checkpoint: Checkpoint, task: Task, recorded: tuple[Attempt, ...]
) -> Iterator[Attempt]:
    """The runs that a task's rows prove beyond its spans."""
    outcomes = {attempt.outcome for attempt in recorded}
    # A router that raises leaves both output and an error from one failed run.
    output_seen = outcomes & {"finished", "open"} or (task.error and "failed" in outcomes)
    finished = task.finished and not output_seen
    # Rows keep only the last stop of each kind, so spans that show that kind account for it.
    seen = {"failed" if outcome == "cancelled" else outcome for outcome in outcomes}
    missing = [stop for stop in task.stops if stop not in seen]
    if not missing and not finished:
        return
    model = Attempt(
        id="",
        node=task.node,
        kind=recorded[0].kind if recorded else task.kind,
        index=recorded[0].index if recorded else task.index,
        task=task.id,
        namespace=checkpoint.namespace,
        checkpoint=checkpoint.id,
        start=checkpoint.time,
        outcome="finished",
        routes=(),
        error=None,
        parent=recorded[0].parent if recorded else None,
        place=recorded[0].place if recorded else "",
    )
    for number, stop in enumerate(missing):
        error = task.error if stop == "failed" else None
        yield replace(model, id=f"{task.id}/{number}", outcome=stop, error=error)
    if finished:
        start = recorded[-1].start + 1 if recorded else checkpoint.time
        yield replace(model, id=f"{task.id}/output", start=start, routes=task.routes)
