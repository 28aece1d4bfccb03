"""A schedule sends the same input again too. Its rhythm tells it from a redelivery."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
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


def lone_beats(times: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The places of two runs that only one wait of whole hours shows to be a schedule's.

    A queue's timeout is often whole hours too, but it keeps no rhythm and ignores the clock.
    """
    runs = [place for place, is_new in enumerate(on_schedule(times)) if is_new or not place]
    waits = [_whole(times[later] - times[earlier], HOUR, 60) for earlier, later in pairwise(runs)]
    rhythms = [hours for hours, count in Counter(waits).items() if 0 < hours < 24 and count > 1]
    daily = Counter(round(times[place] / MINUTE) % 1440 for place in runs)
    for (earlier, later), hours in zip(pairwise(runs), waits, strict=True):
        minute = round(times[later] / MINUTE)
        is_daily = sum(daily[(minute + slack) % 1440] for slack in (-1, 0, 1)) > 1
        is_kept = is_daily or any(hours % each == 0 for each in rhythms)
        # When the clocks go forward, a day has 23.
        if 0 < hours < 23 and not (is_kept or _are_on_the_clock(times[earlier], times[later])):
            yield earlier, later


def _is_a_beat(last: int, time: int, beats: Counter[int]) -> bool:
    if _whole(time - last, HOUR, 60) or _whole(time - last, DAY, 900):
        return True
    if time - last > MINUTE and _are_on_the_clock(last, time):
        return True
    minutes = _whole(time - last, MINUTE, 10)
    # A sender that gets no answer tries again at short, even intervals too, but only a few times.
    return bool(minutes) and beats[minutes] >= (2 if minutes >= 5 else 4)


def _are_on_the_clock(*times: int) -> bool:
    return all(each % (5 * MINUTE) < 15 * SECOND for each in times)


def _whole(elapsed: int, unit: int, slack_seconds: int) -> int:
    """How many units have passed, or 0 if that is no whole number."""
    count = round(elapsed / unit)
    return count if abs(elapsed - count * unit) <= slack_seconds * SECOND else 0
