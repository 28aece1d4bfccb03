"""Times as logs and spreadsheets spell them, and how exact each is."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from babel.dates import get_month_names

from twice_audit._sources.provider_logs.conventions import Column
from twice_audit._sources.provider_logs.tables import Row, Table, keyword, quoted

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_TIME = 100
_ANY_OFFSET = (-12 * 3600, 14 * 3600)
_SPREADSHEET_DAYS_AT_EPOCH = 25_569
# Nanoseconds in one unit of a time since the epoch, by its number of digits.
_EPOCH_UNITS = {10: _SECOND, 13: 10**6, 16: 10**3, 19: 1}

_NUMBER = re.compile(r"(\d{1,19})(?:[.,](\d{1,12}))?")
_CLOCK = re.compile(
    r"(?:T|\bat |\b)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?(?: UTC)?(?![\w:])",
    re.IGNORECASE,
)
# A count since the epoch, or a time that has its zone beside it.
_ZONED = re.compile(
    r"^\d{10}(\d{3})*([.,]\d+)?$|\b(UTC|GMT)|[:T]\d\d[\d.,]*\s*([ap]\.?m\.?\s*)?(Z|[+-]\d)",
    re.IGNORECASE,
)
_ZONE_NAME = re.compile(r"(:\d\d.*?) \(?((?!UTC|GMT)[A-Z]{3,4}|[A-Z][a-z]+/[\w/-]+)\)?$")
_LANGUAGES = ("de", "es", "fr", "it", "nl", "pt")
_WEEKDAY_OR_ORDINAL = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
_EITHER_ORDER = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y")
_DAY_FORMATS = {
    "day-first": (*_EITHER_ORDER, "%d %m %Y", "%d %m %y"),
    "month-first": (*_EITHER_ORDER, "%m %d %Y", "%m %d %y"),
}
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
# How much too early a time may be taken to be, for want of its zone.
ZONE_DOUBT = (_ANY_OFFSET[1] - _ANY_OFFSET[0]) * _SECOND


class TimeColumns:
    """The column `created`, with the `time` of day and the `zone` where those stand apart."""

    def __init__(
        self, table: Table, date_order: str | None, stated_zone: str | None, *, is_local: bool
    ) -> None:
        """A time with no zone is in UTC, unless one is stated or the table's times are local."""
        self._zone = stated_zone
        self._is_local = is_local
        self.column = Column(
            table,
            "created",
            _readings,
            holds="a time",
            show=_day,
            setting="date_order",
            stated=date_order,
        )
        self.zone_is_unknown = False

    def read(self, row: Row) -> tuple[int, int]:
        """The earliest that it can be, and by how much it may be later. Raises ValueError."""
        cells = row.cells
        time, written = self.column.read(row), cells["created"]
        if separate := cells.get("time"):
            if not (clock := _CLOCK.search(separate)):
                raise ValueError(f"{quoted(separate)} is not a time of day")
            time, written = time - time % _DAY + _since_midnight(clock), separate
        # A spreadsheet drops seconds and pads dates with zeros, so zeros prove nothing.
        spread = next((unit for unit in (_DAY, 60 * _SECOND, _SECOND) if time % unit == 0), 0)
        zone = name[2] if (name := _ZONE_NAME.search(written)) else None
        if not (self._is_local or self._zone or zone) or _ZONED.search(written):
            return time, spread
        zone = zone or cells.get("zone")
        found = offsets(zone, time // _SECOND) or offsets(self._zone, time // _SECOND)
        self.zone_is_unknown |= not found
        least, most = found or _ANY_OFFSET
        return time - most * _SECOND, spread + (most - least) * _SECOND


def _day(time: int) -> str:
    moment = _EPOCH + timedelta(seconds=time // _SECOND)
    return f"{moment.day} {moment:%B}"


def _readings(text: str) -> dict[str, int]:
    if len(text) > _LONGEST_TIME:
        return {}
    if (time := _machine_time(text)) is None:
        text = _ZONE_NAME.sub(r"\1", text)
    times = _spelled_times(text) if time is None else dict.fromkeys(_DAY_FORMATS, time)
    return {order: time for order, time in times.items() if 0 <= time < 2**63 - 7 * _DAY}


def _machine_time(text: str) -> int | None:
    """ISO 8601, a count since the epoch, or a spreadsheet's count of days."""
    if number := _NUMBER.fullmatch(text):
        digits, value = len(number[1]), Decimal(text.replace(",", "."))
        if digits in _EPOCH_UNITS:
            return int(value * _EPOCH_UNITS[digits])
        if digits in (12, 14):
            text = f"{text[:8]}T{text[8:]}"
        elif digits == 5:
            return round((value - _SPREADSHEET_DAYS_AT_EPOCH) * (_DAY // _SECOND)) * _SECOND
    try:
        return _nanoseconds(datetime.fromisoformat(text))
    except ValueError:
        return None


def _nanoseconds(moment: datetime) -> int:
    elapsed = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    return elapsed.days * _DAY + elapsed.seconds * _SECOND + elapsed.microseconds * 1000


def _spelled_times(text: str) -> dict[str, int]:
    clock = _CLOCK.search(text)
    if not clock:
        return _midnights(text)
    day = f"{text[: clock.start()]} {text[clock.end() :]}"
    since_midnight = _since_midnight(clock)
    return {order: midnight + since_midnight for order, midnight in _midnights(day).items()}


def _since_midnight(clock: re.Match[str]) -> int:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] in "pP" else 0)
    offset = int(clock["hours"] or 0) * 60 + int(clock["minutes"] or 0)
    minutes = hour * 60 + int(clock["minute"]) + (offset if clock["sign"] == "-" else -offset)
    fraction = int((clock["fraction"] or "")[:9].ljust(9, "0"))
    return (minutes * 60 + int(clock["second"] or 0)) * _SECOND + fraction


# A log has few distinct days, so slow parsing is paid for once a day and not once a row.
@lru_cache(maxsize=4096)
def _midnights(day: str) -> dict[str, int]:
    words = re.findall(r"\d+|[^\W\d年月日]+", _WEEKDAY_OR_ORDINAL.sub("", day.lower()))
    spelled = " ".join(
        word if word.isdigit() else _months().get(word, word[:3]) for word in words if word != "de"
    )
    midnights: dict[str, int] = {}
    for order, formats in _DAY_FORMATS.items():
        for form in formats:
            with suppress(ValueError):
                midnights[order] = _nanoseconds(
                    datetime.strptime(spelled, form).replace(tzinfo=UTC)
                )
                break
    return midnights


@cache
def _months() -> dict[str, str]:
    """Other languages' names, each with the English abbreviation."""
    english = get_month_names("abbreviated", locale="en")
    return {
        name.lower().rstrip("."): english[month]
        for language in _LANGUAGES
        for names in (
            get_month_names("wide", locale=language),
            get_month_names("abbreviated", locale=language),
        )
        for month, name in names.items()
    }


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
