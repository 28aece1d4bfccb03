"""A thread's state, loaded on demand. Every value here is masked and of JSON's types alone."""

from typing import Any, Literal

from msgspec import Struct

from twice_audit.model.history import Checkpoint, MissingSteps, TrailEntry

# As observed, since the reducer itself is not stored. set: a first value; added: to a number or
# text; messages: by id; merged: by some other reducer; changed: by writes that were not saved.
Merge = Literal[
    "unchanged",
    "set",
    "overwritten",
    "appended",
    "added",
    "messages",
    "merged",
    "changed",
    "cleared",
    "unreadable",
]


class Value(Struct, frozen=True):
    data: Any
    # The same on one line, of bounded length.
    line: str
    # Whether `data` is only the start of the value.
    is_cut: bool = False
    # Why there is no data: pickled, encrypted, damaged ...
    unreadable: str | None = None
    # How many items, if it is a list.
    length: int | None = None
    # None if nothing in `data` is masked. Never show or store it.
    unmasked: Any = None

    @property
    def exact(self) -> Any:
        """To compare with, since a subject may be a mail address."""
        return self.data if self.unmasked is None else self.unmasked


class Origin(Struct, frozen=True):
    """Who wrote something."""

    # command: the `update` of a `Command` sent from outside; edit: `update_state`.
    by: Literal["node", "input", "command", "edit"]
    node: str | None
    task: str
    # Where the write arrived; for one that has not, where it waits.
    checkpoint: str


class Write(Struct, frozen=True):
    field: str
    origin: Origin
    value: Value
    overwritten_by: Origin | None = None
    # If not, `value` is what it left: the entries that it added to a list, or the field's value.
    is_saved: bool = True


class MessageChanges(Struct, frozen=True):
    """The ids of the messages; an empty string for one that has none."""

    appended: tuple[str, ...]
    replaced: tuple[str, ...]
    removed: tuple[str, ...]


class FieldChange(Struct, frozen=True):
    field: str
    merge: Merge
    # The merge in a few words, such as "3 messages removed".
    summary: str
    before: Value | None
    after: Value | None
    writes: tuple[Write, ...] = ()
    # Of a list or dict, the items that came and went.
    came: Value | None = None
    went: Value | None = None
    messages: MessageChanges | None = None
    # Whose value this replaced.
    overwrote: Origin | None = None
    # Whether the value was put together from a `DeltaChannel`'s writes, assuming a usual reducer.
    is_rebuilt: bool = False


class StepDetail(Struct, frozen=True):
    """One checkpoint, and its difference from its parent."""

    checkpoint: Checkpoint
    # Every field, the changed ones first.
    fields: tuple[FieldChange, ...]
    input: Value | None = None
    # Writes left on this checkpoint that no later one took in.
    pending: tuple[Write, ...] = ()
    unreadable: str | None = None


class TreeRow(Struct, frozen=True):
    checkpoint: Checkpoint
    # How many subgraphs deep it is, and the node that holds the innermost.
    depth: int
    subgraph: str | None
    # 0 leads to the latest checkpoint of its namespace. Others were left behind by a fork.
    branch: int
    starts_branch: bool
    # How many forks and subgraphs it is inside.
    indent: int
    # The nodes whose step made it.
    made_by: tuple[str, ...]
    missing: MissingSteps | None = None


class TrailStep(Struct, frozen=True):
    """The trail beside `messages` at one checkpoint."""

    checkpoint: Checkpoint
    entries: tuple[TrailEntry, ...]
    trail_length: int | None
    messages_length: int | None
    messages: MessageChanges | None


class ToolCall(Struct, frozen=True):
    id: str
    tool: str
    arguments: Value
    result: Value | None
    # error: marked as one; hidden-error: only its content says so.
    outcome: Literal["ok", "error", "hidden-error", "unanswered"]


class Message(Struct, frozen=True):
    id: str | None
    role: str
    content: Value
    origin: Origin | None
    calls: tuple[ToolCall, ...] = ()
    # Whether a later write replaced it by id, and whether it has left the state.
    is_replaced: bool = False
    is_removed: bool = False


class Conversation(Struct, frozen=True):
    field: str
    # A tool's result is with its call, and stands alone only if the call is not there.
    messages: tuple[Message, ...]
    # The checkpoint that it is as of, and the nodes that hold its subgraph, outermost first.
    checkpoint: str
    within: tuple[str, ...]


class Approval(Struct, frozen=True):
    # breakpoint: a stop between steps, as `interrupt_before` makes. A killed run looks the same.
    kind: Literal["interrupt", "breakpoint"]
    node: str
    task: str | None
    namespace: str
    checkpoint: str
    # None at a breakpoint, and for all but a task's last question, which replaces the others.
    question: Value | None
    # continued: invoked again with no answer; abandoned: new input came instead.
    how: Literal["resume", "edit", "continued", "waiting", "abandoned"]
    # What was passed as `resume`; None if nothing was, or if it was not saved.
    answer: Value | None
    # The fields that came with the answer, or that the edit wrote.
    update: Value | None
    # Writes have no time: these are of the checkpoints before the question and after the answer.
    asked: int
    answered: int | None
    # The checkpoint that the answer or the edit made, which tells its branch.
    led_to: str | None = None
