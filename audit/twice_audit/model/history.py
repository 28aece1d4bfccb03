"""One thread's checkpoint history, without its state: values are loaded on demand."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from twice_audit.model.base import Gap, Pointer

TaskKind = Literal["node", "send", "call", "handler"]
# How much of a thread its store has. latest: a shallow saver's one checkpoint. served: what an
# Agent Server's API shows.
Kept = Literal["all", "latest", "served"]
# reducer: one write was applied twice. The others sent or handed back what the list held.
RepeatCause = Literal["reducer", "input", "node", "subgraph"]


class Task(Struct, frozen=True, array_like=True, gc=False):
    """A task that left rows on a checkpoint. `__start__` is one; a state edit is not."""

    id: str
    node: str
    # node: reached by an edge or a goto; send: a `Send`; call: a `@task`; handler: of an error.
    kind: TaskKind
    # A `Send`'s place among its step's sends, or a `@task`'s among its caller's calls.
    index: int
    # Whether its output was saved.
    finished: bool
    # How its runs before that output ended, oldest first, as far as the rows prove them. So it
    # ran at least `len(stops) + finished` times.
    stops: tuple[Literal["interrupted", "failed"], ...] = ()
    # The nodes that its output triggered: by edge, join, goto or `Send`.
    routes: tuple[str, ...] = ()
    # The state fields that its output wrote.
    fields: tuple[str, ...] = ()
    # The last error it left, with secrets masked.
    error: str | None = None
    # For a `@task`, the id of the task that called it, where that can be told.
    caller: str | None = None


class Checkpoint(Struct, frozen=True, array_like=True, gc=False):
    id: str
    namespace: str
    parent: str | None
    step: int
    # As LangGraph wrote it: input, loop, update or fork.
    source: str
    time: int
    # The tasks that started from this checkpoint.
    tasks: tuple[Task, ...] = ()
    # The nodes that were due to run from it, whether or not they did.
    due: tuple[str, ...] = ()
    # On an input checkpoint, a digest of the input with message ids left out.
    input_digest: str | None = None
    # Whether an invocation picked the thread up here and completed the step.
    resumed: bool = False
    # Whether the invocation that made it stopped here, before any task. None without its span.
    paused: bool | None = None


class MissingSteps(Struct, frozen=True):
    """The checkpoints between one and the last before it in the database."""

    # exit: they were never saved, as durability="exit" saves only where an invocation stops.
    cause: Literal["exit", "deleted"]
    count: int | None


class TrailEntry(Struct, frozen=True, array_like=True, gc=False):
    """One entry of the append-only trail, where it first arrived."""

    position: int
    # On one line, masked and cut to a bounded length.
    text: str
    # None if it came with the input or a state edit, or if no one task can be named.
    node: str | None
    task: str | None
    checkpoint: str
    time: int
    # Whether it is on a branch that does not lead to the thread's latest state.
    is_left_behind: bool = False


class Echo(Struct, frozen=True):
    """A task appended the trail that it was given."""

    field: str
    # None if the input brought the copy.
    node: str | None
    # How many entries were repeated.
    entries: int
    by_subgraph: bool
    is_certain: bool
    at: Pointer
    time: int


class Rewrite(Struct, frozen=True):
    """The trail lost or changed entries that the parent checkpoint had."""

    field: str
    nodes: tuple[str, ...]
    source: str
    lost: int
    first_lost: str
    is_certain: bool
    at: Pointer
    time: int


class Conflict(Struct, frozen=True):
    """Parallel tasks wrote a field that shows no sign of a reducer, and the run went no further."""

    field: str
    nodes: tuple[str, ...]
    is_certain: bool
    at: Pointer
    time: int


class IgnoredAnswer(Struct, frozen=True):
    answer: str
    # Whether the same answer had been used earlier in the turn.
    is_repeat: bool
    at: Pointer
    time: int | None


@dataclass(init=False, unsafe_hash=True)
class Unstored:
    """Texts that must not reach the index. A slot that is no field is left out of the encoding."""

    __slots__ = ("_texts",)

    def __init__(self, *texts: str) -> None:
        self._texts = texts

    @property
    def texts(self) -> tuple[str, ...]:
        # One that was decoded has none.
        return getattr(self, "_texts", ())


class ToolFailure(Struct, frozen=True):
    """A tool's result says that it failed, and its status does not."""

    call: str
    tool: str | None
    result: str
    node: str | None
    at: Pointer
    time: int
    # The result with less masked, as ids in format 1 digest it.
    unmasked: Unstored = Unstored()


class Repeat(Struct, frozen=True):
    """One write by which a list gained entries that it already had."""

    field: str
    # None for the input.
    node: str | None
    cause: RepeatCause
    entries: int
    first: str
    at: Pointer
    time: int


class SideTurn(Struct, frozen=True, kw_only=True):
    """An invocation or edit that ends on a side branch, since another left the same checkpoint."""

    # Its first checkpoint's id, its last checkpoint, and the other's last.
    began: str
    end: Pointer
    rival: Pointer
    is_edit: bool
    is_rival_an_edit: bool
    # What the main branch lacks: the work of these nodes on these fields, and its last message.
    nodes: tuple[str, ...]
    fields: tuple[str, ...]
    said: str | None
    # Whether the two overlapped in time. If not, it is a fork that was meant.
    is_at_once: bool
    is_certain: bool
    time: int


class ReusedAnswer(Struct, frozen=True):
    """A task took an answer that was sent before its question."""

    task: str
    # Whether the question was ever put to anyone.
    was_asked: bool
    at: Pointer


class History(Struct, frozen=True, array_like=True, gc=False):
    thread: str
    # Of every namespace, oldest first.
    checkpoints: tuple[Checkpoint, ...] = ()
    trail_field: str | None = None
    trail_is_guess: bool = False
    trail: tuple[TrailEntry, ...] = ()
    gaps: tuple[Gap, ...] = ()
    echoes: tuple[Echo, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()
    conflicts: tuple[Conflict, ...] = ()
    ignored_answers: tuple[IgnoredAnswer, ...] = ()
    tool_failures: tuple[ToolFailure, ...] = ()
    repeats: tuple[Repeat, ...] = ()
    side_turns: tuple[SideTurn, ...] = ()
    reused_answers: tuple[ReusedAnswer, ...] = ()
    kept: Kept = "all"
