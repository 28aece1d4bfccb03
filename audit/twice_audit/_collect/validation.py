"""Trying what arrives on the audit's own reader, so that no sender can make a case unreadable."""

import re
from dataclasses import dataclass
from http import HTTPStatus

import msgspec

from twice.formats import attributes as names
from twice.formats.journal import HEAD
from twice.formats.profiles import Profiles
from twice_audit._collect.encodings import Object, bad_data, items
from twice_audit._collect.refusal import Refusal
from twice_audit._sources.journal import is_newer, read_span
from twice_audit._sources.spans.documents import MAX_DOCUMENT_BYTES, decode
from twice_audit._sources.spans.otlp import Described, Fields, RawSpan

_IDS = {
    "traceId": re.compile("(?!0+$)[0-9a-fA-F]{32}"),
    "spanId": re.compile("(?!0+$)[0-9a-fA-F]{16}"),
    "parentSpanId": re.compile("([0-9a-fA-F]{16})?"),
}
_CHAIN = (names.JOURNAL_HASH, names.JOURNAL_LINE)


@dataclass
class Batch:
    # One line of OTLP JSON, or nothing if no span is left.
    line: bytes = b""
    rejected: int = 0
    # Why the first of those was.
    why: str = ""


def screen_batch(request: Object, profiles: Profiles) -> Batch:
    batch = Batch()
    groups = []
    for group in items(request, "resourceSpans"):
        resource = _resource(group)
        scopes = [
            {**scope, "spans": spans}
            for scope in items(group, "scopeSpans")
            if (spans := [s for s in items(scope, "spans") if _is_taken(s, profiles, batch)])
        ]
        if scopes:
            schema = {"schemaUrl": group["schemaUrl"]} if "schemaUrl" in group else {}
            groups.append({"resource": resource, "scopeSpans": scopes, **schema})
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
    """A journal's line that comes this way is written anew, so it is no longer in a chain."""
    resource = {} if group.get("resource") is None else group["resource"]
    try:
        _check_format(msgspec.convert(resource, Described, strict=False).fields())
    except (ValueError, RecursionError):
        raise bad_data("a resource's attributes cannot be read") from None
    kept = [item for item in items(resource, "attributes") if item.get("key") not in _CHAIN]
    return {**resource, "attributes": kept}


def _is_taken(span: Object, profiles: Profiles, batch: Batch) -> bool:
    why = _flaw(span, profiles)
    if why:
        batch.rejected += 1
        batch.why = batch.why or f"A span was rejected because {why}."
    return not why


def _flaw(span: Object, profiles: Profiles) -> str | None:
    for name, form in _IDS.items():
        value = span.get(name) or ""
        if not (isinstance(value, str) and form.fullmatch(value)):
            return f"its {name} is not valid (in JSON, ids are hex)"
    try:
        read_span(msgspec.convert(span, RawSpan, strict=False), "", False, profiles)
    except (ValueError, RecursionError):
        return "a time or an attribute has the wrong type, or is out of range"
    return None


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
