"""Stored values as plain data. Nothing that a value names is imported, built or unpickled."""

import struct
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID

import msgspec
from msgspec import Raw

from twice_audit._masking import HIDDEN
from twice_audit._sources.checkpoints.rows import Blob, Unreadable

# For msgpack, and for JSON.
Decoders = tuple[Callable[[Any], Any], Callable[[Any], Any]]

NUMPY, DELTA_SNAPSHOT = 6, 7
SECRET_TYPES = ("SecretStr", "SecretBytes", "Secret")
_NUMPY_FORMATS = {"f8": "d", "f4": "f", "f2": "e", "b1": "?"} | {
    f"{sign}{size}": code if sign == "i" else code.upper()
    for sign in "iu"
    for size, code in zip((1, 2, 4, 8), "bhiq", strict=True)
}
# The first bytes of msgpack's extensions and arrays.
_EXT_HEADS = frozenset((0xC7, 0xC8, 0xC9, *range(0xD4, 0xD9)))
# Where the code of an extension that states its length is.
_EXT_CODES = {0xC7: 2, 0xC8: 3, 0xC9: 5}
_LIST_HEADS = _EXT_HEADS | {0xDC, 0xDD, *range(0x90, 0xA0)}
_BAD_DATA = (msgspec.DecodeError, ValueError, TypeError, LookupError, ArithmeticError, struct.error)


class Record(dict[Any, Any]):
    """The fields of a message, model or dataclass, with the name of its class."""

    __slots__ = ("kind",)

    def __init__(self, kind: str, fields: dict[Any, Any]) -> None:
        super().__init__(fields)
        self.kind = kind

    def __hash__(self) -> int:  # type: ignore[override]  # A frozen model may be a dict's key.
        return hash(self.kind)


def decode(blob: Blob) -> Any:
    """Raises `Unreadable`. Secrets are still in the result, bar those typed as secret."""
    if blob.type == "null":
        return None
    if blob.type in ("bytes", "bytearray"):
        return bytes(blob.load())
    return parse(blob, _VALUE)


def parse(blob: Blob, decoders: Decoders) -> Any:
    """Decodes by the blob's format, and turns every failure into `Unreadable`."""
    content = blob.content
    try:
        if blob.type == "msgpack":
            return decoders[0](content() if callable(content) else content)
        if blob.type == "json":
            content = content() if callable(content) else content
            return decoders[1](content)
    except RecursionError:
        raise Unreadable("nested too deeply") from None
    except _BAD_DATA:
        # The first savers pickled, and had no column to say so.
        pickled = blob.type == "json" and not callable(content) and bytes(content)[:1] == b"\x80"
        raise Unreadable("pickled" if pickled else "damaged") from None
    raise Unreadable(obstacle(blob))


def decoders_for(type_: Any) -> Decoders:
    return msgspec.msgpack.Decoder(type_).decode, msgspec.json.Decoder(type_).decode


def obstacle(blob: Blob) -> str | None:
    """Why a value's format cannot be read, if it cannot."""
    if blob.type in ("msgpack", "json", "null", "bytes", "bytearray"):
        return None
    if "+" in blob.type:
        return "encrypted"
    return "pickled" if blob.type == "pickle" else "in an unknown format"


def problem_with(blob: Blob) -> str | None:
    """Why a value is unreadable, as far as shows without loading or decoding it."""
    if blob.type not in ("msgpack", "json") or callable(blob.content):
        return obstacle(blob)
    try:
        parse(blob, _RAW)
    except Unreadable as error:
        return str(error)
    return None


def decode_or(blob: Blob, default: Any = None) -> Any:
    try:
        return decode(blob)
    except Unreadable:
        return default


def items(blob: Blob) -> list[Blob] | None:
    """A list's items, each still encoded; None for anything else."""
    try:
        found = parse(blob, _ITEMS)
    except Unreadable:
        return None
    return [Blob(blob.type, bytes(item)) for item in found]


def length(blob: Blob) -> int | None:
    """A list's length; None for anything else."""
    if blob.type == "msgpack":
        array = array_of(bytes(memoryview(blob.load())[:5]))
        return array and array[0]
    found = items(blob)
    return None if found is None else len(found)


def may_be_list(blob: Blob) -> bool:
    """False if its first byte shows that it is no list, nor a snapshot of one."""
    content = blob.content
    if blob.type != "msgpack" or callable(content) or not content:
        return True
    return memoryview(content)[0] in _LIST_HEADS


def appended(before: Blob, after: Blob) -> tuple[int, list[Blob]] | None:
    """A list's old length and new items, if its bytes show that it only grew."""
    if before.type != "msgpack" or after.type != "msgpack":
        return None
    old, new = array_of(before.load()), array_of(after.load())
    if old is None or new is None or new[0] < old[0] or not new[1].startswith(old[1]):
        return None
    added = items(list_of(new[0] - old[0], new[1][len(old[1]) :]))
    return None if added is None else (old[0], added)


def extended(base: Blob | None, more: list[Blob]) -> Blob:
    """A msgpack list with more items at its end."""
    count, content = (base and array_of(base.load())) or (0, b"")
    return list_of(count + len(more), b"".join([content, *(item.load() for item in more)]))


def unwrapped(blob: Blob) -> Blob:
    """The value that a `DeltaChannel` snapshot holds; any other value as it is, loaded."""
    if callable(blob.content):
        blob = Blob(blob.type, blob.content())
    content = blob.load()
    if blob.type == "msgpack" and content and memoryview(content)[0] in _EXT_HEADS:
        ext = parse(blob, _ANY)
        if getattr(ext, "code", None) == DELTA_SNAPSHOT:
            return Blob("msgpack", bytes(ext.data))
    return blob


def is_snapshot(content: Raw) -> bool:
    """Whether a sound msgpack value is one that a `DeltaChannel` saved whole."""
    view = memoryview(content)
    return view[0] in _EXT_HEADS and view[_EXT_CODES.get(view[0], 1)] == DELTA_SNAPSHOT


def list_of(count: int, content: bytes) -> Blob:
    return Blob("msgpack", b"\xdd" + count.to_bytes(4) + content)


def array_of(content: bytes | Raw) -> tuple[int, bytes] | None:
    """A msgpack array's length, and the bytes of its items."""
    data = bytes(content)
    head = data[0] if data else 0
    if 0x90 <= head <= 0x9F:
        return head - 0x90, data[1:]
    if head in (0xDC, 0xDD):
        start = 3 if head == 0xDC else 5
        return int.from_bytes(data[1:start]), data[start:]
    return None


def _extension(code: int, content: memoryview) -> Any:
    if not 0 <= code <= DELTA_SNAPSHOT:
        raise Unreadable("in an unknown format")
    value = _MSGPACK.decode(content)
    if code == DELTA_SNAPSHOT:
        return value
    if code == NUMPY:
        return _numpy_array(*value)
    return _plain(str(value[0]), str(value[1]), value[2])


def _plain(module: str, name: str, payload: Any) -> Any:
    """What a class would be built from, in the form that a person would write it."""
    if name in SECRET_TYPES:
        return HIDDEN
    if convert := _CONVERSIONS.get((module.partition(".")[0], name)):
        return convert(payload)
    if module.startswith("pathlib"):
        return str(PurePosixPath(*payload))
    return Record(name, payload) if isinstance(payload, dict) else payload


def _send(payload: Any) -> Record:
    fields = payload if isinstance(payload, dict) else {"node": payload[0], "arg": payload[1]}
    return Record("Send", fields)


def _set(members: Any) -> tuple[Any, ...]:
    # Sorted, because the stored order differs from one process to the next.
    return tuple(sorted(members, key=repr))


_CONVERSIONS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("builtins", "set"): _set,
    ("builtins", "frozenset"): _set,
    ("decimal", "Decimal"): Decimal,
    ("uuid", "UUID"): lambda digits: str(UUID(str(digits))),
    ("datetime", "date"): lambda parts: date(*parts).isoformat(),
    ("datetime", "time"): lambda parts: _clock(*parts) if type(parts) is list else _clock(**parts),
    ("datetime", "timedelta"): lambda parts: str(timedelta(*parts)),
    ("re", "compile"): lambda parts: parts[0],
    ("langgraph", "Send"): _send,
}


def _clock(hour: int, minute: int, second: int, microsecond: int, *_: Any, **rest: Any) -> str:
    fraction = f".{microsecond:06}" if microsecond else ""
    zone = rest.get("tzinfo")
    offset = f" UTC+{zone[0]}" if isinstance(zone, list) else f" {zone}" if zone else ""
    return f"{hour:02}:{minute:02}:{second:02}{fraction}{offset}"


def _numpy_array(dtype: str, shape: list[int], order: str, content: bytes) -> Any:
    code = _NUMPY_FORMATS.get(dtype[1:])
    if code is None or 0 in shape:
        return f"<array of {dtype}, shape {tuple(shape)}>"
    layout = f"{'>' if dtype[0] == '>' else '<'}{code}"
    return _nested([number for (number,) in struct.iter_unpack(layout, content)], shape, order)


def _nested(flat: list[Any], shape: list[int], order: str) -> Any:
    if len(shape) <= 1:
        return flat if shape else flat[0]
    rows, size = shape[0], len(flat) // shape[0]
    if size == 0:
        raise Unreadable("damaged")
    parts = (
        flat[i::rows] if order == "F" else flat[i * size : (i + 1) * size] for i in range(rows)
    )
    return [_nested(part, shape[1:], order) for part in parts]


def _decode_json(content: bytes | Raw) -> Any:
    value = msgspec.json.decode(content)
    return _revived(value) if b'"lc"' in bytes(content) else value


def _revived(value: Any) -> Any:
    """Before msgpack, an object was JSON that named its constructor."""
    if isinstance(value, list):
        return [_revived(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "lc" in value and value.get("type") == "secret":
        return HIDDEN
    if "lc" in value and value.get("type") == "constructor":
        arguments = _revived(value.get("args") or [])
        payload = arguments[0] if len(arguments) == 1 else arguments
        fields = _revived(value.get("kwargs") or {})
        return _plain(str(value["id"][0]), str(value["id"][-1]), payload if arguments else fields)
    return {key: _revived(item) for key, item in value.items()}


_MSGPACK = msgspec.msgpack.Decoder(ext_hook=_extension)
_VALUE = _MSGPACK.decode, _decode_json
_ANY, _ITEMS, _RAW = decoders_for(Any), decoders_for(list[Raw]), decoders_for(Raw)
