"""A request for each tool that a provider ran inside a model call. Only the answer tells of it."""

from urllib.parse import quote

from twice._capture.request import unrecorded
from twice._spans import Span, never_raises
from twice.formats import attributes as names
from twice.formats.http.hosted import MARKS, Answer
from twice.formats.http.reading import Reading
from twice.formats.tools import ToolCall

_PLACE = (names.CODE_FUNCTION, names.CODE_FILE, names.CODE_LINE)


@never_raises
def record_hosted_calls(model_call: Span, body: bytes, reading: Reading) -> None:
    if not reading.hosts_tools and not any(mark in body for mark in MARKS):
        return
    answer = Answer(body)
    for hosted in answer.calls:
        server = hosted.server
        path = f"/{quote(server or 'provider', safe='')}"
        call = ToolCall(hosted.name, hosted.arguments, reading.profiles, path=path)
        hints = answer.hints.get((server or "", hosted.name), {})
        attributes = {
            names.CHANNEL: "hosted",
            **call.attributes({"readOnlyHint": True} if server is None else hints),
            **{name: model_call.attributes.get(name) for name in _PLACE},
        }
        outcome, told = call.returned(hosted.result, is_error=hosted.is_error)
        name = f"MCP {attributes[names.PATH]}"
        with unrecorded():
            span = Span(model_call.sink, "request", name, attributes, parent=model_call.parent)
            span.set(told if hosted.is_answered else {})
            span.end(outcome if hosted.is_answered else "unknown")
    if reading.hosts_tools:
        model_call.set({names.RECEIPT: not answer.is_whole})
