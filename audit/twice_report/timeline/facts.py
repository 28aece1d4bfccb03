"""The evidence behind a mark. Files are only named: what the evidence points to is never read."""

from collections.abc import Mapping

from twice_audit.model.effects import Match, Request
from twice_audit.model.history import Checkpoint, TrailEntry
from twice_audit.model.phrases import BECAUSE
from twice_audit.model.run import Execution, Invocation
from twice_audit.model.wording import as_datetime, duration, listed, money
from twice_report.timeline.marks import Mark

_KEY_ORIGINS = {"sdk": "made up by the SDK", "junk": "not a real key"}
_MATCHED_BY = {"amount-and-time": "amount and time alone, so only possibly"}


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


def key_of(request: Request) -> str:
    if not request.key:
        return "none on this channel" if request.keyless else "none"
    doubt = _KEY_ORIGINS.get(request.key_origin or "")
    return f"{request.key} ({doubt})" if doubt else request.key


def instant(time: int) -> str:
    return f"{as_datetime(time):%Y-%m-%d %H:%M:%S.%f}"[:-3] + " UTC"


def length_of(mark: Mark) -> str:
    """Empty for a point in time, and for what has no start or no end on record."""
    is_known = mark.is_timed and not mark.is_open and mark.end > mark.start
    return duration(mark.end - mark.start) if is_known else ""


def _when(mark: Mark) -> dict[str, str | None]:
    if isinstance(mark.source, Match):
        return {"Time": f"{instant(mark.source.record.time)}, by the provider's clock"}
    if not mark.is_timed:
        return {"Time": f"after {instant(mark.start)}; it has no span, and checkpoints prove it"}
    ending = "not known: its process was killed, or is still at work"
    return {"Time": instant(mark.start), "Took": ending if mark.is_open else length_of(mark)}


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
