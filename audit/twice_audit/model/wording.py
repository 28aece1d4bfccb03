"""Numbers, money, times and lists, as findings put them."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from twice.formats.inference.figures import UNSTATED
from twice_audit.model.base import Money, decimals_of
from twice_audit.model.effects import Excess
from twice_audit.model.findings import Certainty, amounts

_MAX_LISTED = 5
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def plain_amount(amount: Decimal, currency: str) -> str:
    """With the currency's usual decimals, or more if the amount has them. Never rounded."""
    whole, _, fraction = f"{amount:f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals_of(currency), "0")
    return f"{whole}.{fraction}" if fraction else whole


def figure(value: Money) -> str:
    """For people, with its thousands set apart. Programs get `plain_amount`."""
    return f"{Decimal(plain_amount(value.amount, value.currency)):,f}"


def money(value: Money) -> str:
    """With the currency's code, since many share a sign."""
    return f"{figure(value)} {currency_name(value.currency)}"


def currency_name(code: str) -> str:
    return "(currency unknown)" if code == UNSTATED else code


def excess_words(excess: Sequence[Excess]) -> dict[str, Certainty]:
    """Such as "42.00 USD" and "perhaps 5.00 USD", each with its certainty. The sure come first."""
    words: dict[str, Certainty] = {money(m): "confirmed" for m in amounts(excess, "confirmed")}
    return words | {f"perhaps {money(m)}": "possible" for m in amounts(excess, "possible")}


def too_much(excess: Sequence[Excess]) -> str:
    """The end of a sentence about what was overpaid. Empty if nothing was."""
    sure = listed(map(money, amounts(excess, "confirmed")))
    unsure = listed(map(money, amounts(excess, "possible")))
    if sure:
        return f": {sure} too much" + f", and perhaps {unsure} more" * bool(unsure)
    return f": perhaps {unsure} too much" * bool(unsure)


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str]) -> str:
    """The distinct items as "a, b and c", cut short if they are many."""
    distinct = list(dict.fromkeys(items))
    if len(distinct) > _MAX_LISTED:
        distinct[_MAX_LISTED - 1 :] = [f"{len(distinct) - _MAX_LISTED + 1:,} more"]
    return " and ".join(filter(None, (", ".join(distinct[:-1]), *distinct[-1:])))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def as_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time // 1000)


def as_time(moment: datetime) -> int:
    """A moment with no zone is in UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(microseconds=1) * 1000


def moment(time: int) -> str:
    return f"{as_datetime(time):%Y-%m-%d %H:%M:%S} UTC"


def duration(nanoseconds: int) -> str:
    seconds = nanoseconds / 1e9
    for size, unit, least in ((86400, "days", 2), (3600, "h", 1), (60, "min", 1), (1, "s", 1)):
        if seconds >= size * least:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds * 1000, 1):g} ms"


def in_words(amounts: Iterable[Money]) -> str:
    return ", ".join(map(money, amounts))
