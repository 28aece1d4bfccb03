"""The span of one execution: a single attempt at a node."""

from collections.abc import AsyncIterator, Iterable
from functools import lru_cache
from typing import Any

from twice._guard.errors import unwrap
from twice._langgraph.graphs import node_code
from twice._langgraph.invocations import Invocation
from twice._langgraph.questions import watch_questions
from twice._outcomes import ending
from twice._spans import Span, SpanType, never_raises
from twice.formats import attributes as names
from twice.formats.otlp import Encoded, encode

_PUSH = "__pregel_push"
_SENDS = "__pregel_tasks"
_UNFINISHED = ("__error__", "__interrupt__")
# What a node's spans say run after run. A cache hit has no attempt, and a subgraph has no code.
_USUAL = (
    *(names.NODE, names.TASK_KIND, names.TASK_INDEX, names.ATTEMPT),
    *(names.CODE_FUNCTION, names.CODE_FILE, names.CODE_LINE),
)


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
        code = node_code(task.proc)
        more = (code.co_qualname, code.co_filename, code.co_firstlineno) if code else ()
        span = _task_span("execution", task.name, task, invocation, self._count, *more)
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
            span.set({names.ROUTES: _jumps(error) if error else _routes(self._task.writes)})
        if self._questions and self._questions.calls:
            self._questions.record(span, error)
        span.end(outcome, failure)


@never_raises
def record_cache_hits(tasks: Iterable[Any], invocation: Invocation | None) -> None:
    """A cache hit leaves output rows and no execution, which would look like a missing span."""
    for task in tasks:
        if invocation and invocation.span:
            span = _task_span("cached", f"cached {task.name}", task, invocation)
            span.set({names.ROUTES: _routes(task.writes)})
            span.end("finished")


def has_work_left(loop: Any) -> bool:
    """A stream dropped after its last node, or `interrupt_after` on that node, leaves none."""
    if loop.status == "done":
        return False
    steps = [list(task.writes) for task in getattr(loop, "tasks", {}).values()]
    return not steps or any(
        not writes or _routes(writes) or any(channel in _UNFINISHED for channel, _ in writes)
        for writes in steps
    )


def _task_span(
    type: SpanType, name: str, task: Any, invocation: Invocation, *attempt: str | int
) -> Span:
    assert invocation.span
    kind, index = _place(task.path)
    parent, index = invocation.callers.get(task.id, (invocation.span, index))
    attributes = {
        names.NAMESPACE: invocation.span.attributes[names.NAMESPACE],
        names.TASK: task.id,
        names.CHECKPOINT: _checkpoint(task.config),
        names.STEP: task.config["metadata"]["langgraph_step"],
    }
    usual = _usual(task.name, kind, index, *attempt)
    return Span(invocation.sink, type, name, attributes, parent=parent, usual=usual)


@lru_cache(maxsize=1024)
def _usual(*values: str | int) -> Encoded:
    return encode(dict(zip(_USUAL, values, strict=False)))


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


def _routes(writes: Any) -> tuple[str, ...] | None:
    """The nodes that these writes trigger."""
    nodes = set()
    for channel, value in tuple(writes):
        if channel.startswith("branch:to:"):
            nodes.add(channel.removeprefix("branch:to:"))
        elif channel.startswith("join:"):
            nodes.add(channel.rpartition(":")[2])
        elif channel == _SENDS:
            nodes.add(value.node)
    return tuple(sorted(nodes)) or None


def _jumps(jump: BaseException) -> tuple[str, ...] | None:
    """Where a subgraph's `Command(graph=Command.PARENT)` goes, once it has reached the parent."""
    command = jump.args[0]
    if command.graph == command.PARENT:
        return None
    targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    return tuple(sorted({str(getattr(target, "node", target)) for target in targets})) or None
