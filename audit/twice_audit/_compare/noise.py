"""Ids and times that differ between any two runs, and so tell nothing about these two."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from twice.formats.inference import vocabulary as v
from twice.formats.inference.names import read_name
from twice_audit._values.differences import Part
from twice_audit._values.paths import name_of, number
from twice_audit.model.report import ThreadReport
from twice_audit.model.wording import as_time

_MOMENT = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_TOKEN = re.compile(rf"({_MOMENT}|\d+\.\d+|[\w-]+)")
_RANDOM = re.compile(
    r"(?:\w{1,12}[_-]{1,2})?(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{12,}|(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20,})",
    re.IGNORECASE,
)
_SECOND = 10**9
# An input is stamped a little before its run begins.
_SLACK = 5 * _SECOND
_ZONE, _FURTHEST_ZONE = 900 * _SECOND, 14 * 3600 * _SECOND
_DEADLINES = v.APPOINTED - {"start", "end", "begin", "when"} | {"deadline", "deliver", "pay"}
_DURATIONS = frozenset(("latency", "elapsed", "pid", "took"))


class Own:
    """What one run made for itself: its ids, and readings of its clock."""

    def __init__(self, report: ThreadReport) -> None:
        requests = [request for effect in report.effects for request in effect.requests]
        named = {request.subject for request in requests}
        named |= {text for r in requests if r.inferred for _, text in r.inferred.references}
        self._answers = {request.provider_id for request in requests} - named
        self._thread = report.run.thread
        self._first, self._last = report.run.first or 0, report.run.last or 0

    def is_id(self, text: str, name: str, is_given: bool) -> bool:
        if text in self._answers:
            return True
        meaning = read_name(name).meaning
        # An order or a payee is one however random its id looks.
        if meaning in ("one-off", "standing", "personal"):
            return False
        is_fresh = meaning == "fresh" and bool(read_name(name).words & {*v.IDENTIFIER, "key"})
        # What a caller names is a thing of the caller's, unless it is called an id of the run.
        may_be_own = not is_given or meaning in ("fresh", "run-id") or name == "id"
        return is_fresh or text == self._thread or (may_be_own and bool(_RANDOM.fullmatch(text)))

    def is_time(self, value: Any, name: str) -> bool:
        words = read_name(name).words
        if words & _DEADLINES or read_name(name).amount_rank is not None:
            return False
        if (figure := number(value)) is not None:
            return any(self._is_during(int(figure * 10**power)) for power in (9, 6, 3, 0))
        if isinstance(value, datetime) or re.fullmatch(_MOMENT, str(value)):
            with suppress(ValueError):
                moment = datetime.fromisoformat(str(value))
                # With no zone, it may be local time anywhere.
                zones = [0] if moment.tzinfo else range(-_FURTHEST_ZONE, _FURTHEST_ZONE + 1, _ZONE)
                return any(self._is_during(as_time(moment) + zone) for zone in zones)
        return False

    def _is_during(self, time: int) -> bool:
        return self._first - _SLACK <= time <= self._last + _SLACK


def is_noise(one: Part, other: Part, ours: Own, theirs: Own, *, is_given: bool) -> bool:
    """`is_given` says that they came from outside the graph."""
    name = name_of(other.path)[-200:]

    def is_own(left: Any, right: Any, name: str) -> bool:
        if ours.is_time(left, name) and theirs.is_time(right, name):
            return True
        are_texts = isinstance(left, str) and isinstance(right, str)
        return (
            are_texts and ours.is_id(left, name, is_given) and theirs.is_id(right, name, is_given)
        )

    left, right = one.value, other.value
    if name.endswith("tool_calls.id") or is_own(left, right, name):
        return isinstance(left, type(right)) or None not in (number(left), number(right))
    if not (isinstance(left, str) and isinstance(right, str)):
        are_numbers = None not in (number(left), number(right))
        return are_numbers and bool(read_name(name).words & _DURATIONS)
    # Within a text, the word before an id or a time is all the name that it has.
    lefts, rights = _TOKEN.split(left), _TOKEN.split(right)
    return len(lefts) == len(rights) > 3 and all(
        a == b or (place % 2 and is_own(a, b, " ".join(lefts[max(place - 4, 0) : place][-4:])))
        for place, (a, b) in enumerate(zip(lefts, rights, strict=True))
    )
