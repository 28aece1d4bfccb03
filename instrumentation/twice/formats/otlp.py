"""Attributes as OTLP JSON writes them."""

from collections.abc import Mapping
from decimal import Decimal
from hashlib import sha256
from json.encoder import encode_basestring as quoted

Value = str | int | bool | tuple[str, ...]
Attributes = Mapping[str, Value | None]
# Attributes that any exporter can carry, and their OTLP list. That has no brackets, and a comma
# before each item, so that lists can be joined.
Encoded = tuple[dict[str, Value], str]

MAX_TEXT = 2048
MAX_ITEMS = 200
_MAX_PREFIX = 256
# Python refuses to write a much larger number in decimal.
_MAX_BITS = 14_000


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


def opening(name: str, kind: str = "string") -> str:
    """An item of such a list, as far as its value."""
    return f',{{"key":"{name}","value":{{"{kind}Value":'


def clean(attributes: Attributes) -> dict[str, Value]:
    return encode(attributes)[0]


def encode_attributes(attributes: Attributes) -> bytes:
    return encode(attributes)[1][1:].encode()


def bounded(text: str, most: int = MAX_TEXT) -> str:
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    if len(text) <= most:
        return text
    # The digest keeps long keys and subjects apart that differ only in their ends.
    return f"{text[: most - 33]}~{sha256(text.encode()).hexdigest()[:32]}"


def name_prefix(outer: str) -> str:
    """What the names inside a field begin with. Each of them repeats it, so a long one is cut."""
    return f"{bounded(outer, _MAX_PREFIX) if len(outer) > _MAX_PREFIX else outer}." if outer else ""


def printable(value: object) -> object:
    """Itself, or text in the place of a number that cannot be written out."""
    if isinstance(value, int) and value.bit_length() > _MAX_BITS:
        return hex(value)
    return str(value) if isinstance(value, Decimal) and not is_spellable(value) else value


def is_spellable(number: Decimal) -> bool:
    """Whether it can be written with no exponent. 1e999999999 would take a gigabyte."""
    return number.is_finite() and abs(number.adjusted()) < MAX_TEXT
