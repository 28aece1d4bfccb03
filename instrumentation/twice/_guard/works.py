"""Which attempts are the same work, told while they run.

A piece of work is a node, on a lap, in a turn of a thread or in a call of a subgraph by other
work. Task and checkpoint ids play no part in it, since a kill or a replay changes them.
"""

from collections import Counter
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import msgspec

from twice._guard.books import Books
from twice._guard.calls import Call
from twice._spans import Span, new_id
from twice.formats.claim_tables import Tables
from twice.formats.claims import LedgerUnavailable

_UNFINISHED = "unfinished"


def named(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:24]


class Doubt(IntEnum):
    """What it takes to be sure that input which came again asks for the same write, not another."""

    NONE = 0
    # That the write names an order or the like, or else follows the first closely.
    SLIGHT = 1
    # That it follows closely.
    SOME = 2
    # A person's word.
    FULL = 3


class _Unfinished(msgspec.Struct):
    """The note of a thread whose latest turn has work left."""

    turn: str
    input: str | None
    # The checkpoint that its latest invocation found, if that one was given the input.
    found: str | None = None
    # That invocation's arrival, if it has told its caller that it waits at a gate.
    parked: str | None = None


class Turn:
    """One input to a thread, and all that follows from it."""

    def __init__(self, books: Books, thread: str, id: str, input: str | None, arrival: str) -> None:
        self.books, self.thread, self.id, self.input = books, thread, id, input
        # Input that is sent again joins its turn as another arrival.
        self.arrival = arrival

    def begin(self, tables: Tables, naming: object, found: str | None, had_ended: bool) -> None:
        """`found` is the checkpoint that the input was given to."""
        left, vouched = _unfinished(tables), tables.take_vouched()
        if left and had_ended and left.found != found:
            # A kill or an edit kept it from saying so.
            _finish(tables, left)
        elif left and self.input and left.input == self.input:
            if naming not in (None, "party") or not left.parked or _has_orders(tables, left.parked):
                has_recurred = bool(tables.note(f"finished {self.input}"))
                doubt = _doubt(naming, bool(left.parked), has_recurred)
                self.id = left.turn
                tables.set_note(f"doubt {self.id}", str(max(doubt, self.doubt(tables, doubt))))
            elif self.id == left.turn:
                self.id = new_id()
            # Its first checkpoint already bears other ids.
            name = f"arrival {self.arrival}"
            self.arrival = vouched or self.arrival
            tables.set_note(name, _encoded((self.id, self.arrival)))
        tables.set_note(_UNFINISHED, _encoded(_Unfinished(self.id, self.input, found)))

    def resume(self, tables: Tables) -> None:
        tables.take_vouched()
        if note := tables.note(f"arrival {self.arrival}"):
            self.id, self.arrival = msgspec.json.decode(note, type=tuple[str, str])
        tables.set_note(_UNFINISHED, _encoded(_Unfinished(self.id, self.input)))

    def doubt(self, tables: Tables, default: Doubt = Doubt.FULL) -> Doubt:
        """That its arrivals are one turn. It never falls."""
        return Doubt(int(tables.note(f"doubt {self.id}") or default))

    def park(self, tables: Tables) -> None:
        if (left := _unfinished(tables)) and left.turn == self.id:
            left.parked = self.arrival
            tables.set_note(_UNFINISHED, _encoded(left))

    def finish(self, tables: Tables) -> None:
        if (left := _unfinished(tables)) and left.turn == self.id:
            _finish(tables, left)


def _doubt(naming: object, is_parked: bool, has_recurred: bool) -> Doubt:
    if naming == "event":
        return Doubt.NONE
    if has_recurred:
        return Doubt.FULL
    if is_parked:
        # Its caller had an answer, and could have resumed it.
        return Doubt.SOME if naming == "subject" else Doubt.FULL
    return Doubt.NONE if naming == "subject" else Doubt.SLIGHT


def _has_orders(tables: Tables, arrival: str) -> bool:
    """A "yes" to a thread that waits is a new turn, unless that one wrote about an order."""
    return any(claim.likeness.is_one_off for claim in tables.of_arrival(f"{arrival}+"))


def _unfinished(tables: Tables) -> _Unfinished | None:
    note = tables.note(_UNFINISHED)
    return msgspec.json.decode(note, type=_Unfinished) if note else None


def _finish(tables: Tables, left: _Unfinished) -> None:
    tables.set_note(_UNFINISHED, None)
    if left.input:
        tables.set_note(f"finished {left.input}", left.turn)


def _encoded(value: object) -> str:
    return msgspec.json.encode(value).decode()


class FanOut:
    """One step's `Send`s to one node. If the step is planned again, they may change places."""

    def __init__(self, arguments: Callable[[], dict[int, str]]) -> None:
        """`arguments` gives a digest of each, by its index."""
        self._arguments = arguments
        self._places: dict[int, int] | None = None

    @cached_property
    def _plan(self) -> dict[int, str]:
        return self._arguments()

    def place(self, tables: Tables, step: str, index: int) -> int:
        """The index that this one had in the first plan."""
        if self._places is None:
            if note := tables.note(f"sends {step}"):
                first = msgspec.json.decode(note, type=dict[int, str])
                self._places = _places(first, self._plan)
            else:
                tables.set_note(f"sends {step}", _encoded(self._plan))
                self._places = {}
        return self._places.get(index, index)


def _places(first: dict[int, str], now: dict[int, str]) -> dict[int, int]:
    """Equal arguments keep their place. The others take what is left, in order."""
    waiting: dict[str, list[int]] = {}
    for index in sorted(first, reverse=True):
        waiting.setdefault(first[index], []).append(index)
    places = {index: waiting[now[index]].pop() for index in sorted(now) if waiting.get(now[index])}
    left = iter(sorted(first.keys() - set(places.values())))
    return {i: places[i] if i in places else next(left, -1 - i) for i in sorted(now)}


class Edit(NamedTuple):
    """A state edit. It puts a whole step in doubt, but each node has its own skipped laps."""

    of_step: str = ""
    of_node: str = ""

    @classmethod
    def at(cls, checkpoint: str | None, node: str) -> "Edit":
        return cls(named(checkpoint), named(checkpoint, node))


class Lap(NamedTuple):
    counted: int = 0
    # The state edits on the way here that may have skipped laps, which LangGraph does not count.
    edits: tuple[str, ...] = ()
    # The one that has just put this lap in doubt, or that of a caller.
    latest: Edit = Edit()


class Work:
    """One attempt at a piece of work, and the claims that its writes have met."""

    def __init__(
        self,
        turn: Turn,
        caller: "Work | None",
        step: tuple[object, ...],
        lap: Lap,
        index: int,
        fan_out: FanOut | None,
        *,
        runs_tools: bool,
        root: Turn,
        branch: str,
        error: LedgerUnavailable | None,
    ) -> None:
        self.turn = turn
        # That of the outermost graph.
        self.root = root
        self.branch = branch
        # Why its place in the thread is not known.
        self.error = error
        self._caller, self._step, self._index, self._fan_out = caller, step, index, fan_out
        self.lap = lap
        # Whether it is a ToolNode, whose calls have the same ids in each attempt at one checkpoint.
        self.runs_tools = runs_tools
        # By claim, the tool call in which this attempt took it. Each stands for one write.
        self.taken: dict[str, Span | None] = {}
        # The claims whose outcome this attempt left unknown, with each try's call, key and tool.
        self.failed: dict[str, tuple[Call, str | None, Span | None]] = {}
        # Until when a write waits for the attempt's others to take the claims that are theirs.
        self.patient_until: float | None = None
        self._graphs: Counter[object] = Counter()

    @property
    def arrival(self) -> str:
        return f"{self.root.arrival}+{self.lap.latest.of_step}"

    def laps_skipped(self, tables: Tables) -> int:
        """How many a person has said that the latest edit skipped."""
        edit = self.lap.latest.of_node
        return tables.laps_skipped(edit) if edit else 0

    def id(self, tables: Tables, fewer: int = 0) -> str:
        """With `fewer`, what it was before so many laps were said to have been skipped."""
        if self.error:
            raise self.error
        scope = self._caller.id(tables, fewer) if self._caller else (self.turn.thread, self.turn.id)
        lap = self.lap.counted + sum(map(tables.laps_skipped, self.lap.edits))
        lap -= fewer if self.lap.latest.of_node in self.lap.edits else 0
        step = named(scope, (*self._step, lap))
        index = self._fan_out.place(tables, step, self._index) if self._fan_out else self._index
        return named(step, index)

    @property
    def path(self) -> str:
        """The same without the ledger, and so without regard to a fan-out's first plan."""
        scope = self._caller.path if self._caller else (self.turn.thread, self.turn.id)
        return named(scope, (*self._step, self.lap.counted), self._index)

    def calls_graph(self, which: object) -> tuple[object, int]:
        """Tells one call of a graph from the attempt's others."""
        self._graphs[which] += 1
        return which, self._graphs[which]
