"""Money and times as pages show them. `twice_audit.model.wording` has counts and durations."""

from collections.abc import Iterable

from babel.numbers import format_currency

from twice_audit.model.base import Money
from twice_audit.model.effects import Excess
from twice_audit.model.wording import as_datetime, moment

_CAUSES = {
    "retry": "automatic retry",
    "interrupt-resume": "resume after a pause",
    "crash-resume": "resume after a failure",
    "kill-resume": "resume after a kill",
    "replay": "replay of an older state",
    "concurrent": "two workers at once",
    "restart": "same input sent again",
    "double-trigger": "reached by two paths",
    "unknown": "cause unknown",
}


def money(value: Money) -> str:
    """With the currency's decimals and its code, since many share a sign. Never rounded."""
    return format_currency(
        value.amount, value.currency, "#,##0.00 ¤¤", locale="en", decimal_quantization=False
    )


def confirmed(excess: Iterable[Excess]) -> list[str]:
    return [money(Money(each.confirmed, each.currency)) for each in excess if each.confirmed]


def possible(excess: Iterable[Excess]) -> list[str]:
    return [money(Money(each.possible, each.currency)) for each in excess if each.possible]


def when(time: int | None) -> str:
    return "no time on record" if time is None else moment(time)


def period(first: int | None, last: int | None) -> str:
    """With the day and the zone said once where they can be."""
    if first is None or last is None or moment(first) == moment(last):
        return when(last if first is None else first)
    start, end = as_datetime(first), as_datetime(last)
    day = "" if start.date() == end.date() else f"{end:%Y-%m-%d} "
    return f"{start:%Y-%m-%d %H:%M:%S} to {day}{end:%H:%M:%S} UTC"


def cause_label(cause: str) -> str:
    """Why a node ran again, in a few words that need no knowledge of LangGraph."""
    return _CAUSES.get(cause, cause)
