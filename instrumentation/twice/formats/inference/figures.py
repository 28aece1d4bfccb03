"""Amounts as apps write them: 12.5, "1.234,50 €" or "USD 12"."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

# ISO 4217's code for no currency.
UNSTATED = "XXX"
CODES = frozenset(
    """
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN
    BZD CAD CDF CHF CLF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL
    GHS GIP GMD GNF GTQ GYD HKD HNL HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW
    KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN
    NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK
    SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYI UYU
    UYW UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG
    """.split()  # noqa: SIM905
)
# The currencies that do not have two decimals.
DECIMALS = {
    code: decimals
    for decimals, codes in (
        (0, "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"),
        (3, "BHD IQD JOD KWD LYD OMR TND"),
        (4, "CLF UYW"),
    )
    for code in codes.split()
}
_SIGNS = {
    "$": "USD", "US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD",
    "HK$": "HKD", "S$": "SGD", "MX$": "MXN", "R$": "BRL", "€": "EUR", "£": "GBP", "₹": "INR",
    "₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS", "₦": "NGN", "ZŁ": "PLN", "円": "JPY",
    "元": "CNY", "¥": UNSTATED, "KR": UNSTATED, "DOLLARS": "USD", "EURO": "EUR", "EUROS": "EUR",
    UNSTATED: UNSTATED,
}  # fmt: skip
_WRITTEN = re.compile(
    r"([-+]?)([^\d\s.,+-]{0,3})\s?(-?)([0-9](?:[0-9.,'\s]{0,24}[0-9])?)\s?([^\d\s.,]{0,7})"
)
_PLAIN = re.compile(r"[0-9]{1,18}(\.[0-9]{1,18})?")
_THOUSANDS = re.compile(r"[0-9]+|[1-9][0-9]{0,2}([.,'\s])(?:[0-9]{2,3}\1)*[0-9]{3}")


class Figure(NamedTuple):
    number: Decimal
    # The one that was written with it, which puts it in major units.
    currency: str | None = None

    def __str__(self) -> str:
        return f"{self.number:f} {self.currency}" if self.currency else f"{self.number:f}"


@lru_cache(maxsize=32)
def read_figure(text: str) -> Figure | None:
    if not (found := _WRITTEN.fullmatch(text)):
        return None
    sign, before, inner_sign, digits, after = found.groups()
    currency = None
    if before or after:
        # "INR-2041" is sooner an id.
        is_id = before.isalpha() and (inner_sign or text.isalnum())
        currency = None if is_id else currency_code(after or before)
        if not currency or (before and after and not currency_code(before)):
            return None
    if (number := _number(digits, currency)) is None:
        return None
    return Figure(-number if "-" in (sign, inner_sign) else number, currency)


def currency_code(text: str) -> str | None:
    text = text.upper()
    return text if text in CODES else _SIGNS.get(text)


def _number(digits: str, currency: str | None) -> Decimal | None:
    # "1.250 €" is over a thousand, and 1.250 KWD is not.
    has_three = currency and DECIMALS.get(currency) != 3 and _THOUSANDS.fullmatch(digits)
    if _PLAIN.fullmatch(digits) and not (has_three and currency != "USD"):
        return Decimal(digits)
    whole, fraction = digits, ""
    if (mark := max(digits.rfind("."), digits.rfind(","))) >= max(len(digits) - 3, 0):
        whole, fraction = digits[:mark], digits[mark + 1 :]
    if not _THOUSANDS.fullmatch(whole) or not (currency or fraction.isdecimal()):
        return None
    plain = re.sub(r"\D", "", whole) + f".{fraction}" * bool(fraction)
    return Decimal(plain) if _PLAIN.fullmatch(plain) else None
