"""Attributes as OTLP JSON writes them."""

from collections.abc import Mapping
from hashlib import sha256
from json.encoder import encode_basestring as quoted

Value = str | int | bool | tuple[str, ...]
Attributes = Mapping[str, Value | None]
# Attributes that any exporter can carry, and their OTLP list. That has no brackets, and a comma
# before each item, so that lists can be joined.
Encoded = tuple[dict[str, Value], str]

MAX_TEXT = 2048
MAX_ITEMS = 200


def encode(attributes: Attributes) -> Encoded:
    """With none missing, and no text unbounded or unencodable."""
    clean: dict[str, Value] = {}
    text = ""
    for name, value in attributes.items():
        if isinstance(value, str):
            if len(value) > MAX_TEXT or not value.isascii():
                value = bounded(value)
            text += f',{{"key":"{name}","value":{{"stringValue":{quoted(value)}}}}}'
        elif value is None:
            continue
        elif isinstance(value, bool):
            text += f',{{"key":"{name}","value":{{"boolValue":{"true" if value else "false"}}}}}'
        elif isinstance(value, int):
            text += f',{{"key":"{name}","value":{{"intValue":"{value}"}}}}'
        else:
            value = tuple(map(bounded, value[:MAX_ITEMS]))
            items = ",".join([f'{{"stringValue":{quoted(item)}}}' for item in value])
            text += f',{{"key":"{name}","value":{{"arrayValue":{{"values":[{items}]}}}}}}'
        clean[name] = value
    return clean, text


def clean(attributes: Attributes) -> dict[str, Value]:
    return encode(attributes)[0]


def encode_attributes(attributes: Attributes) -> bytes:
    return encode(attributes)[1][1:].encode()


def bounded(text: str) -> str:
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    if len(text) <= MAX_TEXT:
        return text
    # The digest keeps long keys and subjects apart that differ only in their ends.
    return f"{text[: MAX_TEXT - 33]}~{sha256(text.encode()).hexdigest()[:32]}"
