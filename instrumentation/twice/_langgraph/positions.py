"""Where in its thread a guarded invocation stands.

Each checkpoint's metadata gets a stamp with its turn and its laps, so whichever worker takes a
checkpoint up knows them, whatever was lost after it. For a saver that may drop the stamp, the
ledger has a copy from before any write that follows.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from twice._guard.books import Books
from twice._guard.works import Edit, FanOut, Lap, Turn, Work, named
from twice._langgraph.inputs import described_input
from twice._langgraph.reserved import INTERRUPT, PUSH, SENDS
from twice._off_loop import Job
from twice._spans import Span, never_raises, new_id
from twice.formats import attributes as names
from twice.formats.claim_tables import Tables
from twice.formats.claims import LedgerUnavailable

_STAMP = "twice_guard"
_KEEP_METADATA = tuple(f"langgraph.checkpoint.{each}" for each in ("memory", "sqlite", "postgres"))
# Other savers that have given this process a stamp back.
_keepers: set[object] = set()


class _Stamp(msgspec.Struct, omit_defaults=True):
    turn: str
    input: str | None = None
    arrival: str = ""
    # How often each node has completed in the turn, and which are to run next.
    laps: dict[str, int] = {}
    due: frozenset[str] = frozenset()
    # The latest replay or edit on the way here, after which the work may have other things to say.
    branch: str = ""
    # By node, the edits that may have skipped laps of it. The ledger has a person's word on each.
    edits: dict[str, tuple[str, ...]] = {}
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
        self._turn = Turn(books, self._thread or "", new_id(), None, "")
        self._laps: Counter[str] = Counter()
        # The nodes that were due before a state edit, and those whose loop it may have moved on.
        self._owed: frozenset[str] = frozenset()
        self._doubted: frozenset[str] = frozenset()
        self._edits: dict[str, tuple[str, ...]] = {}
        self._loaded_id: str | None = None
        self._had_ended = False
        # The nodes that had run in the thread by the loaded checkpoint, and by the stamped one.
        self._seen: set[str] = set()
        self._seen_before: set[str] = set()
        # The checkpoints between that one and the stamped one, and how many of them are edits.
        self._between: list[str] = []
        self._edit_count = 0
        self._branch = ""
        self._fan_outs: dict[str, FanOut] = {}
        # The checkpoint to look at for a stamp, since a state edit has none.
        self.earlier: Any = None
        # The checkpoint whose stamp is still to be looked for in the ledger.
        self._unstamped: str | None = None
        self._error: LedgerUnavailable | None = None
        self._take_up: Callable[[Tables], None] | None = None
        self._saver = type(loop.checkpointer) if loop.checkpointer else None

    @never_raises
    def loaded(self, loop: Any) -> None:
        if loop.checkpoint_metadata.get("source") or loop.checkpoint["channel_versions"]:
            self._loaded_id = loop.checkpoint["id"]
            self._had_ended = not _due(loop)
            if getattr(loop, "_addressed_checkpoint_superseded", False):
                self._branch = new_id()
            self._seen = set(loop.checkpoint["versions_seen"])
            self._read(loop.checkpoint, loop.checkpoint_metadata, loop.prev_checkpoint_config)

    def look_at(self, saved: Any) -> None:
        """`saved` is what the checkpointer has for `earlier`."""
        self.earlier = None
        if saved:
            self._read(saved.checkpoint, saved.metadata, saved.parent_config)
        else:
            self._unstamped = self._loaded_id

    def _read(self, checkpoint: Any, metadata: Any, parent: Any) -> None:
        self._seen_before = set(checkpoint["versions_seen"])
        if stamp := metadata.get(_STAMP):
            _keepers.add(self._saver)
            self._adopt(stamp)
        elif metadata.get("source") in ("update", "fork") and parent:
            self._edit_count += metadata["source"] == "update"
            self._between.append(checkpoint["id"])
            self.earlier = parent
        else:
            self._unstamped = checkpoint["id"]

    def _adopt(self, stamp: str) -> None:
        found = msgspec.json.decode(stamp, type=_Stamp)
        self._laps, self._edits = Counter(found.laps), found.edits
        self._turn = Turn(self._books, self._turn.thread, found.turn, found.input, found.arrival)
        self._branch = self._branch or (
            named(self._loaded_id) if self._edit_count else found.branch
        )
        if self._edit_count:
            # An edit is made as some node, which shows only if that node had never run.
            edited_as = self._seen - self._seen_before - {INTERRUPT}
            self._laps.update(found.due & edited_as)
            # Between two edits it may have begun its next lap.
            self._owed = found.due - edited_as if self._edit_count == 1 else found.due
            self._doubted = found.due if edited_as else found.due & self._seen_before
            for node in found.due:
                own = (Edit.at(checkpoint, node).of_node for checkpoint in self._between)
                self._edits[node] = (*self._edits.get(node, ()), *own)

    @never_raises
    def saving(self, loop: Any, metadata: dict[str, Any]) -> None:
        if metadata is not loop.checkpoint_metadata:
            if metadata["source"] == "input":
                self._begin(loop)
            elif metadata["source"] == "fork":
                self._branch = new_id()
            elif metadata["source"] == "loop":
                ran = {task.name for task in loop.tasks.values() if not _is_call(task)}
                # What an edit has skipped counts as done, lest its next lap be taken for it.
                self._laps.update(ran | self._owed)
                self._owed, self._doubted, self._fan_outs = frozenset(), frozenset(), {}
            if not (self.earlier or self._unstamped or self._doubted):
                turn = self._turn
                place = dict(self._laps), _due(loop), self._branch, self._edits
                stamp = _Stamp(turn.id, turn.input, turn.arrival, *place, format=1)
                metadata[_STAMP] = msgspec.json.encode(stamp).decode()

    @never_raises
    def saved(self, loop: Any) -> None:
        saver, stamp = self._saver, loop.checkpoint_metadata.get(_STAMP)
        if (
            saver
            and stamp
            and not (saver in _keepers or saver.__module__.startswith(_KEEP_METADATA))
        ):
            name = f"stamp {loop.checkpoint['id']}"
            self._books.owe(self._turn.thread, lambda tables: tables.set_note(name, stamp))

    def _begin(self, loop: Any) -> None:
        self._laps, self._edits = Counter(), {}
        self._owed = self._doubted = frozenset()
        self.earlier, self._unstamped, self._branch = None, None, ""
        if self._caller:
            id = "" if self._is_inside else named(self._caller.path, self._call)
            self._turn = Turn(self._books, self._turn.thread, id, None, self._caller.root.arrival)
            return
        said = described_input(loop.input, "input")
        digest = str(said[names.INPUT_DIGEST]) if said else None
        # The same input on the same checkpoint is the same turn, finished or not.
        id = named(self._loaded_id, digest) if self._loaded_id and digest else new_id()
        self._turn = Turn(self._books, self._turn.thread, id, digest, new_id())
        self._take_up = partial(
            self._turn.begin,
            naming=said.get(names.INPUT_NAMES),
            found=self._loaded_id,
            had_ended=self._had_ended,
        )

    def take_up(self) -> Job | None:
        """What is to be done before any node runs. It waits for the disk."""
        is_outermost = self._thread and not self._caller
        return self._enter if is_outermost or self._unstamped else None

    def _enter(self) -> None:
        if checkpoint := self._unstamped:
            thread = self._turn.thread
            try:
                stamp = self._books.change(thread, lambda found: found.note(f"stamp {checkpoint}"))
            except LedgerUnavailable as error:
                self._error = error
                return
            # With none, no guarded write has followed that checkpoint.
            self._adopt(stamp or msgspec.json.encode(_Stamp(named(checkpoint))).decode())
            self._unstamped = None
        if self._thread and not self._caller:
            self._books.owe(self._thread, self._take_up or self._turn.resume)
            self._books.catch_up()

    def leave(self, *, is_finished: bool, is_parked: bool) -> Job | None:
        """The same, once they have run."""
        if self._caller or not self._thread:
            return None
        if is_finished or is_parked:
            self._books.owe(self._thread, self._turn.finish if is_finished else self._turn.park)
        return self._books.catch_up

    def work(self, span: Span, task: Any, tasks: dict[str, Any]) -> Work:
        """`span` is that of an attempt at `task`, which is one of the step's `tasks`."""
        kind, index = span.attributes[names.TASK_KIND], int(str(span.attributes[names.TASK_INDEX]))
        caller = self._caller if self._is_inside else None
        turn = caller.turn if caller else self._turn
        step: tuple[object, ...] = (caller and self._call, task.name, kind)
        latest = Edit.at(self._loaded_id, task.name) if task.name in self._doubted else Edit()
        lap = Lap(self._laps[task.name], self._edits.get(task.name, ()), latest)
        if kind == "call" and span.parent and isinstance(span.parent.work, Work):
            caller, step, lap = span.parent.work, (task.name, kind), Lap()
        fan_out = None
        if kind == "send":
            new = FanOut(partial(_arguments, tasks, task.name))
            fan_out = self._fan_outs.setdefault(task.name, new)
        bound = getattr(task.proc, "steps", [task.proc])[0]
        runs_tools = hasattr(bound, "tools_by_name")
        outer = caller or self._caller
        if outer and (edit := outer.lap.latest).of_node and not lap.latest.of_node:
            # On a thread of its own, its caller's lap is no part of its name.
            lap = Lap(lap.counted, lap.edits if caller else (*lap.edits, edit.of_node), edit)
        return Work(
            turn,
            caller,
            step,
            lap,
            index,
            fan_out,
            runs_tools=runs_tools,
            root=outer.root if outer else turn,
            branch=self._branch or (outer.branch if outer else ""),
            error=self._error or (outer.error if outer else None),
        )


def _is_call(task: Any) -> bool:
    return task.path[0] == PUSH and not isinstance(task.path[1], int)


def _due(loop: Any) -> frozenset[str]:
    channels = loop.channels
    sends = channels[SENDS].get() if SENDS in channels and channels[SENDS].is_available() else ()
    triggered = (
        node
        for channel, nodes in loop.trigger_to_nodes.items()
        if channel in channels and channels[channel].is_available()
        for node in nodes
    )
    return frozenset((*triggered, *(send.node for send in sends)))


def _arguments(tasks: dict[str, Any], node: str) -> dict[int, str]:
    sent = (task for task in list(tasks.values()) if task.name == node and task.path[0] == PUSH)
    return {task.path[1]: _digest(task.input) for task in sent if not _is_call(task)}


def _digest(argument: Any) -> str:
    """A model that is asked again gives its tool calls new ids."""
    call = argument.get("tool_call", argument) if isinstance(argument, dict) else argument
    call = call[0] if isinstance(call, list) and len(call) == 1 else call
    if isinstance(call, dict) and call.keys() >= {"name", "args", "id"}:
        argument = call["name"], call["args"]
    return str(described_input(argument, "send").get(names.INPUT_DIGEST))[:12]
