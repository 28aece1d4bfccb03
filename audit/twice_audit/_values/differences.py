"""The smallest parts in which two values differ. The library is handed only JSON's own types."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from jsonpatch import JsonPatch
from jsonpointer import JsonPointer

from twice_audit._history.merges import ABSENT
from twice_audit._history.messages import is_message
from twice_audit._history.readable import MAX_DEPTH
from twice_audit._history.state import ThreadState
from twice_audit._masking import is_secret_name
from twice_audit._values.paths import Path, number, opened, parts, spelt, text_of
from twice_audit.model.history import Checkpoint
from twice_audit.model.values import Change


class Part(NamedTuple):
    path: Path
    # `ABSENT` on the side that lacks it.
    value: Any


def differences(before: Any, after: Any) -> Iterator[tuple[Part, Part]]:
    """An item that is put into a list, or taken out, is one difference however many it moves."""
    patch = JsonPatch.from_diff(_plain(before), _plain(after), optimization=False)
    # A patch counts places in the list as it is being changed. This leads back to the old ones.
    shifts: Counter[Path] = Counter()
    known: dict[tuple[int, Path], dict[str | int, Any]] = {}

    def inside(side: int, part: Part, key: str | int) -> Part:
        if (side, part.path) not in known:
            known[side, part.path] = parts(part.value)
        return Part((*part.path, key), known[side, part.path].get(key, ABSENT))

    for step in patch.patch:
        old, new = Part((), before), Part((), after)
        for word in JsonPointer(step["path"]).parts:
            # `_plain` begins every key with a dot.
            key = word[1:] if word.startswith(".") else int(word)
            old = inside(0, old, key + shifts[new.path] if isinstance(key, int) else key)
            new = inside(1, new, key)
        if step["op"] == "add":
            shifts[new.path[:-1]] -= 1
            old = Part(old.path, ABSENT)
        elif step["op"] == "remove":
            shifts[new.path[:-1]] += 1
            new = Part(new.path, ABSENT)
        yield old, new


def changes_within(state: ThreadState, checkpoint: Checkpoint, field: str) -> Iterator[Change]:
    """What a step changed inside a field. Nothing, unless it had parts both before and after."""
    archive = state.archive
    both = (archive.lineage.parent(checkpoint), checkpoint)
    before, after = ({field: archive.value(each, field)} for each in both)
    if not (parts(before[field]) and parts(after[field])):
        return
    for old, new in differences(before, after):
        path = spelt(before, old.path) if new.value is ABSENT else spelt(after, new.path)
        yield Change(path, shown_part(old), shown_part(new))


def shown_part(part: Part) -> str | None:
    return None if part.value is ABSENT else text_of(part.value, part.path)


def _plain(value: Any, name: str = "", depth: int = 0) -> Any:
    inner = opened(value)
    # Even the keys within a secret are not for show.
    if depth < MAX_DEPTH and not is_secret_name(name):
        if isinstance(inner, list):
            return [_plain(item, "", depth + 1) for item in inner]
        if isinstance(inner, dict):
            own = ("id", "tool_call_id") if is_message(value) else ()
            return {
                f".{key}": _plain(item, str(key), depth + 1)
                for key, item in inner.items()
                if key not in own
            }
    found = None if isinstance(value, str) else number(value)
    if found is None:
        return repr(value) if depth < MAX_DEPTH else ""
    digits = f"{found:f}" if abs(found.adjusted()) < 100 else str(found)
    return digits.rstrip("0").rstrip(".") if "." in digits and "E" not in digits else digits
