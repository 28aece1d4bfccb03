"""A digest that tells the same input sent again from a new turn."""

import dataclasses
from collections.abc import Mapping
from enum import Enum
from hashlib import sha256
from types import FunctionType, ModuleType

_MAX_DEPTH = 32
_MAX_VALUES = 200_000
_SPELLED_BY_REPR = (str, bytes, int, float, Enum, type, FunctionType, ModuleType)


class _TooBig(Exception):
    pass


def input_digest(given: object) -> str | None:
    """None for an input too large or too tangled to digest; it then equals no other."""
    try:
        text = _Spelling().of(given, 0)
    except (_TooBig, RuntimeError):
        return None
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


class _Spelling:
    """Spells a value the same way in every process, with message ids left out."""

    def __init__(self) -> None:
        self._values = 0

    def of(self, value: object, depth: int) -> str:
        self._values += 1
        if depth > _MAX_DEPTH or self._values > _MAX_VALUES:
            raise _TooBig
        if type(value) is dict:
            return self._of_fields(value, depth + 1)
        if isinstance(value, _SPELLED_BY_REPR):
            return repr(value)
        if isinstance(value, list | tuple):
            return f"[{','.join([self.of(item, depth + 1) for item in value])}]"
        if isinstance(value, set | frozenset):
            return f"<{','.join(sorted(self.of(item, depth + 1) for item in value))}>"
        if hasattr(value, "tobytes"):
            # The repr of a large array leaves out its middle.
            return sha256(value.tobytes()).hexdigest()
        if (fields := _fields(value)) is None:
            return repr(value)
        return self._of_fields(fields, depth + 1)

    def _of_fields(self, fields: Mapping[object, object], depth: int) -> str:
        is_message = "content" in fields and ("role" in fields or "type" in fields)
        pairs = [
            f"{name!r}:{self.of(item, depth)}"
            for name, item in fields.items()
            if not (is_message and name == "id")
        ]
        pairs.sort()
        return f"{{{','.join(pairs)}}}"


def _fields(value: object) -> Mapping[object, object] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", None) or None
