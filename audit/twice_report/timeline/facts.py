"""The evidence behind a mark. Files are only named: what the evidence points to is never read."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from twice_audit.cases import Index
from twice_audit.model.base import Money
from twice_audit.model.effects import Match, Request
from twice_audit.model.findings import Finding
from twice_audit.model.history import Checkpoint, TrailEntry
from twice_audit.model.phrases import BECAUSE
from twice_audit.model.run import Execution, Invocation
from twice_audit.model.wording import listed, money
from twice_report.formats import instant, key_of
from twice_report.timeline.marks import Mark, marks_at, timeline

_MATCHED_BY = {"amount-and-time": "amount and time alone, so only possibly"}
_MOST_THREADS = 5

_STOPPED = {
    "settled": "a person had settled its claim",
    "held": "held it back, so nothing was sent",
    "down": "its ledger was down, so nothing was sent",
}


def facts(mark: Mark, by_id: Mapping[str, Mark]) -> dict[str, str]:
    """A request or a call also takes its checkpoint, task and source line from its execution."""
    execution = _execution_of(mark, by_id)
    found = {**_when(mark), **_particulars(mark)}
    if mark.pointer.type == "span":
        found |= {"Span": mark.pointer.id, "Journal line": mark.pointer.at}
    if execution:
        found |= {
            "Checkpoint": execution.checkpoint,
            "Namespace": execution.namespace,
            "Task": execution.task,
        }
        found["Source line"] = found.pop("Source line", None) or execution.code
    return {name: value for name, value in found.items() if value}


def _execution_of(mark: Mark, by_id: Mapping[str, Mark]) -> Execution | None:
    holder = by_id.get(mark.parent or "", mark) if mark.kind != "execution" else mark
    return holder.source if isinstance(holder.source, Execution) else None


def _when(mark: Mark) -> dict[str, str | None]:
    if isinstance(mark.source, Match):
        return {"Time": f"{instant(mark.source.record.time)}, by the provider's clock"}
    if not mark.is_timed:
        return {"Time": f"after {instant(mark.start)}; it has no span, and checkpoints prove it"}
    ending = "not known: its process was killed, or is still at work"
    return {"Time": instant(mark.start), "Took": ending if mark.is_open else mark.length}


def _particulars(mark: Mark) -> dict[str, str | None]:
    match found := mark.source:
        case Invocation():
            return {
                "Error": found.error,
                "Durability": found.durability,
                "Code version": found.version,
            }
        case Execution():
            return {
                "Ran again because": BECAUSE[found.cause] if found.cause else None,
                "Error": found.error,
                "Led to": listed(found.routes),
            }
        case Request():
            return {
                "Sent by": found.node,
                "Amount": money(found.money) if found.money else None,
                "Idempotency key": key_of(found),
                "Ledger key": found.ledger_key,
                "Ledger": "answered from memory, so nothing was sent" if found.ledger_hit else None,
                "Guard": _STOPPED.get(found.guarded or ""),
                "Route": found.route,
                "Response": f"HTTP {found.status}" if found.status else None,
                "Error": found.error,
                "Provider's id": found.provider_id,
                "Source line": found.code,
            }
        case Match(record=record):
            return {
                "Subject": record.subject,
                "Amount": money(record.money) if record.money else None,
                "Idempotency key": record.key,
                "Matched by": _MATCHED_BY.get(found.basis, found.basis),
                "Log row": record.pointer.at,
            }
        case Checkpoint():
            return {
                "Due next": listed(found.due),
                "Checkpoint": found.id,
                "Parent": found.parent,
                "Namespace": found.namespace,
            }
        case TrailEntry():
            return {"Written by": found.node, "Checkpoint": found.checkpoint, "Task": found.task}
    return {}


class Moment(NamedTuple):
    """A mark as a row of a document's table."""

    thread: str
    mark: Mark

    @property
    def details(self) -> str:
        mark, found = self.mark, self.mark.source
        parts = [mark.course]
        if isinstance(found, Request):
            key = f"key {key_of(found)}" if found.key else "no key" * (not found.key_unseen)
            parts += (_amount(found.money), found.error or "", key, found.provider_id or "")
        elif isinstance(found, Match):
            parts += (_amount(found.record.money), f"matched by {found.basis.replace('-', ' ')}")
        return ", ".join(filter(None, parts))

    @property
    def source(self) -> str:
        pointer = self.mark.pointer
        return pointer.id if pointer.type == "checkpoint" else pointer.at


class Moments:
    def __init__(self, index: Index) -> None:
        self._marks = lru_cache(maxsize=64)(lambda thread: timeline(index.thread(thread)))

    def of_thread(self, thread: str) -> list[Moment]:
        return [Moment(thread, mark) for mark in self._marks(thread)]

    def of_findings(self, findings: Sequence[Finding]) -> list[Moment]:
        """What their evidence points to, with the executions and invocations that it was in."""
        found: dict[str, Moment] = {}
        for finding in findings:
            for thread in finding.threads[:_MOST_THREADS]:
                marks = self._marks(thread)
                by_id = {mark.id: mark for mark in marks}
                pointed = marks_at(marks, finding.evidence)
                for mark in pointed:
                    if mark.parent in by_id:
                        pointed.append(by_id.pop(mark.parent))
                for mark in reversed(pointed):
                    found.setdefault(mark.id, Moment(thread, mark))
        return sorted(found.values(), key=lambda moment: moment.mark.start)


def _amount(amount: Money | None) -> str:
    return money(amount) if amount else ""
