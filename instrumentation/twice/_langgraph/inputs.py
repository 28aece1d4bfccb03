"""The digest of a graph's input, which is the same in every process."""

import dataclasses
from collections.abc import Mapping
from enum import Enum
from hashlib import sha256
from types import FunctionType, ModuleType

from twice.formats import attributes as names
from twice.formats.inference.inputs import input_ids, is_of_delivery, naming
from twice.formats.otlp import Value

_MAX_DEPTH = 32
_MAX_VALUES = 200_000
_SPELLED_BY_REPR = (str, bytes, int, float, Enum, type, FunctionType, ModuleType)


class _TooBig(Exception):
    pass


def described_input(given: object, kind: str) -> dict[str, Value | None]:
    """Nothing, for an input too large or too tangled to digest; it then equals no other."""
    try:
        spelling = _Spelling(is_whole=kind != "input")
        text = spelling.of(given, 0)
        named = naming(text) if kind == "input" else None
        if spelling.has_left_out and named in ("hint", "party", None):
            # Only the time may tell two such inputs apart.
            text = _Spelling(is_whole=True).of(given, 0)
    except (_TooBig, RuntimeError):
        return {}
    return {
        names.INPUT_DIGEST: sha256(text.encode(errors="backslashreplace")).hexdigest()[:32],
        names.INPUT_NAMES: named,
        names.INPUT_IDS: (input_ids(text) or None) if named else None,
    }


class _Spelling:
    """Spells a value the same way in every process, with message ids left out."""

    def __init__(self, *, is_whole: bool) -> None:
        """Unless it is whole, a delivery's counter and time of receipt are left out too."""
        self._is_whole = is_whole
        self._values = 0
        self.has_left_out = False

    def of(self, value: object, depth: int) -> str:
        self._values += 1
        if depth > _MAX_DEPTH or self._values > _MAX_VALUES:
            raise _TooBig
        if type(value) is dict:
            return self._of_fields(value, depth + 1)
        if isinstance(value, _SPELLED_BY_REPR):
            return repr(value)
        if isinstance(value, (list, tuple)):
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
        pairs = []
        for name, item in fields.items():
            if is_message and name == "id":
                continue
            is_noise = not self._is_whole and type(name) is str and is_of_delivery(name)
            if is_noise and not isinstance(item, dict | list):
                self.has_left_out = True
            elif type(item) is str and depth <= _MAX_DEPTH:
                # Most values are text, and a call for each is most of the cost of a conversation.
                self._values += 1
                pairs.append(f"{name!r}:{item!r}")
            else:
                pairs.append(f"{name!r}:{self.of(item, depth)}")
        if self._values > _MAX_VALUES:
            raise _TooBig
        pairs.sort()
        return f"{{{','.join(pairs)}}}"


def _fields(value: object) -> Mapping[object, object] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", None) or None
