"""OTLP JSON, as the specification has it and as Tempo and Jaeger wrap it."""

import base64
from typing import Any

from msgspec import Struct

# In the year 2225. The index has 64 bits, and an audit adds days to a time.
LATEST_TIME = 7 * 2**60
CLIENT = (3, "3", "SPAN_KIND_CLIENT")
ERROR = (2, "2", "STATUS_CODE_ERROR")

Fields = dict[str, Any]


class _Array(Struct, gc=False):
    values: "list[_Value] | None" = None


class _Value(Struct, gc=False, rename="camel"):
    """Only the kinds of value that an audit has a use for."""

    string_value: str | None = None
    int_value: int | None = None
    bool_value: bool | None = None
    array_value: _Array | None = None

    def plain(self) -> Any:
        if self.int_value is not None:
            return self.int_value
        if self.array_value is not None:
            return [item.plain() for item in self.array_value.values or ()]
        return self.bool_value if self.string_value is None else self.string_value


class _Attribute(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class Described(Struct, gc=False):
    """A resource, an event or a span."""

    name: str | None = None
    attributes: list[_Attribute] | None = None

    def fields(self) -> Fields:
        return {
            item.key: value.string_value or value.plain()
            for item in self.attributes or ()
            if (value := item.value)
        }


class Status(Struct, gc=False):
    code: int | str | None = None
    message: str | None = None


class RawSpan(Described, gc=False, rename="camel"):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    kind: int | str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    status: Status | None = None
    events: list[Described] | None = None

    def times(self) -> tuple[int, int | None]:
        start, end = self.start_time_unix_nano or 0, self.end_time_unix_nano or 0
        if not (0 <= start <= LATEST_TIME and 0 <= end <= LATEST_TIME):
            raise ValueError("a time is out of range")
        return start, end or None

    def exception(self) -> Fields:
        """The attributes of the last exception that it recorded."""
        events = (event.fields() for event in reversed(self.events or ()))
        return next((fields for fields in events if "exception.type" in fields), {})


class _Scope(Struct, gc=False):
    spans: list[RawSpan] | None = None


class Group(Struct, gc=False, rename="camel"):
    """The spans of one resource."""

    resource: Described | None = None
    scope_spans: list[_Scope] | None = None
    # The name that early OTLP gave them, which Grafana's download still uses.
    instrumentation_library_spans: list[_Scope] | None = None

    def spans(self) -> list[RawSpan]:
        scopes = self.scope_spans or self.instrumentation_library_spans or ()
        return [span for scope in scopes for span in scope.spans or ()]


def hex_id(written: str | None, digits: int) -> str:
    """Tempo writes ids in base64, and Jaeger leaves out leading zeros."""
    if not written:
        raise ValueError("a span has no id")
    if written.endswith("="):
        return base64.b64decode(written, validate=True).hex()
    return written.lower().zfill(digits)
