"""The period that someone asks for."""

from datetime import date, datetime
from zoneinfo import available_timezones

from twice_audit._case import Case
from twice_audit.model.errors import AuditError
from twice_audit.model.periods import Period

Day = date | str | None


def period_of(case: Case, first: Day = None, last: Day = None, zone: str | None = None) -> Period:
    """With no days, all of the case, or the period of a pack. Raises AuditError.

    The days are those of the provider logs' `time_zone` if they agree on one, and else UTC's. A
    row that has only a date then falls on that date.
    """
    if zone and zone not in available_timezones():
        raise AuditError(f'{zone[:60]!r} is no time zone. Give a name such as "Europe/Berlin".')
    if case.pack and case.pack.period and not (first or last or zone):
        return case.pack.period
    zones = {log.time_zone or "UTC" for log in case.provider_logs}
    period = Period(_day(first), _day(last), zone or (zones.pop() if len(zones) == 1 else "UTC"))
    if period.first and period.last and period.first > period.last:
        raise AuditError(f"The period ends on {period.last}, before it begins on {period.first}.")
    return period


def _day(written: Day) -> date | None:
    if isinstance(written, datetime):
        return written.date()
    if not isinstance(written, str):
        return written
    try:
        return date.fromisoformat(written.strip())
    except ValueError:
        raise AuditError(
            f"{written[:40]!r} is not a day. Write year, month and day, such as 2026-03-31."
        ) from None
