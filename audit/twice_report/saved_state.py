"""A thread's saved state, in the words that terminals and pages both use."""

import json
from typing import Literal, NamedTuple

from twice_audit.cases import ThreadState, changes_within, item_lines
from twice_audit.model.history import Checkpoint, History, Task
from twice_audit.model.state import (
    Approval,
    Conversation,
    FieldChange,
    Message,
    Origin,
    TreeRow,
    Value,
)
from twice_audit.model.values import Change
from twice_audit.model.wording import counted, duration, listed
from twice_report.timeline.marks import START

CALL_OUTCOMES = {
    "ok": "returned",
    "error": "failed",
    "hidden-error": "failed, and was taken as a success",
    "unanswered": "has no result",
}
_SAME = "reads the same as before"
_ALIKE = "any difference is further on"
_SHORT = 60
_SOURCES = {"input": "input received", "update": "state edited", "fork": "copied for a replay"}
_WRITERS = {"input": "the input", "command": "a Command", "edit": "a state edit", "node": "a node"}
_ANSWERS = {
    "resume": "answered by resume",
    "edit": "answered by a state edit",
    "continued": "continued with no answer",
    "waiting": "still waiting",
    "abandoned": "never answered: new input came instead",
}


class Line(NamedTuple):
    """An item that came into a field or went from it, or the field's value."""

    sign: Literal["+", "-", "was", "now"]
    text: str
    # Of a part within the field.
    path: str = ""


def made_by(row: TreeRow) -> str:
    """Why a checkpoint was saved."""
    if row.missing and row.checkpoint.source == "loop":
        is_exit = row.missing.cause == "exit"
        return 'saved on exit (durability="exit")' if is_exit else "after deleted checkpoints"
    if row.made_by == (START,):
        return "input applied"
    nodes = listed(f"`{node}`" for node in row.made_by)
    return f"after {nodes}" if nodes else _SOURCES.get(row.checkpoint.source, "saved")


def missing_steps(row: TreeRow) -> str | None:
    if not (missing := row.missing):
        return None
    if missing.count is None:
        return "The checkpoints before this one were pruned or lost."
    return (
        'The graph ran with durability="exit", which saves only where it stops, so this holds the'
        f" changes of {counted(missing.count, 'earlier step')} too, and their writers are unknown."
    )


def conversation_name(conversation: Conversation) -> str:
    within = " > ".join(conversation.within)
    return f"`{conversation.field}`" + f" of `{within}`" * bool(within)


def place_of(row: TreeRow) -> str:
    """Empty on the thread's main line."""
    inside = f"in `{row.subgraph}`" if row.subgraph else ""
    return ", ".join(filter(None, (inside, f"on side branch {row.branch}" if row.branch else "")))


def task_course(task: Task) -> str:
    stops = ["paused" if stop == "interrupted" else stop for stop in task.stops]
    course = ", then ".join([*stops, *["finished"] * task.finished]) or "began"
    return f"{course} ({task.error})" if task.error else course


def writer(origin: Origin) -> str:
    return f"`{origin.node}`" if origin.node else _WRITERS[origin.by]


def difference(state: ThreadState, checkpoint: Checkpoint, change: FieldChange) -> list[Line]:
    """Of a list or dict only the parts that differ, at any depth; of anything else, both values."""
    # Entries that only came, or only went, read best whole.
    is_list = bool(change.after and change.after.length is not None)
    if not is_list or bool(change.came) == bool(change.went):
        within = [
            line
            for each in changes_within(state, checkpoint, change.field)
            for line in _lines(each)
        ]
        if within:
            return within
    if change.came or change.went:
        went = [Line("-", text) for text in item_lines(change.went)]
        return went + [Line("+", text) for text in item_lines(change.came)]
    before, after = change.before, change.after
    if before and after and before.line == after.line and not after.unreadable:
        is_same = before == after and not after.is_cut
        return [Line("now", f"{after.line}  ({_SAME if is_same else _ALIKE})")]
    was = [Line("was", before.line)] if before else []
    return was + ([Line("now", after.line)] if after else [])


def _lines(change: Change) -> list[Line]:
    if change.before is not None and change.after is not None:
        return [Line("was", change.before, change.path), Line("now", change.after, change.path)]
    return [
        Line("-" if change.after is None else "+", change.before or change.after or "", change.path)
    ]


def fate(message: Message) -> str:
    fates = ["replaced by id"] * message.is_replaced + ["later removed"] * message.is_removed
    return listed(fates)


def answered(approval: Approval) -> str:
    waited = f" after {duration(approval.answered - approval.asked)}" if approval.answered else ""
    return _ANSWERS[approval.how] + waited


def asked(approval: Approval) -> str:
    verb = "paused in" if approval.kind == "interrupt" else "stopped before"
    return f"{verb} `{approval.node}`"


def exchange(approval: Approval) -> dict[str, Value]:
    parts = {"Question": approval.question, "Answer": approval.answer, "Set": approval.update}
    return {name: value for name, value in parts.items() if value}


def trail_name(history: History) -> str:
    guess = " (a guess: name the field as `trail` under [state] in twice.toml)"
    return f"`{history.trail_field}`{guess * history.trail_is_guess}"


def in_full(value: Value) -> str:
    """Over several lines, as far as it was loaded."""
    if value.unreadable:
        return value.line
    if isinstance(value.data, str):
        return value.data
    indent = 2 if len(value.line) > _SHORT else None
    return json.dumps(value.data, ensure_ascii=False, indent=indent)
