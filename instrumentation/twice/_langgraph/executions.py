"""The span of one execution: a single attempt at a node."""

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from twice._code import code_location
from twice._guard.errors import unwrap
from twice._langgraph.graphs import node_code
from twice._langgraph.invocations import Invocation
from twice._langgraph.questions import watch_questions
from twice._outcomes import ending
from twice._spans import Span, SpanType, never_raises
from twice.formats import attributes as names
from twice.formats.otlp import Attributes

_PUSH = "__pregel_push"
_SENDS = "__pregel_tasks"
_UNFINISHED = ("__error__", "__interrupt__")


class Attempts:
    """Stands in for a task's runnable, which LangGraph calls once for each attempt."""

    def __init__(self, task: Any, invocation: Invocation, step: dict[str, Any]) -> None:
        self._task = task
        self._step = step
        self._invocation = invocation
        self._count = 0
        self._questions = watch_questions(task)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task.proc, name)

    # Each spells out its own `try`: a context manager would add to the cost of every node.
    def invoke(self, *args: Any, **keywords: Any) -> Any:
        span = self._start()
        try:
            output = self._task.proc.invoke(*args, **keywords)
        except BaseException as error:
            self._end(span, error)
            if self._invocation.position:
                unwrap(error)
            raise
        self._end(span, None)
        return output

    async def ainvoke(self, *args: Any, **keywords: Any) -> Any:
        span = self._start()
        try:
            output = await self._task.proc.ainvoke(*args, **keywords)
        except BaseException as error:
            self._end(span, error)
            if self._invocation.position:
                unwrap(error)
            raise
        self._end(span, None)
        return output

    async def astream(self, *args: Any, **keywords: Any) -> AsyncIterator[Any]:
        span = self._start()
        try:
            async for chunk in self._task.proc.astream(*args, **keywords):
                yield chunk
        except BaseException as error:
            self._end(span, error)
            if self._invocation.position:
                unwrap(error)
            raise
        self._end(span, None)

    @never_raises
    def _start(self) -> Span:
        task, invocation = self._task, self._invocation
        self._count += 1
        attributes = {names.ATTEMPT: self._count, **code_location(node_code(task.proc))}
        span = _task_span("execution", task.name, task, invocation, attributes)
        if invocation.position:
            span.work = invocation.position.work(span, task, self._step)
        invocation.attempts[task.id] = span
        invocation.sink.running.add(span)
        span.activate()
        return span

    @never_raises
    def _end(self, span: Span | None, error: BaseException | None) -> None:
        if not span:
            return
        span.deactivate()
        span.sink.running.discard(span)
        outcome, failure = ending(error)
        if outcome == "finished":
            routes = _jumps(error) if error else _routes(self._task.writes)
            span.set({names.ROUTES: _distinct(routes)})
        if self._questions:
            self._questions.record(span, error)
        span.end(outcome, failure)


@never_raises
def record_cache_hits(tasks: Iterable[Any], invocation: Invocation | None) -> None:
    """A cache hit leaves output rows and no execution, which would look like a missing span."""
    for task in tasks:
        if invocation and invocation.span:
            routes = {names.ROUTES: _distinct(_routes(task.writes))}
            _task_span("cached", f"cached {task.name}", task, invocation, routes).end("finished")


def has_work_left(loop: Any) -> bool:
    """A stream dropped after its last node, or `interrupt_after` on that node, leaves none."""
    if loop.status == "done":
        return False
    steps = [list(task.writes) for task in getattr(loop, "tasks", {}).values()]
    return not steps or any(
        not writes or any(_routes(writes)) or any(channel in _UNFINISHED for channel, _ in writes)
        for writes in steps
    )


def _task_span(
    type: SpanType, name: str, task: Any, invocation: Invocation, more: Attributes
) -> Span:
    assert invocation.span
    kind, index = _place(task.path)
    parent, index = invocation.callers.get(task.id, (invocation.span, index))
    attributes = {
        names.NODE: task.name,
        names.NAMESPACE: invocation.span.attributes[names.NAMESPACE],
        names.TASK: task.id,
        names.TASK_KIND: kind,
        names.TASK_INDEX: index,
        names.CHECKPOINT: _checkpoint(task.config),
        names.STEP: task.config["metadata"]["langgraph_step"],
        **more,
    }
    return Span(invocation.sink, type, name, attributes, parent=parent)


def _distinct(nodes: Iterable[str]) -> tuple[str, ...] | None:
    return tuple(sorted(set(nodes))) or None


def _checkpoint(config: Any) -> str:
    """The checkpoint that the task started from, which is filed under its graph's namespace."""
    configurable = config["configurable"]
    namespace = configurable["checkpoint_ns"].rpartition("|")[0]
    checkpoints: dict[str, str] = configurable["checkpoint_map"]
    return checkpoints.get(namespace) or next(reversed(checkpoints.values()))


def _place(path: tuple[Any, ...]) -> tuple[str, int]:
    index = path[1] if isinstance(path[1], int) else 0
    if "node_error_handler" in path[2:]:
        return "handler", index
    if path[0] != _PUSH:
        return "node", 0
    return ("send", index) if isinstance(path[1], int) else ("call", path[2])


def _routes(writes: Any) -> Iterator[str]:
    """The nodes that these writes trigger."""
    for channel, value in tuple(writes):
        if channel.startswith("branch:to:"):
            yield channel.removeprefix("branch:to:")
        elif channel.startswith("join:"):
            yield channel.rpartition(":")[2]
        elif channel == _SENDS:
            yield value.node


def _jumps(jump: BaseException) -> Iterator[str]:
    """Where a subgraph's `Command(graph=Command.PARENT)` goes, once it has reached the parent."""
    command = jump.args[0]
    if command.graph != command.PARENT:
        targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
        yield from (str(getattr(target, "node", target)) for target in targets)
