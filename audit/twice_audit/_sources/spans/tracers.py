"""What other tracers' spans say of LangGraph. Each keeps the same metadata in its own place."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from twice.formats import attributes as names
from twice.formats.otlp import bounded
from twice.formats.profiles import Profiles
from twice_audit._sources.spans.http_calls import call_essentials, http_call
from twice_audit._sources.spans.otlp import CLIENT, ERROR, Fields, RawSpan, Status, hex_id
from twice_audit.model.history import TaskKind
from twice_audit.model.run import Ending
from twice_audit.model.spans import ForeignSpan

_NAMESPACE = "langgraph_checkpoint_ns"
_KEYS = (_NAMESPACE, "thread_id", "checkpoint_id", "langgraph_step", "langgraph_path")
# OpenLLMetry can add its attributes to any tracer's spans, so it comes last.
_ATTRIBUTES = {
    tracer: {key: prefix + key for key in _KEYS}
    for tracer, prefix in (
        ("LangSmith", "langsmith.metadata."),
        ("Langfuse", "langfuse.observation.metadata."),
        ("OpenLLMetry", "traceloop.association.properties."),
    )
}
_AS_JSON = ("metadata", "langfuse.observation.metadata")

# LangGraph pauses and jumps by raising, which most tracers take for a failure.
_ENDINGS: dict[str, Ending] = {
    "GraphInterrupt": "interrupted",
    "NodeInterrupt": "interrupted",
    "GraphDrained": "interrupted",
    "Interrupt": "interrupted",
    "ParentCommand": "finished",
    "Command": "finished",
    "CancelledError": "cancelled",
    "GeneratorExit": "closed",
}
# An exception's repr, or that of its arguments.
_REPR = re.compile(r"[(\[]*([A-Z]\w{0,80})\(")


def foreign_span(raw: RawSpan, fields: Fields, at: str, profiles: Profiles) -> ForeignSpan:
    """Of its inputs, outputs and messages, nothing is kept."""
    start, end = raw.times()
    span = ForeignSpan(
        trace=hex_id(raw.trace_id, 32),
        id=hex_id(raw.span_id, 16),
        parent=hex_id(raw.parent_span_id, 16) if raw.parent_span_id else None,
        start=start,
        end=end,
        at=at,
    )
    if raw.kind in CLIENT and (call := http_call(raw, fields, span, profiles)):
        span.call = call
        return span
    span.tracer, metadata = _metadata(fields)
    span.thread = _text(metadata.get("thread_id") or fields.get(names.THREAD))
    if span.tracer and start:
        span.outcome, span.error = _ending(raw, fields, span.tracer)
        span.addressed = _text(metadata.get("checkpoint_id"))
        if namespace := _text(metadata.get(_NAMESPACE)):
            span.namespace = namespace
            node, name = span.node, raw.name or ""
            span.is_task = name in (node, f"execute_task {node}", f"{node}.task")
            span.step = _number(metadata.get("langgraph_step")) or 0
            span.kind, span.index = _place(metadata.get("langgraph_path"))
    return span


def essentials(raw: RawSpan, profiles: Profiles) -> tuple[str, Fields, Status]:
    """A name, attributes and a status that `foreign_span` reads as it reads the whole span."""
    fields = raw.fields()
    if raw.kind in CLIENT and (call := call_essentials(raw, fields, profiles)):
        kept, message = call
        status = Status(ERROR[0], message) if message else Status((raw.status or Status()).code)
        return kept[names.METHOD], kept, status
    tracer, metadata = _metadata(fields)
    read = {key: metadata[key] for key in _KEYS if key in metadata}
    kept = {names.THREAD: fields.get(names.THREAD)}
    if tracer in ("LangSmith", "OpenLLMetry"):
        kept |= {_ATTRIBUTES[tracer][key]: value for key, value in read.items()}
    elif tracer:
        kept[_AS_JSON[tracer == "Langfuse"]] = msgspec.json.encode(read).decode()
    outcome, error = _ending(raw, fields, tracer) if tracer else ("finished", None)
    if outcome == "finished":
        return raw.name or "", kept, Status()
    causes = (name for name, ending in _ENDINGS.items() if ending == outcome)
    return raw.name or "", {**kept, names.ERROR_TYPE: next(causes, error)}, Status(ERROR[0])


def _metadata(fields: Fields) -> tuple[str | None, Fields]:
    for name in _AS_JSON:
        whole = _unquoted(fields.get(name))
        if isinstance(whole, dict) and not whole.keys().isdisjoint(_KEYS):
            return "OpenInference" if name == "metadata" else "Langfuse", whole
    for tracer, attributes in _ATTRIBUTES.items():
        if found := {key: fields[name] for key, name in attributes.items() if name in fields}:
            return tracer, _without_quotes(found) if tracer == "Langfuse" else found
    return None, {}


def _without_quotes(metadata: Fields) -> Fields:
    """Some versions of Langfuse write even a string as JSON."""
    return {k: _unquoted(v) if str(v).startswith('"') else v for k, v in metadata.items()}


def _unquoted(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return value


def _text(value: Any) -> str | None:
    return bounded(str(value)) if isinstance(value, str | int) and value != "" else None


def _number(value: Any) -> int | None:
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _place(written: Any) -> tuple[TaskKind, int]:
    """From the task's path. OpenLLMetry makes text of its parts, and drops those that are lists."""
    path = _unquoted(written)
    if not isinstance(path, list) or not path:
        return "node", 0
    index = next((n for n in map(_number, path[1:]) if n is not None), 0)
    if "node_error_handler" in path[2:]:
        return "handler", index
    if path[0] != "__pregel_push":
        return "node", 0
    is_call = str(path[-1]).lower() == "true" or any(isinstance(part, list) for part in path)
    return "call" if is_call else "send", index


def _ending(raw: RawSpan, fields: Fields, tracer: str) -> tuple[Ending, str | None]:
    failed = raw.status is not None and raw.status.code in ERROR
    remark = fields.get("langfuse.observation.status_message")
    if not (failed or raw.events or remark):
        return "finished", None
    raised = raw.exception()
    error = str(raised.get("exception.type") or fields.get(names.ERROR_TYPE) or "")
    if error in ("", "Exception"):
        text = raised.get("exception.message") or remark or (raw.status and raw.status.message)
        error = found[1] if (found := _REPR.match(str(text))) else error
    error = bounded(error.rpartition(".")[2])
    # LangSmith may leave the status of a failed run at OK. Elsewhere that is a caught exception.
    failed = failed or (tracer == "LangSmith" and bool(raised))
    outcome = _ENDINGS.get(error, "failed" if failed else "finished")
    return outcome, (error or None) if outcome in ("failed", "cancelled") else None
