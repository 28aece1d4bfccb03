"""A thread's saved state: opening it, and the words that terminals and pages both use for it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from twice_audit._case import Case
from twice_audit._errors import AuditError
from twice_audit._history import messages
from twice_audit._history.readable import line
from twice_audit._history.state import ThreadState
from twice_audit._index.reading import Index
from twice_audit._records.history import History, Task
from twice_audit._records.state import Approval, FieldChange, Message, Origin, TreeRow, Value
from twice_audit._sources.checkpoints import open_store
from twice_audit._wording import duration, listed
from twice_dashboard.story import START

CALL_OUTCOMES = {
    "ok": "returned",
    "error": "failed",
    "hidden-error": "failed, and was taken as a success",
    "unanswered": "has no result",
}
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
    """What came into a field (+), went from it (-), or stayed."""

    sign: Literal["+", "-", " "]
    text: str


@contextmanager
def saved_state(case: Case, index: Index, history: History) -> Iterator[ThreadState]:
    """Raises AuditError if no database has the thread any more."""
    problem = "Its checkpoints have been deleted from the database since the audit."
    for location in case.checkpoints or index.noted_databases():
        try:
            opened = open_store(location)
        except AuditError as error:
            problem = str(error)
            continue
        with opened as store:
            stored = store.read(history.thread)
            if any(row.id == history.checkpoints[-1].id for row in reversed(stored.checkpoints)):
                yield ThreadState(stored, history)
                return
    raise AuditError(f"The saved state cannot be read. {problem}")


def made_by(row: TreeRow) -> str:
    """Why a checkpoint was saved."""
    if row.made_by == (START,):
        return "input applied"
    nodes = listed(f"`{node}`" for node in row.made_by)
    return f"after {nodes}" if nodes else _SOURCES.get(row.checkpoint.source, "saved")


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


def difference(change: FieldChange) -> list[Line]:
    """Of a list or dict only the items that differ; of anything else, both values."""
    if change.came or change.went:
        went, came = _items(change.went), _items(change.came)
    elif change.merge in ("unchanged", "unreadable") or change.before == change.after:
        return [Line(" ", value.line) for value in [change.after or change.before] if value]
    else:
        went, came = ([value.line] if value else [] for value in (change.before, change.after))
    return [*(Line("-", text) for text in went), *(Line("+", text) for text in came)]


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
    data = value.data
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, indent=2)


def _items(value: Value | None) -> list[str]:
    if value and isinstance(value.data, list):
        return [_item(item) for item in value.data]
    return [value.line] if value else []


def _item(item: object) -> str:
    if not (isinstance(item, dict) and messages.is_message(item)):
        return line(item)
    calls = (f"{tool}({line(arguments)})" for _, tool, arguments in messages.tool_calls(item))
    said = " ".join(filter(None, (line(messages.text(item)), *calls)))
    return line(f"{messages.role(item)}: {said}")
