"""A run of days. Packs and sign-offs store it, so a field keeps its meaning."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from twice_audit.model.wording import as_datetime, as_time

# What SQLite's integers hold.
_EVER = 2**63 - 1


class Period(Struct, frozen=True):
    """Both days are included. One that is None leaves that end open."""

    first: date | None = None
    last: date | None = None
    zone: str = "UTC"

    def __bool__(self) -> bool:
        return bool(self.first or self.last)

    def __str__(self) -> str:
        """Such as "2026-01-01 to 2026-03-31 (UTC)"."""
        if self.first and self.last:
            return f"{self.first} to {self.last} ({self.zone})"
        if self.first:
            return f"the days from {self.first} on ({self.zone})"
        if self.last:
            return f"the days up to and including {self.last} ({self.zone})"
        return "all dates"

    @property
    def since(self) -> int:
        return self._midnight(self.first) if self.first else -_EVER

    @property
    def before(self) -> int:
        last = self.last or date.max
        return _EVER if last == date.max else self._midnight(last + timedelta(1))

    def has(self, time: int) -> bool:
        return self.since <= time < self.before

    def includes(self, other: "Period") -> bool:
        return self.since <= other.since and other.before <= self.before

    def day_of(self, time: int) -> date:
        return as_datetime(time).astimezone(ZoneInfo(self.zone)).date()

    def _midnight(self, day: date) -> int:
        time = as_time(datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(self.zone)))
        return max(-_EVER, min(time, _EVER))


ALWAYS = Period()
