"""Jaeger's own JSON, put into OTLP's terms."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct, field

from twice_audit._sources.spans.otlp import CLIENT, ERROR, Described, Fields, RawSpan, Status


class _Tag(Struct, gc=False):
    key: str
    value: Any = None


class _Reference(Struct, gc=False):
    span: str = field(name="spanID")
    type: str = field(default="CHILD_OF", name="refType")


class _Log(Struct, gc=False):
    fields: list[_Tag] | None = None


class _Event(Described, gc=False, kw_only=True):
    tags: Fields

    def fields(self) -> Fields:
        return self.tags


class _Span(RawSpan, gc=False, kw_only=True):
    tags: Fields

    def fields(self) -> Fields:
        return self.tags


class JaegerSpan(Struct, gc=False, rename="camel"):
    trace: str = field(name="traceID")
    id: str = field(name="spanID")
    # In microseconds.
    start_time: int
    duration: int = 0
    operation_name: str = ""
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None

    def as_otlp(self) -> RawSpan:
        tags = _fields(self.tags)
        parents = (each.span for each in self.references or () if each.type == "CHILD_OF")
        failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
        return _Span(
            name=self.operation_name,
            tags=tags,
            trace_id=self.trace,
            span_id=self.id,
            parent_span_id=next(parents, None),
            kind=CLIENT[0] if tags.get("span.kind") == "client" else None,
            start_time_unix_nano=self.start_time * 1000,
            end_time_unix_nano=(self.start_time + self.duration) * 1000,
            status=Status(ERROR[0] if failed else None, tags.get("otel.status_description")),
            events=[_Event(tags=_fields(log.fields)) for log in self.logs or ()],
        )


def _fields(tags: list[_Tag] | None) -> Fields:
    return {tag.key: _unflattened(tag.value) for tag in tags or ()}


def _unflattened(value: Any) -> Any:
    """Jaeger has no lists, and keeps one as its JSON."""
    if isinstance(value, str) and value.startswith(('["', "[]")):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value, type=list[str])
    return value
