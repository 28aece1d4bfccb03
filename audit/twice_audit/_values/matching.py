"""Finding one value within another. No store records what a node read, so equality must tell."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from twice.formats.inference.names import words_of
from twice_audit._history.merges import ABSENT
from twice_audit._history.messages import message_id
from twice_audit._values.paths import Path, amount_rank, essence, number, parts, walk

_FIGURE = re.compile(r"(?<![\w.,-])\d[\d,]{0,30}(?:\.\d{1,9})?(?![\w-])")


def same(one: Any, other: Any) -> bool:
    return one is not ABSENT and other is not ABSENT and essence(one) == essence(other)


def earlier_path(before: Any, after: Any, path: Path) -> Path | None:
    """Where a part of `after` was in `before`, whatever it held then. None if it is new."""
    found: list[str | int] = []
    for key in path:
        old, new = parts(before), parts(after)
        place = _earlier_place(old, new, key) if isinstance(key, int) else key
        if place is None or place not in old:
            return None
        found.append(place)
        before, after = old[place], new[key]
    return tuple(found)


def _earlier_place(old: dict[Any, Any], new: dict[Any, Any], place: int) -> int | None:
    item = new[place]
    if id_ := message_id(item):
        if any(map(message_id, old.values())):
            return next((n for n, each in old.items() if message_id(each) == id_), None)
    elif place in old and old[place] == item:
        return place
    wanted = essence(item)
    alike = [n for n, each in old.items() if essence(each) == wanted]
    if (count := sum(essence(new[n]) == wanted for n in range(place))) < len(alike):
        return int(alike[count])
    # An item that has gone from this very place was changed where it stood.
    is_changed = place in old and not any(same(old[place], each) for each in new.values())
    return place if is_changed else None


def places_of(value: Any, path: Path, within: Any) -> list[Path]:
    """Where `within` has an equal that is no likely coincidence, the likeliest first."""
    wanted, is_whole = essence(value), bool(parts(value))
    is_telling = _is_telling(value)
    found = [
        each
        for each, item in walk(within)
        if (is_whole or not parts(item))
        and (is_telling or _is_akin(each, path, value))
        and (not is_whole or len(parts(item)) == len(parts(value)))
        and essence(item) == wanted
    ]
    # Of equals, the latest in its list.
    return sorted(found, key=lambda each: _likeness(each, path))[::-1]


def amounts_in(within: Any, amount: Decimal, name: Path, subject: str | None) -> list[Path]:
    """Where it may have been read from, in the same units or as cents, the likeliest first."""
    found: list[tuple[tuple[object, ...], Path]] = []
    beside: set[Path] = set()
    for path, item in walk(within):
        if subject and isinstance(item, str | int) and str(item) == subject:
            beside.add(path[:-1])
        if (figure := number(item)) is None:
            continue
        rank, is_exact = amount_rank(path), abs(figure) == abs(amount)
        is_cents = rank is not None and abs(figure) == abs(amount) * 100
        if is_cents or (is_exact and (rank is not None or _is_telling(item))):
            found.append(((rank is not None, is_exact, _likeness(path, name)), path))
    ranked = sorted(
        found,
        key=lambda each: (each[0][:2], bool({each[1][:-1], each[1][:-2]} & beside), each[0][2]),
    )
    return [path for _, path in reversed(ranked)]


def related(value: Any, within: Any) -> Iterator[Path]:
    """What a number may have been made from: an equal, a hundredth or a hundredfold, or a text."""
    if not (wanted := number(value)):
        return
    for path, item in walk(within):
        if (figure := number(item)) is not None:
            if figure in (wanted * 100, wanted / 100) or (figure == wanted and _is_telling(item)):
                yield path
        elif isinstance(item, str) and not parts(item) and _is_telling(value):
            figures = (Decimal(each.replace(",", "")) for each in _FIGURE.findall(item))
            if any(each in (wanted, wanted * 100, wanted / 100) for each in figures):
                yield path


def _is_telling(value: Any) -> bool:
    """Two fields are often both true, or both 1, by chance."""
    if (figure := number(value)) is not None:
        return abs(figure) > 10 or figure != figure.to_integral_value()
    return bool(parts(value)) or (isinstance(value, str) and len(value) > 2)


def _is_akin(one: Path, other: Path, value: Any) -> bool:
    if _names(one)[-1:] == _names(other)[-1:]:
        return one == other or number(value) is not None or isinstance(value, str)
    return bool(number(value)) and None not in (amount_rank(one), amount_rank(other))


def _likeness(path: Path, other: Path) -> tuple[int, ...]:
    ours, theirs = _names(path), _names(other)
    shared = _words(ours[-2:]) & _words(theirs[-2:])
    rank = amount_rank(path) if amount_rank(other) is not None else None
    return path == other, common_end(ours, theirs), len(shared), -(9 if rank is None else rank)


def common_end(one: Path, other: Path) -> int:
    pairs = enumerate(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (a, b) in pairs if a != b), min(len(one), len(other)))


def _names(path: Path) -> tuple[str, ...]:
    return tuple(key for key in path if isinstance(key, str))


def _words(names: Iterable[str]) -> set[str]:
    return {word for name in names for word in words_of(name[:200])}
