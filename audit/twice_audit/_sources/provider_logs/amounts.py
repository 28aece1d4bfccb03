"""Money as logs and spreadsheets spell it. No amount passes through a float."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache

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
        self._table = table
        self._stated = decimal_mark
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
        number = self._number(row, _decimals(code))
        if currency in _NO_VALUE and not sign:
            raise ValueError(f"the amount {quoted(amount)} has no currency")
        if not _CURRENCY_CODE.fullmatch(code):
            raise ValueError(f"{quoted(code)} is not a currency code such as USD")
        if sign and sign.upper() != code and sign not in _signs(code):
            raise ValueError(f"{quoted(amount)} is not an amount in {code}")
        return Money(number, code)

    @property
    def has_asked(self) -> bool:
        return self.column.has_asked or "_has_three_decimals" in vars(self)

    def _number(self, row: Row, decimals: int) -> Decimal:
        """What reads two ways has three digits after its mark, so the currency bears on it."""
        cell = row.cells["amount"]
        if decimals == 2 or len(values := spellings(cell)) < 2:
            return self.column.read(row)
        small, large = sorted(values, key=abs)
        if decimals == 0:
            # 5,000 yen is five only in a column that pads every amount to three decimals.
            is_padded = small == int(small) and self._has_three_decimals
            return self.column.read(row) if is_padded else large
        number = self.column.read(row, usual="." if "." in cell else None)
        if number == large and not self._stated:
            # Rows in other currencies do not show that this one was written with no decimals.
            raise self.column.question(row, "the currency has three decimals")
        return number

    @cached_property
    def _has_three_decimals(self) -> bool:
        cells = (row.cells.get("amount", "") for row in self._table.rows())
        sure = (value for values in map(spellings, cells) if len(values) == 1 for value in values)
        return any(value.as_tuple().exponent == -3 for value in sure)


def spellings(text: str) -> set[Decimal]:
    """The numbers that a cell may mean."""
    return set(_readings(text).values())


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


_decimals = lru_cache(maxsize=256)(get_currency_precision)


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
