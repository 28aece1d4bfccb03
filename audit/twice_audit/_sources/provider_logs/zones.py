"""The time zones that exports name."""

import re
from datetime import UTC, datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from twice_audit._sources.provider_logs.tables import keyword

# In hours. Names that mean several zones, such as CST and IST, are left out.
_ABBREVIATIONS = {
    name: hours
    for hours, names in (
        (-10, "HST"),
        (-9, "AKST"),
        (-8, "PST AKDT"),
        (-7, "PDT MST"),
        (-6, "MDT"),
        (-5, "EST CDT"),
        (-4, "EDT"),
        (-3, "BRT"),
        (0, "UTC GMT WET Z"),
        (1, "CET MEZ BST WEST"),
        (2, "CEST MESZ EET SAST"),
        (3, "EEST MSK"),
        (8, "SGT HKT AWST"),
        (9, "JST KST"),
        (10, "AEST"),
        (11, "AEDT"),
        (12, "NZST"),
        (13, "NZDT"),
    )
    for name in names.split()
}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?\d)(?::?([0-5]\d))?")
_QUARTER_HOUR = 900


def offsets(zone: str | None, local_seconds: int) -> tuple[int, int] | None:
    """The least and the most seconds by which a local time can be ahead of UTC, if that is known.

    They differ in the hour when clocks change, and for CET in summer, which names both an offset
    and the zone that is then an hour ahead of it.
    """
    return _offsets(keyword(zone).upper(), local_seconds // _QUARTER_HOUR) if zone else None


@lru_cache(maxsize=4096)
def _offsets(zone: str, quarter_hour: int) -> tuple[int, int] | None:
    found = [_ABBREVIATIONS[zone] * 3600] if zone in _ABBREVIATIONS else []
    if offset := _OFFSET.fullmatch(zone):
        found.append(int(f"{offset[1]}1") * (int(offset[2]) * 3600 + int(offset[3] or 0) * 60))
    elif name := _names().get(zone):
        local = datetime.fromtimestamp(quarter_hour * _QUARTER_HOUR, UTC)
        for fold in (0, 1):
            there = local.replace(tzinfo=ZoneInfo(name), fold=fold)
            found.append(int((local - there).total_seconds()))
    return (min(found), max(found)) if found else None


@cache
def _names() -> dict[str, str]:
    return {name.upper(): name for name in available_timezones()}
