"""OTLP's two encodings. Either becomes OTLP JSON, and is answered in its own kind."""

import base64
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.error_details_pb2 import BadRequest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from twice_audit._collect import Refusal

JSON = "application/json"
PROTOBUF = "application/x-protobuf"
MAX_SPANS = 100_000

Object = dict[str, Any]


def decode(body: bytes, encoding: str) -> Object:
    if encoding == PROTOBUF:
        return _from_protobuf(body)
    try:
        request = msgspec.json.decode(body or b"{}")
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise bad_data("it is not JSON") from None
    except RecursionError:
        raise bad_data("it is nested too deep") from None
    if not isinstance(request, dict):
        raise bad_data("it is not an object")
    _check_count(sum(len(items(scope, "spans")) for scope in scopes(request)))
    return request


def success(rejected: int, why: str, encoding: str) -> bytes:
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = why
    return _encode(response, encoding)


def failure(refusal: Refusal, encoding: str) -> bytes:
    status = Status(message=str(refusal))
    if refusal.status == HTTPStatus.BAD_REQUEST:
        status.details.add().Pack(BadRequest(field_violations=[{"description": str(refusal)}]))
    return _encode(status, encoding)


def items(holder: Object, name: str) -> list[Object]:
    """A repeated field, which may be absent or null."""
    found = holder.get(name)
    if found is None:
        return []
    if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
        raise bad_data(f"`{name}` is not a list of objects")
    return found


def scopes(request: Object) -> Iterator[Object]:
    for group in items(request, "resourceSpans"):
        yield from items(group, "scopeSpans")


def bad_data(why: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, f"The body is no ExportTraceServiceRequest: {why}.")


def _from_protobuf(body: bytes) -> Object:
    try:
        message = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise bad_data("it is not protobuf, or is nested too deep") from None
    _check_count(sum(len(s.spans) for group in message.resource_spans for s in group.scope_spans))
    request: Object = json_format.MessageToDict(message, use_integers_for_enums=True)
    # Protobuf's own JSON has ids in base64, and OTLP's has them in hex.
    for span in (span for scope in scopes(request) for span in items(scope, "spans")):
        for name in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[name] = base64.b64decode(span[name]).hex()
    return request


def _check_count(spans: int) -> None:
    if spans > MAX_SPANS:
        raise Refusal(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"The batch has over {MAX_SPANS:,} spans, the limit for one. Send smaller batches.",
        )


def _encode(message: Message, encoding: str) -> bytes:
    if encoding == PROTOBUF:
        return bytes(message.SerializeToString())
    return msgspec.json.encode(json_format.MessageToDict(message))
