"""The span of one invocation: what it was given, and where in the thread it took up the work."""

import time
from functools import cache
from importlib import metadata
from typing import Any

from twice import _spans
from twice._guard import books
from twice._langgraph import graphs
from twice._langgraph.inputs import described_input
from twice._langgraph.positions import Position
from twice._outcomes import ending
from twice._spans import Recorder, Span, never_raises
from twice.formats import attributes as names
from twice.formats.otlp import Value


@cache
def langgraph_version() -> str:
    """Reads the disk, so it is first asked for when the hooks are installed."""
    try:
        return metadata.version("langgraph")
    except metadata.PackageNotFoundError:
        return "(not installed)"


class Invocation:
    """Holds no reference to its loop, which LangGraph expects to be freed with the run."""

    def __init__(self, sink: Recorder, loop: Any) -> None:
        self.sink = sink
        self.span: Span | None = None
        # Taken before the checkpoint is loaded: two workers overlap from that moment on.
        self._started = time.time_ns()
        self._parent = _spans.awaiting()
        self._facts: dict[str, Value | None] = {
            names.ADDRESSED: not loop.is_nested and _names_a_checkpoint(loop.config),
            names.LANGGRAPH_VERSION: langgraph_version() if loop.is_nested else None,
        }
        self._graph = graphs.recall(loop, sink)
        self._loaded: str | None = None
        self.position = Position(books.current, self._parent, loop) if books.current else None
        # By task id: the latest attempt, and the number of its first `@task` call.
        self.attempts: dict[str, Span] = {}
        self._first_calls: dict[str, int] = {}
        # By the id of a `@task`'s task: the attempt that called it, and which call of it that was.
        self.callers: dict[str, tuple[Span, int]] = {}

    @property
    def is_prepared(self) -> bool:
        return self._graph is not None and self.sink.is_prepared

    @never_raises
    def prepare(self, loop: Any) -> None:
        """Waits for the disk. Only a graph's first invocation in a process needs it."""
        self.sink.prepare()
        self._graph = self._graph or graphs.describe(loop, self.sink)

    @never_raises
    def loaded(self, loop: Any) -> None:
        self._loaded = loop.checkpoint["id"]
        if self.position:
            self.position.loaded(loop)
        # A new thread gets a made-up checkpoint, which has no source.
        if source := loop.checkpoint_metadata.get("source"):
            parent = (loop.prev_checkpoint_config or {}).get("configurable", {})
            self._facts[names.LOADED] = self._loaded
            self._facts[names.LOADED_SOURCE] = source
            self._facts[names.LOADED_PARENT] = parent.get("checkpoint_id")
            self._facts[names.LOADED_WRITES] = _count(loop.checkpoint_pending_writes) or None
            channels = (channel for _, channel, _ in loop.checkpoint_pending_writes)
            self._facts[names.LOADED_ANSWER] = "__resume__" in channels or None

    @never_raises
    def start(self, loop: Any) -> None:
        checkpoint = loop.checkpoint["id"] if self._loaded else None
        fresh = checkpoint != self._loaded and loop.checkpoint_metadata.get("source") == "input"
        kind = "input" if fresh else _input_kind(loop.input)
        digested = kind in ("input", "resume") and not loop.is_nested
        graph = None if loop.is_nested else loop.config.get("run_name")
        self.span = Span(
            self.sink,
            "invocation",
            f"invoke_workflow {graph}" if graph else "invoke_workflow",
            {
                names.OPERATION: "invoke_workflow",
                names.GRAPH: graph,
                names.NAMESPACE: loop.config["configurable"].get("checkpoint_ns") or "",
                names.INPUT_KIND: kind,
                **(described_input(loop.input, kind) if digested else {}),
                names.NOTICES: None if loop.is_nested else True,
                names.DURABILITY: loop.durability,
                names.FIRST: checkpoint,
                **(self._graph or {}),
                **self._facts,
            },
            parent=self._parent,
            thread=self._thread(loop),
            start=self._started,
        )
        if not self._parent:
            self.sink.lately.append((self.span, _spans.worker()))

    @never_raises
    def note_call(self, called: Any, task: Any, write_idx: int, call: object = None) -> None:
        """LangGraph numbers a task's calls on through its retries; count within the attempt."""
        if caller := self.attempts.get(task.id):
            first = self._first_calls.setdefault(caller.id, write_idx)
            self.callers[called.id] = (caller, write_idx - first)

    @never_raises
    def end(self, loop: Any, error: BaseException | None) -> None:
        if not self.span:
            self.start(loop)
        if not self.span:
            return
        outcome, failure = ending(error)
        # These two are raised to the caller only after the loop has been left.
        if error is None and loop.status == "out_of_steps":
            outcome = "failed"
            self.span.set({names.ERROR_TYPE: "GraphRecursionError"})
        elif error is None and loop.status == "draining":
            outcome = "interrupted"
        if self._loaded:
            self.span.set({names.LAST: loop.checkpoint["id"]})
        self.span.end(outcome, failure)
        if not loop.is_nested:
            self.sink.journal.check()

    def _thread(self, loop: Any) -> str:
        given = loop.config["configurable"].get("thread_id")
        outer = self._parent.thread if self._parent else None
        if given is None or given == "":
            # A run with no thread id is a thread of its own.
            return outer or f"unnamed-{_spans.new_id()}"
        if outer and outer != str(given) and (caller := _spans.enclosing("execution")):
            caller.add_to(names.OTHER_THREADS, str(given))
        return str(given)


def _names_a_checkpoint(config: Any) -> bool:
    """The config of a subgraph's checkpoint names the outermost one in its map."""
    given = config["configurable"]
    return bool(given.get("checkpoint_id") or (given.get("checkpoint_map") or {}).get(""))


def _count(writes: list[tuple[str, str, object]]) -> int:
    """Never falls for one checkpoint. A task's answers share a row, and each counts."""
    return sum(
        len(value) if channel == "__resume__" and task.strip("0-") and type(value) is list else 1
        for task, channel, value in writes
    )


def _input_kind(given: object) -> str:
    if type(given).__name__ != "Command":
        return "continue"
    return "command" if getattr(given, "resume", None) is None else "resume"
