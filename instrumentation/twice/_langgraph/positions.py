"""Where in its thread a guarded invocation stands.

Each checkpoint's metadata gets a stamp with its turn and its laps, so whichever worker takes a
checkpoint up knows them, whatever was lost after it.
"""

from collections import Counter
from functools import partial
from typing import Any

import msgspec

from twice._guard.books import Books
from twice._guard.works import FanOut, Turn, Work, named
from twice._langgraph.inputs import described_input
from twice._spans import Span, never_raises, new_id
from twice.formats import attributes as names

_STAMP = "twice_guard"
_PUSH = "__pregel_push"
_SENDS = "__pregel_tasks"


class _Stamp(msgspec.Struct, omit_defaults=True):
    turn: str
    input: str | None = None
    # How often each node has completed in the turn, and which are to run next.
    laps: dict[str, int] = {}
    due: frozenset[str] = frozenset()
    format: int = 0


class Position:
    def __init__(self, books: Books, parent: Span | None, loop: Any) -> None:
        self._books = books
        given = loop.config["configurable"].get("thread_id")
        tool = None
        while parent and parent.type != "execution":
            tool, parent = parent if parent.type == "tool" else tool, parent.parent
        caller = parent.work if parent and isinstance(parent.work, Work) else None
        self._thread = str(given) if given not in (None, "") else None
        self._call: object = None
        if caller and parent:
            # A ToolNode's calls begin in any order.
            is_one_of_many = tool and parent.attributes[names.TASK_KIND] != "send"
            said = tool.attributes if tool and is_one_of_many else {}
            which = self._thread, said.get(names.TOOL), said.get(names.CONTENT)
            self._call = caller.calls_graph(which)
        self._caller = caller
        self._is_inside = bool(caller and self._thread in (None, caller.turn.thread))
        self._turn = Turn(books, self._thread or "", new_id(), None)
        self._laps: Counter[str] = Counter()
        # The nodes that were due before a state edit.
        self._owed: frozenset[str] = frozenset()
        self._loaded: _Stamp | None = None
        self._loaded_id: str | None = None
        self._had_ended = False
        self._fan_outs: dict[str, FanOut] = {}
        # The checkpoint to look at for a stamp, since a state edit has none.
        self.earlier: Any = None

    @never_raises
    def loaded(self, loop: Any) -> None:
        if loop.checkpoint_metadata.get("source"):
            self._loaded_id = loop.checkpoint["id"]
            self._had_ended = not _due(loop)
            self._read(self._loaded_id, loop.checkpoint_metadata, loop.prev_checkpoint_config)

    def look_at(self, saved: Any) -> None:
        """`saved` is what the checkpointer has for `earlier`."""
        self.earlier = None
        if saved:
            self._read(saved.checkpoint["id"], saved.metadata, saved.parent_config)
        if self._loaded:
            self._owed = self._loaded.due

    def _read(self, checkpoint: str, metadata: Any, parent: Any) -> None:
        if stamp := metadata.get(_STAMP):
            self._loaded = found = msgspec.json.decode(stamp, type=_Stamp)
            self._laps = Counter(found.laps)
            self._turn = Turn(self._books, self._turn.thread, found.turn, found.input)
        elif metadata.get("source") in ("update", "fork") and parent:
            self.earlier = parent
        else:
            # The guard was off when this turn began.
            self._turn = Turn(self._books, self._turn.thread, named(checkpoint), None)

    @never_raises
    def saving(self, loop: Any, metadata: dict[str, Any]) -> None:
        if metadata is not loop.checkpoint_metadata:
            if metadata["source"] == "input":
                self._begin(loop)
            elif metadata["source"] == "loop":
                ran = {task.name for task in loop.tasks.values() if not _is_call(task)}
                # What an edit has skipped counts as done, lest its next lap be taken for it.
                self._laps.update(ran | self._owed)
                self._owed, self._fan_outs = frozenset(), {}
            if not self.earlier:
                turn = self._turn
                stamp = _Stamp(turn.id, turn.input, dict(self._laps), _due(loop), format=1)
                metadata[_STAMP] = msgspec.json.encode(stamp).decode()

    def _begin(self, loop: Any) -> None:
        self._laps, self._owed = Counter(), frozenset()
        is_edited, self.earlier = bool(self.earlier), None
        if self._caller:
            id = "" if self._is_inside else named(self._caller.path, self._call)
            self._turn = Turn(self._books, self._turn.thread, id, None)
            return
        said = described_input(loop.input, "input")
        digest = str(said[names.INPUT_DIGEST]) if said else None
        self._turn = Turn(
            self._books,
            self._turn.thread,
            # The same input on the same checkpoint is the same turn, finished or not.
            named(self._loaded_id, digest) if self._loaded_id and digest else new_id(),
            digest,
            is_new=not (self._had_ended and is_edited),
            naming=said.get(names.INPUT_NAMES),
            follows=self._loaded.turn if self._loaded and self._had_ended else None,
        )

    def take_up(self) -> Books | None:
        """The books, if they now have to catch up."""
        if self._caller or not self._thread:
            return None
        self._books.owe(self._thread, self._turn.take_up)
        return self._books

    def leave(self, *, is_finished: bool) -> Books | None:
        """The same."""
        if self._caller or not self._thread or not is_finished:
            return None
        self._books.owe(self._thread, self._turn.finish)
        return self._books

    def work(self, span: Span, task: Any, tasks: dict[str, Any]) -> Work:
        """`span` is that of an attempt at `task`, which is one of the step's `tasks`."""
        kind, index = span.attributes[names.TASK_KIND], int(str(span.attributes[names.TASK_INDEX]))
        caller = self._caller if self._is_inside else None
        turn = caller.turn if caller else self._turn
        step: tuple[object, ...] = (caller and self._call, task.name, kind, self._laps[task.name])
        if kind == "call" and span.parent and isinstance(span.parent.work, Work):
            caller, step = span.parent.work, (task.name, kind)
        fan_out = None
        if kind == "send":
            new = FanOut(partial(_arguments, tasks, task.name))
            fan_out = self._fan_outs.setdefault(task.name, new)
        bound = getattr(task.proc, "steps", [task.proc])[0]
        runs_tools = hasattr(bound, "tools_by_name")
        return Work(turn, caller, step, index, fan_out, runs_tools=runs_tools)


def _is_call(task: Any) -> bool:
    return task.path[0] == _PUSH and not isinstance(task.path[1], int)


def _due(loop: Any) -> frozenset[str]:
    channels = loop.channels
    sends = channels[_SENDS].get() if _SENDS in channels and channels[_SENDS].is_available() else ()
    triggered = (
        node
        for channel, nodes in loop.trigger_to_nodes.items()
        if channel in channels and channels[channel].is_available()
        for node in nodes
    )
    return frozenset((*triggered, *(send.node for send in sends)))


def _arguments(tasks: dict[str, Any], node: str) -> dict[int, str]:
    sent = (task for task in list(tasks.values()) if task.name == node and task.path[0] == _PUSH)
    return {task.path[1]: _digest(task.input) for task in sent if not _is_call(task)}


def _digest(argument: Any) -> str:
    """A model that is asked again gives its tool calls new ids."""
    call = argument.get("tool_call", argument) if isinstance(argument, dict) else argument
    call = call[0] if isinstance(call, list) and len(call) == 1 else call
    if isinstance(call, dict) and call.keys() >= {"name", "args", "id"}:
        argument = call["name"], call["args"]
    return str(described_input(argument, "send").get(names.INPUT_DIGEST))[:12]
