"""Chat messages, whether LangChain's classes or plain dicts."""

import ast
import json
from typing import Any

from twice_audit._sources.checkpoints.values import Record

REMOVE_ALL = "__remove_all__"

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_TYPES = ("human", "ai", "system", "tool", "function", "chat", "remove", "AIMessageChunk")
_LONGEST_LITERAL = 10_000


def is_message(value: Any) -> bool:
    if not isinstance(value, dict) or "content" not in value:
        return False
    return "role" in value or value.get("type") in _TYPES or _class_of(value).endswith("Message")


def messages_in(write: Any) -> list[dict[Any, Any]]:
    """What `add_messages` would take a write for: it also accepts a text, or a role and a text."""
    found = []
    for entry in write if isinstance(write, list) and not _is_pair(write) else [write]:
        if is_message(entry):
            found.append(entry)
        elif isinstance(entry, str):
            found.append({"role": "user", "content": entry})
        elif _is_pair(entry):
            found.append({"role": entry[0], "content": entry[1]})
    return found


def _is_pair(value: Any) -> bool:
    speakers = ("user", "assistant", "developer", *_TYPES)
    return isinstance(value, list | tuple) and len(value) == 2 and value[0] in speakers


def essentials(message: dict[Any, Any]) -> dict[Any, Any]:
    """Without the empty fields that every message carries."""
    return {key: item for key, item in message.items() if item or key == "content"}


def role(message: dict[Any, Any]) -> str:
    name = message.get("role") or message.get("type") or _class_of(message)[:-7].lower()
    return _ROLES.get(str(name), str(name))


def message_id(value: Any) -> str | None:
    return str(value["id"]) if is_message(value) and value.get("id") else None


def text(message: dict[Any, Any]) -> Any:
    """The content; as one string if it is made of text blocks alone."""
    content = message["content"]
    if isinstance(content, list):
        parts = [block.get("text") if isinstance(block, dict) else block for block in content]
        if all(isinstance(part, str) for part in parts):
            return "\n".join(map(str, parts))
    return content


def tool_calls(message: dict[Any, Any]) -> list[tuple[str, str, Any]]:
    """The id, tool and arguments of each call, in LangChain's shape or OpenAI's."""
    found = []
    for key in ("tool_calls", "invalid_tool_calls"):
        calls = message.get(key)
        for call in calls if isinstance(calls, list) else ():
            if isinstance(call, dict):
                function = call["function"] if isinstance(call.get("function"), dict) else call
                arguments = function.get("args", function.get("arguments"))
                found.append((str(call.get("id")), str(function.get("name")), arguments))
    return found


def hides_failure(message: dict[Any, Any]) -> bool:
    """Whether a tool's result says that it failed, while its status does not."""
    if role(message) != "tool" or message.get("status") == "error":
        return False
    result = text(message)
    if isinstance(result, str):
        if result.lstrip()[:6].lower() == "error:":
            return True
        result = parsed(result.strip())
    return says_failure(result)


def says_failure(result: Any) -> bool:
    if not isinstance(result, dict) or any(result.get(key) is True for key in ("ok", "success")):
        return False
    error = result.get("error")
    return (
        # A number under that name is as likely a measurement.
        (bool(error) and (error is True or isinstance(error, str | dict | list)))
        or result.get("status") == "error"
        or any(result.get(key) is False for key in ("ok", "success"))
        or any(result.get(key) is True for key in ("isError", "is_error"))
    )


def parsed(content: str) -> Any:
    try:
        if content.startswith("{'") and len(content) <= _LONGEST_LITERAL:
            # What `str` makes of a dict. Literals only: nothing in it is run.
            return ast.literal_eval(content)
        return json.loads(content) if content.startswith("{") else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _class_of(value: dict[Any, Any]) -> str:
    return value.kind if isinstance(value, Record) else ""
