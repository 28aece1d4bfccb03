"""OpenTelemetry's HTTP client spans, in the old and the new conventions, read as requests.

The URL and the headers go through the same reading as a captured request's, which keeps only the
host, the path's template and the idempotency key.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import msgspec

from twice.formats import attributes as names
from twice.formats.http.content import Fields as Body
from twice.formats.http.models import model_call
from twice.formats.http.outgoing import Outgoing, template
from twice.formats.http.reading import Reading
from twice.formats.otlp import clean
from twice.formats.profiles import Profiles
from twice_audit._sources.spans.otlp import ERROR, Fields, RawSpan
from twice_audit.model.spans import ForeignSpan, Span

# Two keys that a tracer has blanked out are not the same key.
_BLANKED = re.compile(r"\W*(redacted|filtered|masked|scrubbed\b.*)?\W*", re.IGNORECASE)
_NEVER_CONNECTED = re.compile(
    r"ConnectError|ConnectTimeout|ConnectionRefused|NewConnectionError|NameResolutionError"
    r"|ClientConnector\w*Error"
)
_REQUEST_HEADER, _RESPONSE_HEADER = "http.request.header.", "http.response.header."
_SECRET_HEADER = re.compile(r"authorization|cookie", re.IGNORECASE)
_MOST_PARTS = 200


def http_call(raw: RawSpan, fields: Fields, span: ForeignSpan, profiles: Profiles) -> Span | None:
    if not (found := _read(raw, fields, profiles)):
        return None
    identity = {names.ID: span.id, names.TYPE: "request", "span_id": span.id, "at": span.at}
    return msgspec.convert({**found, **identity, "start": span.start, "end": span.end}, Span)


def call_essentials(raw: RawSpan, fields: Fields, profiles: Profiles) -> tuple[Fields, str] | None:
    """The fewest attributes that read as the same request, and the status message that does.

    A header, a part of the query or an id in the path stays only if the reading changes without it.
    """
    if not (request := _request(fields)):
        return None
    fixed: Fields = {names.METHOD: request.method, names.HOST: request.host}
    message = ""
    if status := _status(fields):
        fixed[names.STATUS] = status
    else:
        unanswered = _without_an_answer(raw, fields)
        fixed[names.ERROR_TYPE] = unanswered[names.ERROR_TYPE]
        message = "ConnectError" if unanswered[names.OUTCOME] == "refused" else ""
    sides = {_REQUEST_HEADER: request.headers, _RESPONSE_HEADER: _headers(fields, _RESPONSE_HEADER)}
    parts = [
        ("path", request.path),
        *(
            (prefix + name, value)
            for prefix, headers in sides.items()
            for name, value in headers.items()
            if value and not _SECRET_HEADER.search(name)
        ),
        *(("query", item) for item in request.query.split("&") if item),
    ][:_MOST_PARTS]
    without_ids = template(request.host, request.path)

    def with_only(kept: list[tuple[str, str]]) -> Fields:
        query = "&".join(value for name, value in kept if name == "query")
        target = dict(kept).get("path", without_ids) + (f"?{query}" if query else "")
        headers = {name: value for name, value in kept if name.startswith("http.")}
        return {**fixed, "http.target": target, **headers}

    def reading(kept: list[tuple[str, str]]) -> Fields:
        return {**_read(raw, with_only(kept), profiles), names.KEY_CREDENTIAL: None}

    whole = reading(parts)
    return with_only(_fewest(parts, lambda kept: reading(kept) == whole)), message


def _fewest(parts: list[Any], is_enough: Callable[[list[Any]], bool]) -> list[Any]:
    needed: list[Any] = []
    while not is_enough(needed):
        *parts, last = parts
        if not is_enough([*parts, *needed]):
            needed.insert(0, last)
    return needed


def _read(raw: RawSpan, fields: Fields, profiles: Profiles) -> Fields:
    if not (request := _request(fields)):
        return {}
    reading = Reading(request, profiles, None)
    found: dict[str, Any] = clean(reading.attributes())
    if reading.role == "presumed" and _may_call_a_model(request):
        found[names.ROLE] = "model"
    if _BLANKED.fullmatch(found.get(names.KEY, "")):
        found.pop(names.KEY, None)
    if status := _status(fields):
        headers = _headers(fields, _RESPONSE_HEADER)
        outcome = reading.outcome(status, headers, Body())
        found |= {names.STATUS: status, names.OUTCOME: outcome}
        if outcome in ("applied", "replayed"):
            found |= clean(reading.answer(headers, Body()))
    else:
        found |= clean(_without_an_answer(raw, fields))
    return found


def _status(fields: Fields) -> int | None:
    status = _first(fields, names.STATUS, "http.status_code")
    return int(status) if re.fullmatch("[1-5][0-9][0-9]", status) else None


def _request(fields: Fields) -> Outgoing | None:
    if not (method := _first(fields, names.METHOD, "http.method")):
        return None
    try:
        url = urlsplit(_first(fields, "url.full", "http.url"))
    except ValueError:
        return None
    named = _first(fields, names.HOST, "net.peer.name", "http.host")
    target = f"{url.path}?{url.query}" if url.path else _first(fields, "http.target", "url.path")
    headers = {
        "user-agent": _first(fields, "user_agent.original", "http.user_agent"),
        **_headers(fields, _REQUEST_HEADER),
    }
    host = url.hostname or re.sub(r"^.*@|(?<!:):\d+$", "", named)
    return Outgoing(method, host, None, target, headers.items(), None)


def _may_call_a_model(request: Outgoing) -> bool:
    """Most such calls name their model only in the body."""
    target = f"{request.path}?model=unseen"
    return bool(model_call(Outgoing(request.method, request.host, None, target, (), None)))


def _without_an_answer(raw: RawSpan, fields: Fields) -> dict[str, str | None]:
    failed = raw.status is not None and raw.status.code in ERROR
    error = str(raw.exception().get("exception.type") or fields.get(names.ERROR_TYPE) or "")
    told = f"{error} {raw.status.message}" if failed and raw.status else error
    return {
        names.OUTCOME: "refused" if _NEVER_CONNECTED.search(told) else "unknown",
        names.ERROR_TYPE: error.rpartition(".")[2] or None,
    }


def _headers(fields: Fields, prefix: str) -> dict[str, str]:
    return {
        name.removeprefix(prefix).lower().replace("_", "-"): str(values[0]).strip()
        for name, value in fields.items()
        if name.startswith(prefix) and (values := value if isinstance(value, list) else [value])
        if values[0] is not None
    }


def _first(fields: Fields, *attributes: str) -> str:
    return next((str(fields[name]) for name in attributes if fields.get(name)), "")
