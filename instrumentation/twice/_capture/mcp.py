"""Tool calls through the MCP SDK's client, on any transport. One call is one request."""

import json
import sys
import weakref
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial
from types import ModuleType
from typing import Any
from urllib.parse import quote, urlsplit

from twice import _spans
from twice._capture.request import (
    Request,
    admitted_async,
    begun,
    current_sink,
    is_wanted,
    unrecorded,
)
from twice._guard.tickets import Ticket
from twice._off_loop import awaited
from twice._patches import Args, Keywords, Patches, argument, shielded
from twice._spans import never_raises
from twice.formats import attributes as names
from twice.formats.claims import Answer
from twice.formats.otlp import Attributes
from twice.formats.tools import ToolCall

_CONNECTION_CLOSED, _TIMED_OUT = -32000, -32001
_MAX_HINTS = 10_000
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "SessionNotFoundError")

# A session knows only its streams. By the stream that it writes to: its server's URL.
_urls: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
# By session: that stream, and the name that its server gave itself.
_streams: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_servers: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
# By server and tool. An adapter may list the tools in one session and call each in another.
_hints: dict[tuple[str, str], dict[str, Any]] = {}


class _Call(Request):
    channel = "mcp"
    faults = ("refused", "response-lost", "killed", "landed-late")

    def __init__(
        self, sink: _spans.Recorder, call: ToolCall, attributes: Any, ticket: Ticket | None
    ) -> None:
        super().__init__(sink, attributes, ticket)
        self.call = call


def install(patches: Patches) -> None:
    def wrap(module: ModuleType) -> None:
        session = module.ClientSession
        patches.wrap(session, "__init__", shielded(_new_session))
        # From version 2 of the SDK, not every request passes through `send_request`.
        sender = "_request_raw" if hasattr(session, "_request_raw") else "send_request"
        patches.wrap(session, sender, shielded(_send))

    patches.when_imported("mcp.client.session", wrap)
    patches.on_import(
        "mcp.client.streamable_http", {"StreamableHTTPTransport.post_writer": _post_writer}
    )


def _new_session(wrapped: Any, session: Any, args: Args, keywords: Keywords) -> Any:
    _streams[session] = argument(args, keywords, 1, "write_stream")
    return wrapped(*args, **keywords)


def _post_writer(wrapped: Any, transport: Any, args: Args, keywords: Keywords) -> Any:
    _urls[_inner(argument(args, keywords, 3, "write_stream"))] = str(transport.url)
    return wrapped(*args, **keywords)


def _inner(stream: Any) -> Any:
    """The SDK's wrapper of a stream allows no weak reference."""
    return getattr(stream, "_inner", stream)


async def _send(wrapped: Any, session: Any, args: Args, keywords: Keywords) -> Any:
    message = _plain(args[0] if args else keywords.get("data") or keywords.get("request"))
    if message.get("method") == "tools/call":
        # Only `send_request` is told the type of its result.
        is_raw = hasattr(session, "_request_raw")
        shape = None if is_raw else argument(args, keywords, 1, "result_type")
        send = partial(wrapped, *args, **keywords)
        return await _call_tool(send, session, message["params"], shape)
    result = await wrapped(*args, **keywords)
    if message.get("method") in ("initialize", "tools/list"):
        _learn(session, _plain(result))
    return result


async def _call_tool(
    send: Callable[[], Awaitable[Any]], session: Any, params: Any, shape: Any
) -> Any:
    ticket = await admitted_async(lambda: _Call.ask_guard(lambda: _read(session, params)[1]))
    if not (request := await begun(lambda: _begin(session, params, ticket))):
        return await send()
    if ticket and ticket.refusal:
        request.failed(ticket.refusal, sent=False)
    if stored := request.stored_answer():
        first = json.loads(stored.body)
        request.span.set(request.call.answered({"result": first})[1])
        request.end("replayed")
        return shape.model_validate(first) if shape else first
    if request.fault == "refused":
        raise request.refused(_closed())
    if request.fault == "landed-late":
        raise request.timed_out(
            partial(_land, request, send), _error(_TIMED_OUT, "Request timed out")
        )
    try:
        # A server in this process runs the tool in the caller's context.
        with nullcontext() if request.span.attributes[names.ROLE] == "read" else unrecorded():
            result = await send()
    except BaseException as error:
        code = getattr(getattr(error, "error", None), "code", None)
        outcome = request.call.answered({"error": {"code": code}})[0] if code else "unknown"
        request.failed(error, sent=outcome != "refused" and type(error).__name__ not in _NEVER_SENT)
        raise
    plain = _plain(result)
    outcome, told = request.call.answered({"result": plain})
    if plain.get("resultType") == "input_required":
        outcome, told = "refused", {}
    elif "task" in plain or plain.get("resultType") == "task":
        told = {names.RECEIPT: True}
    if request.loses_answer:
        found = told.get(names.PROVIDER_ID)
        raise request.lost(outcome, str(found) if found else None, _closed())
    request.span.set(told)
    if ticket:
        found = told.get(names.PROVIDER_ID)
        answer = Answer(200, [], json.dumps(plain).encode())
        ticket.close(outcome, answer, provider_id=str(found) if found else None)
    request.end(outcome)
    if ticket:
        await awaited(ticket.keep)
    return result


async def _land(request: _Call, send: Callable[[], Awaitable[Any]]) -> tuple[str, str | None]:
    outcome, told = request.call.answered({"result": _plain(await send())})
    found = told.get(names.PROVIDER_ID)
    return outcome, str(found) if found else None


@never_raises
def _begin(session: Any, params: dict[str, Any], ticket: Ticket | None) -> _Call | None:
    if not (sink := current_sink()):
        return None
    call, attributes = _read(session, params)
    return _Call(sink, call, attributes, ticket) if is_wanted(str(attributes[names.ROLE])) else None


def _read(session: Any, params: dict[str, Any]) -> tuple[ToolCall, Attributes]:
    assert _spans.recorder
    name, server = str(params.get("name")), _server(session)
    effect = _spans.enclosing("effect")
    key = effect.attributes.get(names.KEY) if effect else None
    url = urlsplit(server)
    call = ToolCall(
        name,
        params.get("arguments") or {},
        _spans.recorder.profiles,
        path=f"{url.path}?{url.query}",
        host=url.hostname or "",
        port=url.port,
        declared_key=str(key) if key else None,
    )
    return call, call.attributes(_hints.get((server, name), {}))


def _server(session: Any) -> str:
    """Its URL; or else, as a path, the name that it gave itself."""
    stream = _streams.get(session)
    if stream is not None and (url := _urls.get(_inner(stream))):
        return url
    name = getattr(getattr(session, "server_info", None), "name", None) or _servers.get(session)
    return f"/{quote(name or '', safe='')}"


def _learn(session: Any, result: dict[str, Any]) -> None:
    if name := result.get("serverInfo", {}).get("name"):
        _servers[session] = name
    if len(_hints) > _MAX_HINTS:
        _hints.clear()
    for tool in result.get("tools", ()):
        _hints[_server(session), tool["name"]] = tool.get("annotations") or {}


def _plain(message: Any) -> dict[str, Any]:
    if isinstance(message, dict):
        return message
    return dict(message.model_dump(by_alias=True, mode="json", exclude_none=True))


def _closed() -> Exception:
    return _error(_CONNECTION_CLOSED, "Connection closed", "ConnectionClosedError")


def _error(code: int, text: str, name: str = "MCPError") -> Exception:
    errors = sys.modules["mcp.shared.exceptions"]
    if failure := getattr(errors, name, None) or getattr(errors, "MCPError", None):
        return failure(code, text)  # type: ignore[no-any-return]
    data = sys.modules["mcp.types"].ErrorData(code=code, message=text)
    return errors.McpError(data)  # type: ignore[no-any-return]
