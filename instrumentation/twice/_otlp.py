"""Attributes as OTLP JSON writes them."""

from collections.abc import Mapping
from hashlib import sha256

import orjson

Value = str | int | bool | tuple[str, ...]
Attributes = Mapping[str, Value | None]

MAX_TEXT = 2048
MAX_ITEMS = 200


def clean(attributes: Attributes) -> dict[str, Value]:
    """Attributes that any exporter can carry: none missing, no text unbounded or unencodable."""
    return {
        name: bounded(value)
        if isinstance(value, str)
        else tuple(map(bounded, value[:MAX_ITEMS]))
        if isinstance(value, tuple)
        else value
        for name, value in attributes.items()
        if value is not None
    }


def encode_attributes(attributes: Attributes) -> bytes:
    """The items of an OTLP attribute list, without its brackets, so that lists can be joined."""
    items = [{"key": name, "value": _any(value)} for name, value in clean(attributes).items()]
    return orjson.dumps(items)[1:-1]


def bounded(text: str) -> str:
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    if len(text) <= MAX_TEXT:
        return text
    # The digest keeps long keys and subjects apart that differ only in their ends.
    return f"{text[: MAX_TEXT - 33]}~{sha256(text.encode()).hexdigest()[:32]}"


def _any(value: Value) -> dict[str, object]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"arrayValue": {"values": [{"stringValue": item} for item in value]}}
