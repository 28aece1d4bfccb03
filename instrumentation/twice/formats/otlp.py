"""Attributes as OTLP JSON writes them."""

from collections.abc import Mapping
from hashlib import sha256

import msgspec

Value = str | int | bool | tuple[str, ...]
Attributes = Mapping[str, Value | None]

MAX_TEXT = 2048
MAX_ITEMS = 200

# An app may name things with a subclass of str, which msgspec does not take for one.
to_json = msgspec.json.Encoder(enc_hook=str.__str__).encode


# Structs are made and encoded in less time than dicts.
class _Text(msgspec.Struct, gc=False, rename="camel"):
    string_value: str


class _Attribute(msgspec.Struct, gc=False):
    key: str
    value: object


def encode(attributes: Attributes) -> tuple[dict[str, Value], bytes]:
    """Attributes that any exporter can carry: none missing, no text unbounded or unencodable.

    With them comes their OTLP list, without its brackets, so that lists can be joined. It is one
    loop with no calls for plain text, since it runs twice for every node of the app.
    """
    clean: dict[str, Value] = {}
    items: list[_Attribute] = []
    for name, value in attributes.items():
        if isinstance(value, str):
            if len(value) > MAX_TEXT or not value.isascii():
                value = bounded(value)
            items.append(_Attribute(name, _Text(value)))
        elif value is None:
            continue
        elif isinstance(value, bool):
            items.append(_Attribute(name, {"boolValue": value}))
        elif isinstance(value, int):
            items.append(_Attribute(name, {"intValue": str(value)}))
        else:
            value = tuple(map(bounded, value[:MAX_ITEMS]))
            items.append(_Attribute(name, {"arrayValue": {"values": list(map(_Text, value))}}))
        clean[name] = value
    return clean, to_json(items)[1:-1]


def clean(attributes: Attributes) -> dict[str, Value]:
    return encode(attributes)[0]


def encode_attributes(attributes: Attributes) -> bytes:
    return encode(attributes)[1]


def bounded(text: str) -> str:
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    if len(text) <= MAX_TEXT:
        return text
    # The digest keeps long keys and subjects apart that differ only in their ends.
    return f"{text[: MAX_TEXT - 33]}~{sha256(text.encode()).hexdigest()[:32]}"
