"""One trace of another tracer, as the invocations, executions and requests that Twice records.

A tracer makes a span for every runnable, and all those of one task carry the same namespace, which
ends in `node:task id`. The outermost of them is the attempt. `other_tracers` adds the checkpoints.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from twice_audit.model.spans import ForeignSpan, Span

# Thread, tracer and namespace.
_Task = tuple[str, str | None, str]
_MAX_NESTING = 100


@dataclass(eq=False)
class _Run:
    """An attempt at a task."""

    span: ForeignSpan
    thread: str
    # The attempt whose subgraph it is in, or that called it.
    holder: "_Run | None" = None
    inner: list["_Run"] = field(default_factory=list)


def translate(spans: Iterable[ForeignSpan]) -> list[Span]:
    return _Trace(spans).translated()


def unnamed_thread(span: ForeignSpan) -> str:
    return f"unnamed-{span.trace[-16:]}"


class _Trace:
    def __init__(self, spans: Iterable[ForeignSpan]) -> None:
        self._by_id = {span.id: span for span in spans}
        self._spans = sorted(self._by_id.values(), key=lambda span: (span.start, span.id))
        self._runs: dict[_Task, list[_Run]] = defaultdict(list)
        self._outermost: list[_Run] = []

    def translated(self) -> list[Span]:
        tasks = [s for s in self._spans if s.namespace and s.namespace.count("|") < _MAX_NESTING]
        tops = [span for span in tasks if not self._is_nested(span)]
        attempts = [_Run(span, self._thread(span)) for span in tops if span.is_task]
        for run in attempts:
            self._runs[run.thread, run.span.tracer, run.span.namespace].append(run)
        for run in attempts:
            self._place(run)
        for span in tops:
            if not span.is_task and span.parent not in self._by_id:
                self._around(span, self._thread(span), span.namespace)
        return [*self._graphs(self._outermost, None), *self._requests()]

    def _above(self, span: ForeignSpan) -> Iterator[ForeignSpan]:
        seen = {span.id}
        while (parent := self._by_id.get(span.parent or "")) and parent.id not in seen:
            seen.add(parent.id)
            yield (span := parent)

    def _is_nested(self, span: ForeignSpan) -> bool:
        task = (span.namespace, span.tracer)
        return any((outer.namespace, outer.tracer) == task for outer in self._above(span))

    def _thread(self, span: ForeignSpan) -> str:
        """A run with no thread id is a thread of its own."""
        threads = (each.thread for each in self._above(span))
        return span.thread or next(filter(None, threads), unnamed_thread(span))

    def _place(self, run: _Run) -> None:
        span = run.span
        outer = span.graph_namespace if span.kind != "call" else span.namespace.rpartition("|")[0]
        holder, _, last = outer.rpartition("|")
        # A task's second and later subgraph calls are numbered.
        namespace = holder if last.isdecimal() else outer
        caller = next((s for s in self._above(span) if s.is_task and s.tracer == span.tracer), None)
        if namespace and not (caller and self._thread(caller) != run.thread):
            # A subgraph with `checkpointer=True` leaves the task id out of its namespace.
            namespace = caller.namespace if caller and ":" not in last + holder else namespace
            run.holder = self._around(span, run.thread, namespace)
        (run.holder.inner if run.holder else self._outermost).append(run)

    def _around(self, span: ForeignSpan, thread: str, namespace: str) -> _Run:
        """The attempt at this task that `span` was part of.

        A span is exported when it ends, so a killed attempt is known only by those beneath it.
        """
        runs = self._runs[thread, span.tracer, namespace]
        above = {each.id for each in self._above(span)}
        during = (r for r in reversed(runs) if r.span.start <= span.start <= (r.span.end or 2**63))
        if run := next((r for r in runs if r.span.id in above), None) or next(during, None):
            return run
        own = span.namespace == namespace
        unended = replace(
            span,
            id=f"{span.id}<{namespace.count('|')}",
            parent=None,
            start=span.start - 1,
            end=None,
            namespace=namespace,
            outcome="open",
            error=None,
            **({} if own else {"kind": "node", "index": 0, "step": 0}),
        )
        runs.append(run := _Run(unended, thread))
        self._place(run)
        return run

    def _graphs(self, runs: list[_Run], holder: Span | None) -> Iterator[Span]:
        """The invocations that these tasks ran in, and all beneath them."""
        by_graph: dict[tuple[object, ...], list[_Run]] = defaultdict(list)
        for run in sorted(runs, key=lambda run: run.span.start):
            span = run.span
            graph = (run.thread, span.tracer, span.graph_namespace)
            # An attempt with no span names no parent. It belongs with the tasks before it.
            unended = (k for k in reversed(by_graph) if k[:3] == graph and k[3] not in self._by_id)
            key = (*graph, span.parent)
            by_graph[key if span.parent else next(unended, key)].append(run)
        for tasks in by_graph.values():
            invocation = self._invocation(tasks[0], holder)
            yield invocation
            yield from self._executions(tasks, invocation)

    def _invocation(self, first: _Run, holder: Span | None) -> Span:
        task = first.span
        graph = self._by_id.get(task.parent or "")
        if not graph or graph.tracer != task.tracer:
            graph = replace(task, start=task.start - 1, end=None, outcome="open", error=None)
        return replace(
            _record(graph, "invocation", first.thread, holder),
            id=f"{task.trace}/{task.id}/invocation",
            namespace=task.graph_namespace,
            addressed=bool(task.addressed) and not holder,
            loaded=None if holder else task.addressed,
        )

    def _executions(self, runs: list[_Run], parent: Span) -> Iterator[Span]:
        attempts: Counter[str] = Counter()
        # LangGraph numbers a task's calls on through its retries.
        skipped = min(run.span.index for run in runs) if parent.attempt > 1 else 0
        for run in sorted(runs, key=lambda run: run.span.start):
            span = run.span
            attempts[span.task] += 1
            execution = replace(
                _record(span, "execution", run.thread, parent),
                namespace=parent.namespace,
                node=span.node,
                task=span.task,
                task_kind=span.kind,
                task_index=span.index - skipped,
                step=span.step,
                attempt=attempts[span.task],
            )
            yield execution
            if calls := [inner for inner in run.inner if inner.span.kind == "call"]:
                yield from self._executions(calls, execution)
            yield from self._graphs([each for each in run.inner if each not in calls], execution)

    def _requests(self) -> Iterator[Span]:
        """Where one client is built on another and both are traced, the inner one is the wire."""
        by_span = {run.span.id: run for runs in self._runs.values() for run in runs}
        wrappers = {span.parent for span in self._spans if span.call}
        for span in self._spans:
            if not span.call or span.id in wrappers:
                continue
            above = list(self._above(span))
            run = next((by_span[each.id] for each in above if each.id in by_span), None)
            if not run and (inner := next((each for each in above if each.namespace), None)):
                runs = self._runs[self._thread(inner), inner.tracer, inner.namespace]
                run = next((r for r in reversed(runs) if r.span.start <= inner.start), None)
            if run:
                calls = (span.call, *(each.call for each in above[:1] if each.call))
                keyed = next((call for call in calls if call.key), span.call)
                yield replace(
                    span.call,
                    id=f"{span.trace}/{span.id}",
                    parent=f"{span.trace}/{run.span.id}",
                    thread=run.thread,
                    tracer=run.span.tracer,
                    chained=False,
                    key=keyed.key,
                    key_origin=keyed.key_origin,
                    role=keyed.role,
                )


def _record(span: ForeignSpan, type: str, thread: str, parent: Span | None) -> Span:
    return Span(
        id=f"{span.trace}/{span.id}",
        span_id=span.id.partition("<")[0],
        type=type,
        parent=parent.id if parent else None,
        thread=thread,
        start=span.start,
        end=span.end,
        at=span.at,
        chained=False,
        tracer=span.tracer,
        outcome=span.outcome if span.end else "open",
        error=span.error,
    )
