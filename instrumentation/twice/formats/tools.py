"""A call of a tool, wherever it runs: what its arguments and its result say."""

import json
import re
from collections.abc import Mapping
from typing import Any

from twice.formats import attributes as names
from twice.formats.http.content import digest, request_fields, response_fields
from twice.formats.http.outgoing import Outgoing
from twice.formats.http.reading import Reading
from twice.formats.inference.fields import describe
from twice.formats.inference.verbs import acts, only_asks
from twice.formats.otlp import Attributes
from twice.formats.profiles import Profiles

_LONGEST_RESULT = 2**16
# How a tool that returns plain text says no.
_REFUSAL = re.compile(
    r"\W*(error|failed|sorry|cannot|could not|unable|denied|declined|rejected|invalid|skipp)"
    r"|[^.!;,(\n]{0,80}"
    r"\b(already|not found|no such|not eligible|not allowed|was (declined|rejected))\b",
    re.IGNORECASE,
)


class ToolCall:
    """It is read as the JSON-RPC message that MCP would send for it."""

    def __init__(
        self,
        name: str,
        arguments: object,
        profiles: Profiles,
        *,
        path: str = "/",
        host: str = "",
        port: int | None = None,
        declared_key: str | None = None,
    ) -> None:
        self._name = name
        self._arguments = arguments if isinstance(arguments, Mapping) else {"input": arguments}
        params = {"name": name, "arguments": arguments}
        body = _json({"jsonrpc": "2.0", "method": "tools/call", "params": params})
        request = Outgoing("POST" if host else "MCP", host, port, path, (), body)
        self._reading = Reading(request, profiles, declared_key)
        self._settled = profiles.settled_role(request.method, host, request.template)

    def said(self) -> Attributes:
        """What the journal keeps of its arguments."""
        found = self._reading.attributes()
        kept = {name: found.get(name) for name in (names.CONTENT, names.KEY, names.KEY_ORIGIN)}
        return {**kept, **describe(self._arguments)}

    def attributes(self, hints: Mapping[str, Any]) -> Attributes:
        """Those of its request. `hints` are the annotations that its server gave the tool."""
        found = dict(self._reading.attributes())
        if not found[names.HOST]:
            found |= {names.VERB: found.pop(names.METHOD), names.HOST: None}
        if hints.get("readOnlyHint") is True:
            role = "read"
        elif hints.get("readOnlyHint") is False or acts(self._name):
            role = "effect"
        else:
            role = "read" if only_asks(self._name) else str(found[names.ROLE])
        return {
            **found,
            **describe(self._arguments),
            names.ROLE: self._settled or role,
            # MCP has no place for a key, unless the tool takes one as an argument.
            names.KEYLESS: not (found.get(names.KEY) or found.get(names.KEY_EXPECTED)) or None,
            names.IDEMPOTENT: hints.get("idempotentHint") is True or None,
        }

    def answered(self, response: Mapping[str, object]) -> tuple[str, Attributes]:
        """Its outcome, and what its end record adds. `response` has a `result` or an `error`."""
        fields = response_fields(_json(response))
        outcome = self._reading.outcome(200, {}, fields)
        return outcome, self._reading.answer({}, fields) if outcome == "applied" else {}

    def returned(self, result: object, *, is_error: bool = False) -> tuple[str, Attributes]:
        """The same, from a result that is plain text, data, or a list of content blocks."""
        if not isinstance(result, list) or not all(isinstance(each, dict) for each in result):
            text = (result if isinstance(result, str) else _json(result).decode())[:_LONGEST_RESULT]
            is_error = is_error or (text[:1] not in "{[" and bool(_REFUSAL.match(text)))
            result = [{"type": "text", "text": text}]
        return self.answered({"result": {"content": result[:1], "isError": is_error}})


def digest_of(arguments: object) -> str:
    return digest(request_fields(_json(arguments), ""))


def _json(value: object) -> bytes:
    try:
        return json.dumps(value, default=_plain, skipkeys=True).encode()
    except (ValueError, RecursionError):
        return b"null"


def _plain(value: object) -> object:
    """A number, a date or an id by its text; a model by its fields; anything else by its class."""
    if type(value).__module__ in ("decimal", "datetime", "uuid", "builtins"):
        return str(value)
    is_data = hasattr(value, "__pydantic_fields__") or hasattr(value, "__dataclass_fields__")
    is_runtime = type(value).__module__.startswith("langgraph")
    return getattr(value, "__dict__", None) if is_data and not is_runtime else type(value).__name__
