"""The span of one execution: a single attempt at a node."""

from collections.abc import AsyncIterator, Iterable
from functools import lru_cache
from json.encoder import encode_basestring as quoted
from operator import itemgetter
from typing import Any

from twice._guard.errors import unwrap
from twice._langgraph.graphs import node_location
from twice._langgraph.invocations import Invocation
from twice._langgraph.questions import watch_questions
from twice._langgraph.reserved import INTERRUPT, PUSH, SENDS
from twice._outcomes import ending
from twice._spans import Span, SpanType, never_raises, report_failure
from twice.formats import attributes as names
from twice.formats.otlp import Encoded, bounded, encode, opening

# What a node's spans say run after run. A cache hit has no attempt, and a subgraph has no code.
_USUAL = (
    *(names.NODE, names.TASK_KIND, names.TASK_INDEX, names.ATTEMPT),
    *(names.CODE_FUNCTION, names.CODE_FILE, names.CODE_LINE),
)
_NAMESPACE, _TASK, _CHECKPOINT = map(opening, (names.NAMESPACE, names.TASK, names.CHECKPOINT))
_STEP = opening(names.STEP, "int")
_channel_of = itemgetter(0)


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

    # Each spells out its own `try`: a context manager or a decorator would cost every node more.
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

    def _start(self) -> Span | None:
        try:
            task, invocation = self._task, self._invocation
            self._count = count = self._count + 1
            span = _task_span(
                "execution", task.name, task, invocation, count, node_location(task.proc)
            )
            if invocation.position:
                span.work = invocation.position.work(span, task, self._step)
            invocation.attempts[task.id] = span
            invocation.sink.running.add(span)
            span.activate()
            return span
        except Exception as fault:
            report_failure(self._start, fault)
            return None

    def _end(self, span: Span | None, error: BaseException | None) -> None:
        try:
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
        except Exception as fault:
            report_failure(self._end, fault)


@never_raises
def record_cache_hits(tasks: Iterable[Any], invocation: Invocation | None) -> None:
    """A cache hit leaves output rows and no execution, which would look like a missing span."""
    for task in tasks:
        if invocation and invocation.span:
            span = _task_span("cached", f"cached {task.name}", task, invocation)
            span.set({names.ROUTES: _routes(task.writes)})
            span.end("finished")


def has_work_left(loop: Any, outcome: str) -> bool:
    """A stream dropped after its last node, or `interrupt_after` on that node, leaves none."""
    if outcome == "failed":
        # Its last checkpoint may be what failed.
        return True
    if loop.status == "done":
        return False
    steps = [list(task.writes) for task in getattr(loop, "tasks", {}).values()]
    return (
        not steps
        or is_waiting(loop)
        or any(_routes(writes) or not _has_completed(writes) for writes in steps)
        or _has_deferred(loop)
    )


def is_waiting(loop: Any) -> bool:
    """Whether a task has asked a question that is still open."""
    return any(channel == INTERRUPT for _, channel, _ in loop.checkpoint_pending_writes)


def _has_deferred(loop: Any) -> bool:
    """Whether a node outside this step is due once the others are done."""
    step = {task.name for task in loop.tasks.values()}
    return any(
        loop.channels[name].is_available() or loop.channels[name].copy().finish()
        for name, nodes in loop.trigger_to_nodes.items()
        if not step.issuperset(nodes)
    )


def _has_completed(writes: list[tuple[str, object]]) -> bool:
    """A task notes each answer that it is given among its writes, long before it ends."""
    channels = set(map(_channel_of, writes)) - {"__resume__"}
    return bool(channels) and channels.isdisjoint(("__error__", INTERRUPT))


def _task_span(
    type: SpanType,
    name: str,
    task: Any,
    invocation: Invocation,
    attempt: int | None = None,
    location: tuple[str | int, ...] = (),
) -> Span:
    assert invocation.span
    kind, index = _place(task.path)
    parent, index = invocation.callers.get(task.id, (invocation.span, index))
    namespace = str(invocation.span.attributes[names.NAMESPACE])
    id, checkpoint = task.id, bounded(_checkpoint(task.config))
    step = task.config["metadata"]["langgraph_step"]
    usual, usual_text = _usual(task.name, kind, index, attempt, location)
    # What `encode` would give, without asking each value for its type.
    attributes = {
        names.NAMESPACE: namespace,
        names.TASK: id,
        names.CHECKPOINT: checkpoint,
        names.STEP: step,
    }
    text = (
        f"{_NAMESPACE}{quoted(namespace)}}}}}{_TASK}{quoted(id)}}}}}"
        f'{_CHECKPOINT}{quoted(checkpoint)}}}}}{_STEP}"{step}"}}}}{usual_text}'
    )
    return Span(invocation.sink, type, name, attributes, parent=parent, encoded=(usual, text))


@lru_cache(maxsize=1024)
def _usual(
    node: str, kind: str, index: int, attempt: int | None, location: tuple[str | int, ...]
) -> Encoded:
    return encode(dict(zip(_USUAL, (node, kind, index, attempt, *location), strict=False)))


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
    if path[0] != PUSH:
        return "node", 0
    return ("send", index) if isinstance(path[1], int) else ("call", path[2])


def _routes(writes: Any) -> tuple[str, ...] | None:
    """The nodes that these writes trigger."""
    writes = tuple(writes)
    channels = tuple(map(_channel_of, writes))
    if SENDS not in channels:
        return _triggered(channels)
    sent = {value.node for channel, value in writes if channel == SENDS}
    return tuple(sorted(sent.union(_triggered(tuple(set(channels))) or ())))


@lru_cache(maxsize=1024)
def _triggered(channels: tuple[str, ...]) -> tuple[str, ...] | None:
    nodes = set()
    for channel in channels:
        if channel.startswith("branch:to:"):
            nodes.add(channel.removeprefix("branch:to:"))
        elif channel.startswith("join:"):
            nodes.add(channel.rpartition(":")[2])
    return tuple(sorted(nodes)) or None


def _jumps(jump: BaseException) -> tuple[str, ...] | None:
    """Where a subgraph's `Command(graph=Command.PARENT)` goes, once it has reached the parent."""
    command = jump.args[0]
    if command.graph == command.PARENT:
        return None
    targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    return tuple(sorted({str(getattr(target, "node", target)) for target in targets})) or None
