"""Money as logs and spreadsheets spell it. No amount passes through a float."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_currency_precision, get_currency_symbol

from twice_audit._sources.provider_logs.conventions import Column
from twice_audit._sources.provider_logs.tables import Row, Table, keyword, quoted
from twice_audit.model.base import Money

_LONGEST_AMOUNT = 40
_CURRENCY_CODE = re.compile(r"[A-Z]{3,5}")
_NO_VALUE = {"", "-", "n/a", "na", "nan", "none", "null"}
_MINUS = re.compile(r"[-\u2212\u2013(]")
_PADDING = " +-\u2212\u2013()"
# A number, and whatever stands before and after it.
_PARTS = re.compile(r"(\D*?)((?:(?<![^\W\d])[.,])?\d(?:.*\d)?)(\D*)")


def _number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    mark = f"[{thousands_mark} '\u2019]"
    # Groups of two are India's lakhs and crores.
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
    return re.compile(rf"({whole})(?:[{decimal_mark}](\d+))?([eE][+-]?0?\d)?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class MoneyColumns:
    """A column of signed amounts, and the column of their currencies or the one that all have."""

    def __init__(self, table: Table, decimal_mark: str | None, currency: str | None) -> None:
        self._currency = currency or ""
        self.column = Column(
            table,
            "amount",
            _readings,
            holds="a number",
            show=str,
            setting="decimal_mark",
            stated=decimal_mark,
        )

    def read(self, row: Row) -> Money | None:
        """None for a row with no amount. Raises ValueError if the cells are damaged."""
        amount = row.cells.get("amount")
        currency = keyword(row.cells.get("currency") or self._currency)
        if not amount or (currency in _NO_VALUE and keyword(amount) in _NO_VALUE):
            return None
        _, _, sign = _parts(amount)
        code = (currency or sign).upper()
        number = self.column.read(row, usual=_usual_mark(code) if "." in amount else None)
        if currency in _NO_VALUE and not sign:
            raise ValueError(f"the amount {quoted(amount)} has no currency")
        if not _CURRENCY_CODE.fullmatch(code):
            raise ValueError(f"{quoted(code)} is not a currency code such as USD")
        if sign and sign.upper() != code and sign not in _signs(code):
            raise ValueError(f"{quoted(amount)} is not an amount in {code}")
        return Money(number, code)


def is_negative(text: str) -> bool:
    return _parts(text)[0]


@lru_cache(maxsize=4096)
def _parts(text: str) -> tuple[bool, str, str]:
    """Whether an amount is negative, its number, and its currency's sign or code."""
    parts = len(text) <= _LONGEST_AMOUNT and _PARTS.fullmatch(unicodedata.normalize("NFKC", text))
    if not parts:
        return False, "", ""
    around = parts[1] + parts[3]
    return bool(_MINUS.search(around)), parts[2], around.strip(_PADDING).rstrip(".")


@lru_cache(maxsize=4096)
def _readings(text: str) -> dict[str, Decimal]:
    negative, number, _ = _parts(text)
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if number and (match := pattern.fullmatch(number)):
            whole, fraction, exponent = match.groups("")
            digits = "".join(filter(str.isdigit, whole))
            readings[mark] = Decimal(f"{'-' * negative}{digits}.{fraction}{exponent}")
    return readings


@lru_cache(maxsize=256)
def _usual_mark(code: str) -> str | None:
    """1.250 is the ordinary way to write an amount in a currency with three decimals."""
    return "." if get_currency_precision(code) == 3 else None


@lru_cache(maxsize=256)
def _signs(code: str) -> set[str]:
    """A currency's signs, in English and in the countries that use it."""
    countries = get_global("all_currencies").get(code, ())
    signs = set()
    for name in ("en", "en_001", *(f"und_{country}" for country in countries)):
        with suppress(UnknownLocaleError):
            sign = get_currency_symbol(code, Locale.parse(name))
            signs.add(unicodedata.normalize("NFKC", sign).rstrip("."))
    return signs
