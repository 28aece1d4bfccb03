"""The tools that a model's provider ran inside a call, as its answer lists them."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from twice.formats.http.content import json_events

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "message_stop")
# These search, or run code in the provider's own sandbox.
_OWN_TOOLS = ("web_search_call", "file_search_call", "code_interpreter_call", "server_tool_use")
MARKS = (b"mcp_", *(name.encode() for name in _OWN_TOOLS))


@dataclass
class HostedCall:
    # The MCP server's label. None for a tool of the provider's own.
    server: str | None
    name: str
    arguments: object
    is_answered: bool = False
    result: object = None
    is_error: bool = False


class Answer:
    """Of OpenAI's Responses or Anthropic's Messages, whole or streamed, and perhaps cut short."""

    def __init__(self, body: bytes) -> None:
        self.is_whole = False
        # By server and tool.
        self.hints: dict[tuple[str, str], dict[str, Any]] = {}
        self._calls: dict[str, HostedCall] = {}
        self._streaming: dict[str, tuple[HostedCall, list[str]]] = {}
        if whole := _object(body):
            self._add_response(whole)
            self.is_whole = whole.get("status") not in ("queued", "in_progress")
        else:
            for event in json_events(body):
                self._add_event(_object(event))

    @property
    def calls(self) -> list[HostedCall]:
        return list(self._calls.values())

    def _add_response(self, response: dict[str, Any]) -> None:
        for number, item in enumerate(_dicts(response.get("output") or response.get("content"))):
            self._add(item, str(number))

    def _add_event(self, event: dict[str, Any]) -> None:
        kind, index = event.get("type"), str(event.get("index", event.get("output_index")))
        self.is_whole = self.is_whole or kind in _LAST_EVENTS
        if isinstance(response := event.get("response"), dict):
            self._add_response(response)
        elif isinstance(item := event.get("item") or event.get("content_block"), dict):
            if call := self._add(item, index):
                self._streaming[index] = call, []
        elif kind == "content_block_delta" and index in self._streaming:
            for delta in _dicts([event.get("delta")]):
                self._streaming[index][1].append(str(delta.get("partial_json", "")))
        elif kind == "content_block_stop" and index in self._streaming:
            call, pieces = self._streaming.pop(index)
            call.arguments = _object("".join(pieces)) or call.arguments

    def _add(self, item: dict[str, Any], number: str) -> HostedCall | None:
        kind, name = item.get("type"), str(item.get("name") or item.get("type"))
        server = str(item.get("server_label") or item.get("server_name") or "")
        call = None
        if kind == "mcp_list_tools":
            for tool in _dicts(item.get("tools")):
                self.hints[server, str(tool.get("name"))] = _hints(tool.get("annotations"))
        elif kind == "mcp_tool_result" and (asked := self._calls.get(str(item.get("tool_use_id")))):
            asked.is_answered, asked.result = True, item.get("content")
            asked.is_error = bool(item.get("is_error"))
        elif kind == "mcp_tool_use":
            call = HostedCall(server, name, item.get("input"))
        elif kind == "mcp_call":
            error, output = item.get("error"), item.get("output")
            is_answered = bool(error) or output is not None or item.get("status") == "completed"
            arguments = _object(item.get("arguments") or "")
            call = HostedCall(server, name, arguments, is_answered, error or output, bool(error))
        elif kind in _OWN_TOOLS:
            call = HostedCall(None, name.removesuffix("_call"), {}, is_answered=True)
        if call:
            self._calls[str(item.get("id") or number)] = call
        return call


def _hints(annotations: object) -> dict[str, Any]:
    """OpenAI has its own spelling."""
    given = annotations if isinstance(annotations, dict) else {}
    return {"readOnlyHint": True} if given.get("read_only") else given


def _object(text: str | bytes) -> dict[str, Any]:
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(found := json.loads(text), dict):
            return found
    return {}


def _dicts(items: object) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
