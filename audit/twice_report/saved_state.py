"""A thread's saved state: opening it, and the words that terminals and pages both use for it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal, NamedTuple

from twice_audit.cases import (
    Case,
    Index,
    StoredThread,
    ThreadState,
    is_field,
    line,
    messages,
    open_store,
)
from twice_audit.model.errors import AuditError
from twice_audit.model.history import Checkpoint, History, Task
from twice_audit.model.state import Approval, FieldChange, Message, Origin, TreeRow, Value
from twice_audit.model.wording import duration, listed
from twice_report.story import START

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


class SavedState(ThreadState):
    def fields_written(self, checkpoint: Checkpoint) -> list[str]:
        """On the way to a checkpoint, by nodes or from outside. Only an edit loads values."""
        if checkpoint.source == "update":
            # LangGraph does not save an edit's writes where a task's are already.
            return [
                each.field for each in self.step(checkpoint.id).fields if each.merge != "unchanged"
            ]
        archive = self._archive
        parent = archive.lineage.parent(checkpoint)
        if parent is None:
            return []
        names = {row.channel: None for row in archive.rows_on(parent) if is_field(row.channel)}
        # Older formats keep a channel for each node among the fields.
        own = {task.node for task in parent.tasks if task.node not in task.fields}
        return [name for name in names if name not in own and archive.rows_into(checkpoint, name)]


@contextmanager
def saved_state(case: Case, index: Index, history: History) -> Iterator[SavedState]:
    """Raises AuditError if no database has the thread's latest checkpoint any more."""
    problem = "Its checkpoints have been deleted from the database since the audit."
    with ExitStack() as opened:
        found = []
        for location in case.checkpoints or index.noted_databases():
            try:
                found.append(opened.enter_context(open_store(location)).read(history.thread))
            except AuditError as error:
                problem = str(error)
        # A thread's id can be in several databases: copies of one, or those of several graphs.
        rows = {row.id: row for stored in found for row in stored.checkpoints}
        if history.checkpoints[-1].id not in rows:
            raise AuditError(f"The saved state cannot be read. {problem}")
        writes = {(w.checkpoint, w.task, w.index): w for stored in found for w in stored.writes}
        blobs = {key: blob for stored in found for key, blob in stored.blobs.items()}
        whole = StoredThread(history.thread, [*rows.values()], [*writes.values()], blobs)
        yield SavedState(whole, history)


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
        went = [Line("-", text) for text in _items(change.went)]
        return went + [Line("+", text) for text in _items(change.came)]
    before, after = change.before, change.after
    if before and after and before.line == after.line and not after.unreadable:
        is_same = before == after and not after.is_cut
        return [Line("now", f"{after.line}  ({_SAME if is_same else _ALIKE})")]
    was = [Line("was", before.line)] if before else []
    return was + ([Line("now", after.line)] if after else [])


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
