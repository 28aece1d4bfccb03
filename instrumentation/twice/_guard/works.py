"""Which attempts are the same work, told while they run.

A piece of work is a node, on a lap, in a turn of a thread or in a call of a subgraph by other
work. Task and checkpoint ids play no part in it, since a kill or a replay changes them.
"""

import time
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from hashlib import sha256

import msgspec

from twice._guard.books import Books
from twice._spans import Span, new_id
from twice.formats.claims import Tables

# For how many seconds the same input takes up a turn that was left unfinished. After that it is
# more likely a scheduled job's next run. One that names an order or an event is given longer.
_RESTART_SECONDS = 15 * 60
_LONGER_RESTARTS: dict[object, int] = {"subject": 12 * 3600, "event": 30 * 86400}
_UNFINISHED = "unfinished"


def named(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:24]


class _Unfinished(msgspec.Struct):
    """The note of a thread whose latest turn has work left."""

    turn: str
    input: str | None
    since: float


class Turn:
    """One input to a thread, and all that follows from it."""

    def __init__(
        self,
        books: Books,
        thread: str,
        id: str,
        input: str | None,
        *,
        is_new: bool = False,
        naming: object = None,
        follows: str | None = None,
    ) -> None:
        """`follows` is the turn that the thread had brought to its end, if this one `is_new`."""
        self.books, self.thread, self.id, self.input = books, thread, id, input
        self._is_new, self._follows = is_new, follows
        self._patience = _LONGER_RESTARTS.get(naming, _RESTART_SECONDS)

    def take_up(self, tables: Tables) -> None:
        """Input that is sent again for an unfinished turn is that turn."""
        note = tables.note(_UNFINISHED)
        left = msgspec.json.decode(note, type=_Unfinished) if note else None
        id = tables.note(f"turn {self.id}") or self.id
        if self._is_new and left and self.input and left.input == self.input:
            is_recent = time.time() - left.since < self._patience
            if is_recent and left.turn != self._follows:
                id = left.turn
            elif id == left.turn:
                id = new_id()
        if id != self.id:
            # Its first checkpoint already bears the other id.
            tables.set_note(f"turn {self.id}", id)
        if not left or left.turn != id:
            begun = _Unfinished(id, self.input, time.time())
            tables.set_note(_UNFINISHED, msgspec.json.encode(begun).decode())
        self.id = id

    def finish(self, tables: Tables) -> None:
        note = tables.note(_UNFINISHED)
        if note and msgspec.json.decode(note, type=_Unfinished).turn == self.id:
            tables.set_note(_UNFINISHED, None)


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
                tables.set_note(f"sends {step}", msgspec.json.encode(self._plan).decode())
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


class Work:
    """One attempt at a piece of work, and the claims that its writes have met."""

    def __init__(
        self,
        turn: Turn,
        caller: "Work | None",
        step: tuple[object, ...],
        index: int,
        fan_out: FanOut | None,
        *,
        runs_tools: bool,
    ) -> None:
        self.turn = turn
        self._caller, self._step, self._index, self._fan_out = caller, step, index, fan_out
        # Whether it is a ToolNode, whose calls have the same ids in each attempt at one checkpoint.
        self.runs_tools = runs_tools
        # By claim, the tool call in which this attempt took it. Each stands for one write.
        self.taken: dict[str, Span | None] = {}
        # The claims whose outcome this attempt left unknown. The same write again is a retry.
        self.failed: set[str] = set()
        # Until when a write waits for the attempt's others to take the claims that are theirs.
        self.patient_until: float | None = None
        self._graphs: Counter[object] = Counter()

    def id(self, tables: Tables) -> str:
        scope = self._caller.id(tables) if self._caller else (self.turn.thread, self.turn.id)
        step = named(scope, self._step)
        index = self._fan_out.place(tables, step, self._index) if self._fan_out else self._index
        return named(step, index)

    @property
    def path(self) -> str:
        """The same without the ledger, and so without regard to a fan-out's first plan."""
        scope = self._caller.path if self._caller else (self.turn.thread, self.turn.id)
        return named(scope, self._step, self._index)

    def calls_graph(self, which: object) -> tuple[object, int]:
        """Tells one call of a graph from the attempt's others."""
        self._graphs[which] += 1
        return which, self._graphs[which]
