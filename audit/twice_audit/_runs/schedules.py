"""A schedule sends the same input again too. Its rhythm tells it from a redelivery."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_DATE = re.compile(r"(?<![0-9A-Za-z])20\d\d[-_/]?(?:0[1-9]|1[0-2])(?:[-_/]?[0-3]\d)?(?![0-9a-z])")


def date_in(thread: str | None) -> str | None:
    """A schedule that names its thread `billing-2026-03` has said which run that is."""
    found = _DATE.search(thread or "")
    return found[0] if found else None


def on_schedule(times: Sequence[int]) -> list[bool]:
    """For each arrival of one input, oldest first: whether a schedule sent it anew."""
    beats = Counter(_whole(later - earlier, MINUTE, 10) for earlier, later in pairwise(times))
    found, last = [], None
    for time in times:
        found.append(is_new := last is not None and _is_a_beat(last, time, beats))
        last = time if is_new or last is None else last
    return found


def _is_a_beat(last: int, time: int, beats: Counter[int]) -> bool:
    if _whole(time - last, HOUR, 60) or _whole(time - last, DAY, 900):
        return True
    if time - last > MINUTE and all(each % (5 * MINUTE) < 15 * SECOND for each in (last, time)):
        return True
    minutes = _whole(time - last, MINUTE, 10)
    # A sender that gets no answer tries again at short, even intervals too, but only a few times.
    return bool(minutes) and beats[minutes] >= (2 if minutes >= 5 else 4)


def _whole(elapsed: int, unit: int, slack_seconds: int) -> int:
    """How many units have passed, or 0 if that is no whole number."""
    count = round(elapsed / unit)
    return count if abs(elapsed - count * unit) <= slack_seconds * SECOND else 0
