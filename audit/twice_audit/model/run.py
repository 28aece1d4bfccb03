"""One thread, with its spans and its history joined."""

from typing import Literal

from msgspec import Struct

from twice_audit.model.approvals import Clearance, Decision, Misapplied
from twice_audit.model.base import Gap, Pointer
from twice_audit.model.history import History

Cause = Literal[
    "retry",
    "interrupt-resume",
    "crash-resume",
    "kill-resume",
    "replay",
    "concurrent",
    "restart",
    "double-trigger",
    # These two explain a request, whose work ran only once.
    "redelivered",
    "model-repeat",
    # These explain a payment that only history and the provider's log show.
    "hidden-retry",
    "asked-again",
    "second-conversation",
    "agent-and-person",
    "person-twice",
    "unknown",
]
# `open` has no end on record: the process was killed, or is still at work. `closed` is an
# invocation whose stream was dropped before its end.
Ending = Literal["finished", "interrupted", "failed", "cancelled", "closed", "open"]
# The name of the gaps that footprints show.
REDELIVERED = "redelivered"


class Invocation(Struct, frozen=True, kw_only=True, array_like=True, gc=False):
    id: str
    start: int
    end: int | None
    outcome: Ending
    error: str | None
    # input, resume, command or continue (`None` as input).
    input_kind: str
    durability: str | None
    version: str | None
    pointer: Pointer


class Execution(Struct, frozen=True, kw_only=True, array_like=True, gc=False):
    id: str
    # False if it has no span and only checkpoint rows prove it. Its times are then those of the
    # checkpoint that it started from.
    recorded: bool
    start: int
    end: int | None
    outcome: Ending
    error: str | None
    # None for the first execution of its work.
    cause: Cause | None
    attempt: int
    invocation: str | None
    # The execution that called it, for a subgraph's node or a `@task`.
    parent: str | None
    namespace: str
    checkpoint: str
    task: str
    # The nodes that it triggered.
    routes: tuple[str, ...]
    # "file:line" of the node's function.
    code: str | None
    pointer: Pointer


class Work(Struct, frozen=True, kw_only=True, array_like=True, gc=False):
    """What should have been done once: a node, in one lap of one turn."""

    id: str
    node: str
    # The nodes that hold it, outermost first.
    within: tuple[str, ...]
    # pending: a resume would run it again. abandoned: it never finished and the thread moved on.
    status: Literal["finished", "pending", "abandoned"]
    # Of pending work: a resume only may run it. It may go another way, or find the output saved.
    ahead: bool = False
    executions: tuple[Execution, ...]

    @property
    def label(self) -> str:
        return " > ".join((*self.within, self.node))

    @property
    def causes(self) -> tuple[Cause, ...]:
        return tuple(execution.cause for execution in self.executions if execution.cause)


class Call(Struct, frozen=True, kw_only=True, array_like=True, gc=False):
    """Something beneath an execution that is no request for an effect."""

    # A step is a write that only prepared a declared effect, such as a token fetch.
    type: Literal["read", "model", "tool", "step"]
    name: str
    execution: str
    start: int
    end: int | None
    outcome: str
    pointer: Pointer


class Footprint(Struct, frozen=True, array_like=True, gc=False):
    """Work that an input led to, which could not be known again if that input came twice."""

    # The same for such work of another delivery.
    name: str
    thread: str
    # The turn, or the model's call of a tool, that asked for it.
    occasion: str
    node: str | None
    # The route of a write, or else what was noticed, in words.
    deed: str
    # That of a write.
    effect: str | None
    time: int
    pointer: Pointer
    # For how many nanoseconds its input could come again, if a schedule could send it too.
    patience: int | None = None


class Run(Struct, frozen=True, kw_only=True, array_like=True, gc=False):
    thread: str
    # Where the thread stands. `interrupted` waits for an answer.
    state: Ending
    # Calls on the thread itself; those of its subgraphs are not listed.
    invocations: tuple[Invocation, ...]
    # In the order in which they began.
    works: tuple[Work, ...]
    calls: tuple[Call, ...]
    history: History
    gaps: tuple[Gap, ...]
    first: int | None
    last: int | None
    # The answers at the gates of twice.toml's policies, and how each request stands with them.
    decisions: tuple[Decision, ...] = ()
    clearances: tuple[Clearance, ...] = ()
    # Whether an approver said no, under a policy.
    was_told_no: bool = False
    misapplied: tuple[Misapplied, ...] = ()
    # What its checkpointer lets no audit see. No more evidence could be had, so it is no gap.
    limit: str | None = None
    footprints: tuple[Footprint, ...] = ()
