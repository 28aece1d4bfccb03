"""Where a value came from, and how two values differ. All texts are masked, and on one line."""

from typing import Literal

from msgspec import Struct


class Spot(Struct, frozen=True):
    """A value in a checkpoint's state, or in what a task that started there wrote."""

    checkpoint: str
    # Such as "order.items.0.price".
    path: str
    task: str | None = None


class Change(Struct, frozen=True):
    path: str
    # None where that side has no such part.
    before: str | None
    after: str | None


class Lead(Struct, frozen=True):
    """Another value that is worth following."""

    # part: a reducer combined it. replaced: it was there before. given: the writer had it to hand.
    # equal: the amount may have been read there instead.
    kind: Literal["part", "replaced", "given", "equal"]
    path: str
    value: str
    spot: Spot


class Hop(Struct, frozen=True):
    # sent: in a request. passed: it was given the value, and wrote it again. handed: to a
    # subgraph. fanned: in a `Send`. The others end a trace.
    act: Literal["sent", "passed", "handed", "fanned", "wrote", "merged", "unsaved"]
    by: Literal["node", "model", "router", "input", "edit", "command", "answer"]
    # With the nodes that hold it, as "review > price".
    node: str | None
    path: str
    checkpoint: str
    step: int
    # Where it had the value from, if under another name. That rests on the two being equal.
    copied_from: str | None = None


class Trace(Struct, frozen=True):
    path: str
    value: str
    # Newest first. The last is the writer.
    hops: tuple[Hop, ...]
    leads: tuple[Lead, ...]
    # What it holds, if it is a list or has fields.
    parts: tuple[Lead, ...] = ()
