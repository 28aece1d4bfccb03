"""What the provider paid, against what was asked for."""

import pytest

from tests.audit.reconcile.exports import (
    adyen_refund,
    plain_log,
    stripe_balance,
    stripe_list,
    stripe_refund,
    table,
)

RULE = "provider-amount-differs"
STATED = "complete_from = 2020-01-01\ncomplete_to = 2200-01-01"


def shown(result):
    effect = result.effects["return-1"]
    return f"{effect['amount']} {effect['currency']}"


@pytest.mark.parametrize(
    ("change", "paid", "says"),
    [
        ({"amount": 420000}, "4200.00 USD", "4,158.00 USD too much"),
        ({"amount": 4199}, "41.99 USD", "0.01 USD too little"),
        ({"currency": "eur"}, "42.00 EUR", "paid 42.00 EUR"),
    ],
)
def test_another_amount_or_currency_is_critical_and_is_what_is_shown(desk, change, paid, says):
    desk.refund("return-1", "re_1")
    result = desk.audit(stripe_list(stripe_refund("re_1", **change)))
    assert result.grades(RULE) == [("critical", "confirmed", ["return-1"])]
    assert says in result.findings(RULE)[0]["message"]
    assert shown(result) == paid


def test_a_duplicate_costs_what_the_provider_paid(desk):
    desk.refund("return-1", "re_1", thread="first")
    desk.refund("return-1", "re_2", thread="second")
    result = desk.audit(stripe_list(*(stripe_refund(id, amount=9900) for id in ("re_1", "re_2"))))
    assert result.findings("duplicate-effect")[0]["excess"]["USD"]["confirmed"] == "99.00"
    # And the first payment was 57.00 more than was asked for.
    assert result.excess == {"USD": {"confirmed": "156.00", "possible": "0.00"}}


@pytest.mark.parametrize(
    ("ago", "grade"), [(0, ("critical", "confirmed")), (9 * 86_400, ("warning", "possible"))]
)
def test_a_record_with_only_the_subject_may_be_another_payment(desk, ago, grade):
    desk.refund("return-1", "")
    result = desk.audit(plain_log(stripe_refund("re_1", "return-1", 500, ago)))
    assert result.grades(RULE) == [(*grade, ["return-1"])]


def test_a_request_takes_the_record_of_its_own_amount(desk):
    desk.refund("return-1", "")
    records = stripe_refund("re_0", "return-1", 500, ago=5), stripe_refund("re_1", "return-1")
    result = desk.audit(plain_log(*records))
    assert (result.findings(RULE), shown(result)) == ([], "42.00 USD")


@pytest.mark.parametrize("asked", ["42", "-42.00", "41.996", "42.000000000000004"])
def test_signs_and_rounding_are_no_difference(desk, asked):
    desk.refund("return-1", "re_1", amount=asked)
    assert not desk.audit(stripe_list(stripe_refund("re_1"))).findings(RULE)


def converted(*ids, **more):
    return stripe_balance(*(stripe_refund(id, amount=3871, currency="eur") for id in ids), **more)


def test_a_refund_booked_in_the_accounts_currency_is_the_same_refund(desk):
    desk.refund("return-1", None, "re_2")
    result = desk.audit(converted("re_1", "re_2", with_ids=True))
    assert (result.findings(RULE), shown(result)) == ([], "42.00 USD")
    assert result.excess == {"USD": {"confirmed": "42.00", "possible": "0.00"}}


def test_a_converted_row_with_no_id_is_neither_missing_nor_an_orphan(desk):
    desk.refund("return-1", "re_1")
    result = desk.audit(converted("re_1"), each=STATED)
    assert not result.findings("not-at-provider") + result.findings("orphan-record")
    assert result.gaps("does not settle it") == [["return-1"]]


def test_another_export_shows_what_a_converted_row_hides(desk):
    desk.refund("return-1", "re_1")
    logs = converted("re_1", with_ids=True), stripe_list(stripe_refund("re_1", amount=5000))
    assert "paid 50.00 USD" in desk.audit(*logs).findings(RULE)[0]["message"]


@pytest.mark.parametrize(("parts", "alarms"), [(1, 0), (3, 0), (4, 1)])
def test_instalments_add_up_and_may_still_be_to_come(desk, parts, alarms):
    desk.refund("return-1", "re_1")
    row = adyen_refund("re_1", amount="14.00", type="RefundedInstallment")
    result = desk.audit(table([row] * parts), each=STATED)
    assert (len(result.findings(RULE)), result.findings("not-at-provider")) == (alarms, [])
    assert result.logs[0]["matched"]["sums"] == {"USD": f"{14 * parts}.00"}
    assert shown(result) == ("56.00 USD" if alarms else "42.00 USD")
