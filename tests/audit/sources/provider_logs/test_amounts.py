from decimal import Decimal

import pytest
from babel.numbers import format_currency
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.audit.sources.provider_logs.logs import read_rows
from twice_audit.model.base import Money
from twice_audit.model.errors import AuditError


@pytest.mark.parametrize(
    ("amount", "currency", "expected"),
    [
        ("1,234.50", "USD", "1234.50 USD"),
        ("1.234,50 €", "eur", "1234.50 EUR"),
        ("1\u202f234,5", "EUR", "1234.5 EUR"),
        ("CHF 1'234.50", "CHF", "1234.50 CHF"),
        ("₹12,34,567.00", "INR", "1234567 INR"),
        ("$42", "CAD", "42 CAD"),
        ("US$ .50", "USD", "0.50 USD"),
        ("42,00 kr.", "DKK", "42 DKK"),
        ("42.00 gbp", "", "42 GBP"),
        ("+4.2E+01", "USD", "42 USD"),
        ("0.125", "USD", "0.125 USD"),
        ("1.250", "KWD", "1.25 KWD"),
        ("1.234.567", "JPY", "1234567 JPY"),
        ("90071992547409.93", "USD", "90071992547409.93 USD"),
    ],
)
def test_spellings_of_money(tmp_path, amount, currency, expected):
    [record] = read_rows(tmp_path, {"amount": amount, "currency": currency})
    number, code = expected.split()
    assert record.money == Money(Decimal(number), code)


@settings(derandomize=True, deadline=None, database=None)
@given(
    amount=st.decimals(0, 10**10, places=2),
    locale=st.sampled_from(["en_US", "de_DE", "fr_FR", "en_IN", "pt_BR", "nl_NL"]),
)
def test_any_amount_survives_a_locales_format(tmp_path_factory, amount, locale):
    cells = {"amount": format_currency(amount, "EUR", locale=locale), "currency": "EUR"}
    [record] = read_rows(tmp_path_factory.getbasetemp(), cells)
    assert record.money == Money(amount, "EUR")


@pytest.mark.parametrize(("amount", "currency"), [("", "USD"), ("NULL", "NULL"), ("-", "")])
def test_a_row_with_no_amount_has_no_money(tmp_path, amount, currency):
    [record] = read_rows(tmp_path, {"amount": amount, "currency": currency})
    assert record.money is None


@pytest.mark.parametrize(
    ("amount", "currency", "reason"),
    [
        ("NaN", "USD", "is not a number"),
        ("1e999", "USD", "is not a number"),
        ("1,23,4", "USD", "is not a number"),
        ("9" * 41, "USD", "is not a number"),
        ("42k", "USD", "is not an amount in USD"),
        ("€42", "USD", "is not an amount in USD"),
        ("42", "", "has no currency"),
        ("$42", "", "is not a currency code such as USD"),
    ],
)
def test_money_that_is_not_certain_is_rejected(tmp_path, amount, currency, reason):
    [rejected] = read_rows(tmp_path, {"amount": amount, "currency": currency})
    assert rejected.reason.endswith(reason)


@pytest.mark.parametrize(("later", "expected"), [("7.50", "1.234"), ("7,50", "1234")])
def test_a_later_row_settles_the_decimal_mark(tmp_path, later, expected):
    first, _ = read_rows(tmp_path, {"amount": "1.234"}, {"amount": later})
    assert first.money.amount == Decimal(expected)


@pytest.mark.parametrize(
    ("amount", "currency", "other", "expected"),
    [
        ("5,000", "JPY", "7,25", "5000"),
        ("5.000", "JPY", "7.25", "5000"),
        ("5,250", "KRW", "7", "5250"),
        ("5,250", "JPY", "0,125", "5250"),
        ("5.000", "JPY", "1234.500", "5"),
        ("1.234", "KWD", "7.50", "1.234"),
        ("1,234", "KWD", "7,50", "1.234"),
    ],
)
def test_a_currencys_decimals_bear_on_the_mark(tmp_path, amount, currency, other, expected):
    first, _ = read_rows(tmp_path, {"amount": amount, "currency": currency}, {"amount": other})
    assert first.money == Money(Decimal(expected), currency)


def test_other_currencies_do_not_make_dinars_a_thousand_times_as_many(tmp_path):
    rows = {"amount": "1.234", "currency": "KWD"}, {"amount": "7,50"}
    with pytest.raises(AuditError, match=r"three decimals\. Set `decimal_mark`"):
        read_rows(tmp_path, *rows)
    assert read_rows(tmp_path, *rows, decimal_mark=",")[0].money.amount == 1234


def test_the_setting_settles_the_decimal_mark(tmp_path):
    [record] = read_rows(tmp_path, {"amount": "1,234"}, decimal_mark=".")
    assert record.money.amount == 1234


def test_an_unsettled_decimal_mark_is_never_guessed(tmp_path):
    message = r'row 2: "1,234" could be 1234 or 1\.234, and no other row .* `decimal_mark`'
    with pytest.raises(AuditError, match=message):
        read_rows(tmp_path, {"amount": "1,234"}, {"amount": "5"})
