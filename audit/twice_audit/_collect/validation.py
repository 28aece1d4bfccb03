"""Trying what arrives on the audit's own reader, and keeping no more than that reads.

So no sender can make a case unreadable, and no prompt, state, body or error text gets into it.
"""

import re
from dataclasses import dataclass
from http import HTTPStatus

import msgspec
from msgspec.structs import asdict

from twice.formats import attributes as names
from twice.formats.journal import HEAD
from twice.formats.otlp import bounded
from twice.formats.profiles import Profiles
from twice_audit._collect import Refusal
from twice_audit._collect.encodings import Object, bad_data, items
from twice_audit._sources.journal import is_newer, read_span
from twice_audit._sources.spans.documents import MAX_DOCUMENT_BYTES, decode
from twice_audit._sources.spans.otlp import Described, Fields, RawSpan, Status
from twice_audit._sources.spans.tracers import essentials
from twice_audit.model.spans import ForeignSpan

_IDS = {
    "traceId": re.compile("(?!0+$)[0-9a-fA-F]{32}"),
    "spanId": re.compile("(?!0+$)[0-9a-fA-F]{16}"),
    "parentSpanId": re.compile("([0-9a-fA-F]{16})?"),
}
# A journal's line that comes this way is written anew, so it loses its place in the chain.
_OF_A_RESOURCE = ("service.name", "service.version", names.JOURNAL_FORMAT)
_DEEPEST_LIST = 4
_OWN_ATTRIBUTES = {value for name, value in vars(names).items() if name.isupper()}


@dataclass
class Batch:
    # One line of OTLP JSON, or nothing if no span is left.
    line: bytes = b""
    rejected: int = 0
    # Why the first of those was.
    why: str = ""


class _Flaw(Exception):
    pass


def screen_batch(request: Object, profiles: Profiles) -> Batch:
    batch = Batch()
    groups = []
    for group in items(request, "resourceSpans"):
        resource = _resource(group)
        given = (span for scope in items(group, "scopeSpans") for span in items(scope, "spans"))
        spans = []
        for span in given:
            try:
                spans.append(_kept(span, profiles))
            except _Flaw as flaw:
                batch.rejected += 1
                batch.why = batch.why or f"A span was rejected because {flaw}."
        if spans:
            groups.append({"resource": resource, "scopeSpans": [{"spans": spans}]})
    if groups:
        batch.line = _line({"resourceSpans": groups})
    return batch


def screen_journal(offset: int, lines: bytes, *, ended: bool) -> None:
    """A damaged line passes, and is a gap in the audit as it would be on the worker's disk."""
    if offset == 0 and not HEAD.startswith(lines[: len(HEAD)]):
        raise Refusal(HTTPStatus.BAD_REQUEST, "The file does not begin as a journal does.")
    if lines and not (ended or lines.endswith(b"\n")):
        raise Refusal(HTTPStatus.BAD_REQUEST, "The batch ends in the middle of a line.")
    for line in filter(None, lines.split(b"\n")):
        try:
            contents = decode(line)
        except ValueError:
            continue
        except RecursionError:
            raise Refusal(HTTPStatus.BAD_REQUEST, "A line is nested too deep.") from None
        for resource, _ in contents:
            _check_format(resource)


def _resource(group: Object) -> Object:
    resource = {} if group.get("resource") is None else group["resource"]
    try:
        fields = msgspec.convert(resource, Described, strict=False).fields()
    except (ValueError, RecursionError):
        raise bad_data("a resource's attributes cannot be read") from None
    _check_format(fields)
    return {"attributes": _attributes({name: fields.get(name) for name in _OF_A_RESOURCE})}


def _kept(span: Object, profiles: Profiles) -> Object:
    for name, form in _IDS.items():
        value = span.get(name) or ""
        if not (isinstance(value, str) and form.fullmatch(value)):
            raise _Flaw(f"its {name} is not valid (in JSON, ids are hex)")
    try:
        raw = msgspec.convert(span, RawSpan, strict=False)
        if isinstance(read_span(raw, "", False, profiles), ForeignSpan):
            name, fields, status = essentials(raw, profiles)
        else:
            name, status = raw.name or "", Status((raw.status or Status()).code)
            fields = {key: value for key, value in raw.fields().items() if key in _OWN_ATTRIBUTES}
        attributes = _attributes(fields)
    except (ValueError, RecursionError):
        raise _Flaw("a time or an attribute has the wrong type, or is out of range") from None
    start, end = raw.times()
    kept = {
        **{name: span.get(name) for name in _IDS},
        "name": bounded(name),
        "kind": raw.kind,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": end and str(end),
        "attributes": attributes,
        "status": {key: value for key, value in asdict(status).items() if value},
    }
    return {key: value for key, value in kept.items() if value}


def _attributes(fields: Fields) -> list[Object]:
    return [{"key": key, "value": _value(v)} for key, v in fields.items() if v is not None]


def _value(value: object, depth: int = 0) -> Object:
    if isinstance(value, list):
        values = value if depth < _DEEPEST_LIST else []
        return {"arrayValue": {"values": [_value(item, depth + 1) for item in values]}}
    if isinstance(value, bool):
        return {"boolValue": value}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def _line(request: Object) -> bytes:
    line = msgspec.json.encode(request) + b"\n"
    if len(line) > MAX_DOCUMENT_BYTES:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The batch is too large as JSON.")
    return line


def _check_format(resource: Fields) -> None:
    if is_newer(resource):
        raise Refusal(
            HTTPStatus.BAD_REQUEST, "A later Twice wrote these spans. Upgrade the collector."
        )
