"""Decoded values made fit to show: masked, bounded, and of JSON's types alone."""

import json
import math
import sys
from typing import Any

from xxhash import xxh3_64_hexdigest

from twice_audit._history.messages import essentials, is_message, role, text, tool_calls
from twice_audit._masking import HIDDEN, is_secret_name, mask
from twice_audit._sources.checkpoints.rows import Blob, Unreadable
from twice_audit._sources.checkpoints.values import decode
from twice_audit.model.state import Value

MAX_DEPTH = 64
LINE_LENGTH = 300
PREVIEW_LENGTH = 2000
WHOLE = sys.maxsize
CUT = "…"

_CONTAINERS = (dict, list, tuple)
_LEAST_CARD = 10**12


class Reading:
    """Makes values readable until it has spent its budget, counted roughly in characters."""

    def __init__(self, budget: int, *, masks: bool = True) -> None:
        self._left = budget
        self._masks = masks
        self.is_cut = False
        self.has_hidden = False

    def of(self, value: Any, name: str = "", depth: int = 0) -> Any:
        self._left -= 2
        if value is None or isinstance(value, bool):
            return value
        if self._masks and name and is_secret_name(name) and value != "":
            self.has_hidden = True
            return HIDDEN
        if isinstance(value, int) and value >= _LEAST_CARD:
            return HIDDEN if self._masked(str(value), name) == HIDDEN else value
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, Unreadable):
            return f"<unreadable: {value}>"
        if isinstance(value, bytes):
            return f"<{len(value):,} bytes>"
        if not isinstance(value, _CONTAINERS):
            return self._text(str(value), name)
        if depth >= MAX_DEPTH:
            return self._cut()
        if isinstance(value, dict):
            return self._fields(essentials(value) if is_message(value) else value, depth + 1)
        shown: list[Any] = []
        for item in value:
            if self._left <= 0:
                return [*shown, f"{self._cut()} {len(value) - len(shown):,} more"]
            shown.append(self.of(item, name, depth + 1))
        return shown

    def _fields(self, fields: dict[Any, Any], depth: int) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        for count, (key, item) in enumerate(fields.items()):
            if self._left <= 0:
                return shown | {self._cut(): f"{len(fields) - count:,} more"}
            name = key if isinstance(key, str) else line(key)
            label = self._text(name)
            shown[label] = self.of(item, name, depth)
        return shown

    def _text(self, text: str, name: str = "") -> str:
        room = max(self._left, 40)
        self._left -= len(text)
        # Masked with a margin, so that the cut cannot leave half a secret unrecognised.
        masked = self._masked(text[: room + 512], name)
        is_whole = len(masked) <= room and len(text) <= room + 512
        return masked if is_whole else masked[:room] + self._cut()

    def _masked(self, text: str, name: str) -> str:
        masked = mask(text, name) if self._masks else text
        self.has_hidden |= masked != text
        return masked

    def _cut(self) -> str:
        self.is_cut = True
        return CUT


def line(value: Any, name: str = "", *, masks: bool = True) -> str:
    """A value on one line of bounded length, with nothing in it that a terminal would obey."""
    is_short_text = masks and type(value) is str and not name and len(value) <= LINE_LENGTH - 2
    data = mask(value) if is_short_text else Reading(LINE_LENGTH, masks=masks).of(value, name)
    return _fitted(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False))


def plain_line(value: Any) -> str:
    """As `line`, for a reader who knows no JSON: "amount: 12.00, approved: no"."""
    return _fitted(_plain(Reading(LINE_LENGTH).of(value)))


def in_plain_words(value: Value) -> str:
    return value.line if value.unreadable else plain_line(value.data)


def _plain(data: Any, *, is_inner: bool = False) -> str:
    if isinstance(data, bool):
        return "yes" if data else "no"
    if data in (None, "", [], {}):
        return "empty"
    if isinstance(data, dict):
        parts = [f"{key}: {_plain(item, is_inner=True)}" for key, item in data.items()]
    elif isinstance(data, list):
        parts = [_plain(item, is_inner=len(data) > 1) for item in data]
    else:
        # LangChain's question for a tool call ends with the call again, spelled in Python.
        return str(data).partition("\n\nTool: ")[0] if "\nArgs: " in str(data) else str(data)
    return f"({', '.join(parts)})" if is_inner else ", ".join(parts)


def _fitted(text: str) -> str:
    if not text.isprintable():
        text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= LINE_LENGTH else text[: LINE_LENGTH - 1] + CUT


def line_of(blob: Blob, name: str = "") -> str:
    return line(loaded(blob), name)


def identity(value: Any, *, message_ids: bool = True, depth: int = 0) -> str:
    """Equal for equal values, whatever their format or the order of their keys. Not for show."""
    if not isinstance(value, _CONTAINERS):
        return repr(value)
    if depth >= MAX_DEPTH:
        return CUT
    if not isinstance(value, dict):
        parts = [identity(item, message_ids=message_ids, depth=depth + 1) for item in value]
        return f"[{','.join(parts)}]"
    if is_message(value):
        value = {key: item for key, item in essentials(value).items() if message_ids or key != "id"}
    parts = [
        f"{key!r}:{identity(item, message_ids=message_ids, depth=depth + 1)}"
        if isinstance(item, _CONTAINERS)
        else f"{key!r}:{item!r}"
        for key, item in value.items()
    ]
    return f"{{{','.join(sorted(parts))}}}"


def input_digest(given: Blob, namespace: str) -> str | None:
    try:
        if namespace:
            # A parent's whole state: costly to decode, and its messages keep their ids.
            return xxh3_64_hexdigest(bytes(given.load()))
        text = identity(decode(given), message_ids=False)
    except Unreadable:
        return None
    return xxh3_64_hexdigest(text.encode("utf-8", "surrogatepass"))


def shown(value: Any, name: str = "", budget: int = PREVIEW_LENGTH) -> Value:
    """`value` may be the `Unreadable` that came of trying to decode it."""
    if isinstance(value, Unreadable):
        return Value(None, line(value), unreadable=str(value))
    reading = Reading(budget)
    data = reading.of(value, name)
    length = len(value) if isinstance(value, list | tuple) else None
    unmasked = Reading(budget, masks=False).of(value) if reading.has_hidden else None
    return Value(data, line(value, name), reading.is_cut, length=length, unmasked=unmasked)


def loaded(blob: Blob) -> Any:
    """The value, or the `Unreadable` that says why there is none."""
    try:
        return decode(blob)
    except Unreadable as error:
        return error


def item_lines(value: Value | None) -> list[str]:
    """A line for each item of a list, or one for any other value."""
    if value and isinstance(value.data, list):
        return [_item(item) for item in value.data]
    return [value.line] if value else []


def _item(item: object) -> str:
    if not (isinstance(item, dict) and is_message(item)):
        return line(item)
    calls = (f"{tool}({line(arguments)})" for _, tool, arguments in tool_calls(item))
    said = " ".join(filter(None, (line(text(item)), *calls)))
    return line(f"{role(item)}: {said}")
