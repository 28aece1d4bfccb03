"""The parts of a decoded value, each with a path that is safe to show."""

import json
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from twice.formats.inference.names import read_name
from twice_audit._history.channels import overwrite
from twice_audit._history.merges import ABSENT
from twice_audit._history.messages import essentials, is_message
from twice_audit._history.readable import MAX_DEPTH, line
from twice_audit._masking import HIDDEN, is_secret_name

# Keys as text, and places in lists.
Path = tuple[str | int, ...]

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?")
_LONGEST_JSON = 1_000_000
# A model's bookkeeping, and its provider's copy of the calls.
_ABOUT_A_MESSAGE = ("response_metadata", "usage_metadata", "additional_kwargs")


def opened(value: Any) -> Any:
    """A dict or a list, if it has parts. So has JSON text, as tools' arguments and results are."""
    if isinstance(value, str) and value[:1] in ("{", "[") and len(value) <= _LONGEST_JSON:
        with suppress(ValueError, RecursionError):
            return json.loads(value, parse_float=Decimal)
    if isinstance(value, dict):
        is_overwrite, inner = overwrite(value)
        if is_overwrite:
            return opened(inner)
        if is_message(value):
            return {k: v for k, v in essentials(value).items() if k not in _ABOUT_A_MESSAGE}
    return list(value) if isinstance(value, tuple) else value


def parts(value: Any) -> dict[str | int, Any]:
    value = opened(value)
    if isinstance(value, dict):
        return {str(key): item for key, item in value.items()}
    return dict(enumerate(value)) if isinstance(value, list) else {}


def at(value: Any, path: Path) -> Any:
    for key in path:
        value = parts(value).get(key, ABSENT)
    return value


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every part at every depth, each before its own parts."""
    for key, item in parts(value).items() if len(path) < MAX_DEPTH else ():
        yield (*path, key), item
        yield from walk(item, (*path, key))


def number(value: Any) -> Decimal | None:
    if isinstance(value, bool):
        return None
    if isinstance(value, str):
        return Decimal(value) if _NUMBER.fullmatch(value) else None
    if not isinstance(value, int | float | Decimal):
        return None
    # 0.1 + 0.2 is meant as 0.3.
    found = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
    return found if found.is_finite() else None


def essence(value: Any, depth: int = 0) -> Hashable:
    """Equal for 42, 42.0 and "42.00", and for a message before and after it was given its id."""
    if (found := number(value)) is not None:
        return found
    inner = parts(value) if depth < MAX_DEPTH else {}
    if is_message(value):
        inner.pop("id", None)
    if not inner:
        return repr(opened(value))
    return frozenset((key, essence(item, depth + 1)) for key, item in inner.items())


def name_of(path: Path) -> str:
    """Without places in lists."""
    return ".".join(key for key in path if isinstance(key, str))


def amount_rank(path: Path) -> int | None:
    """0 for the surest name of an amount; None if it names none."""
    return read_name(name_of(path)[-200:]).amount_rank


def text_of(value: Any, path: Path) -> str:
    names = [key for key in path if isinstance(key, str)]
    if any(map(is_secret_name, names)):
        return HIDDEN
    return line(overwrite(value)[1], names[-1] if names else "") or '""'


def spelt(root: Any, path: Path) -> str:
    """Joined by dots. A key that must be masked is given by its place, as `#2`."""
    words = []
    for depth, key in enumerate(path):
        if isinstance(key, str) and line(key) != key:
            key = f"#{[*parts(at(root, path[:depth])), key].index(key) + 1}"
        words.append(str(key))
    return ".".join(words)


def parsed(root: Any, text: str) -> Path | None:
    """The reverse of `spelt`. -1 is a list's last item."""
    if not text:
        return ()
    inner = parts(root)
    names = {f"#{place}": key for place, key in enumerate(inner, 1)}
    if isinstance(opened(root), list):
        names |= {str(place - len(inner)): place for place in range(len(inner))}
    names |= {str(key): key for key in inner}
    # A key may hold dots of its own.
    for name in sorted((n for n in names if f"{text}.".startswith(f"{n}.")), key=len, reverse=True):
        if (rest := parsed(inner[names[name]], text[len(name) + 1 :])) is not None:
            return (names[name], *rest)
    return None
