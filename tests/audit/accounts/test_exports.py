"""Exports that name less than the order and the charge of each refund."""

import pytest

from tests.audit.accounts.desk import back, bounced, payments, refund, report, timed_out
from twice_report.overview import headline


@pytest.mark.parametrize(
    ("refunded", "found"),
    [
        (30, []),
        (45, []),
        (60, [("duplicate-effect", "possible", "0+30")]),
        (0, [("never-paid", "possible", "0+30")]),
        (115, [("exceeds-charge", "confirmed", "15+0")]),
    ],
)
def test_the_payments_export_has_only_sums(desk, refunded, found):
    desk.chat([refund(30.0)])
    assert desk.audit(payments(refunded)) == found
    assert desk.paid == refunded


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        ([back(5, 70)], []),
        ([back(5, 80)], [("exceeds-charge", "confirmed", "10+0")]),
        ([back(5, 9, "A-2002"), back(9, 9, "A-2002")], [("duplicate-effect", "possible", "0+9")]),
        ([back(5, 9, "A-2002"), back(9, 9, "A-3003")], []),
        ([back(5, 30, "A-2002"), bounced(9, 30)], [("never-paid", "confirmed", "30+0")]),
    ],
)
def test_a_report_with_no_ids_is_read_by_its_descriptions(desk, rows, found):
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(report(back(0, 30), *rows)) == found


@pytest.mark.parametrize(
    ("later", "found"),
    [([], [("never-paid", "confirmed", "9+0")]), ([back(20, 9, "A-2002")], [])],
)
def test_a_refund_by_hand_that_failed_is_owed_until_it_is_paid(desk, later, found):
    desk.chat([refund(30.0, "A-1001")])
    rows = back(0, 30), back(5, 9, "A-2002"), bounced(9, 9, "A-2002"), *later
    assert desk.audit(report(*rows)) == found


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        ([back(5, 30, None)], []),
        ([back(-5, 30, None), back(5, 30, None)], [("never-paid", "possible", "0+30")]),
        ([back(5, 30, "A-2002")], [("never-paid", "confirmed", "30+0")]),
    ],
)
def test_a_refund_that_names_no_order_clears_a_debt_only_by_a_rare_amount(desk, rows, found):
    desk.pay = timed_out
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(report(*rows)) == found


@pytest.mark.parametrize(("amount", "certainty"), [(-12, "confirmed"), (-30, "possible")])
def test_a_row_that_cannot_be_read_casts_doubt_only_on_its_own_amount(desk, amount, certainty):
    desk.pay = timed_out
    desk.chat([refund(30.0, "A-1001")])
    ((rule, found, _),) = desk.audit(f"{report()}\ntxn_9,soon,usd,{amount},refund,")
    assert (rule, found) == ("never-paid", certainty)


@pytest.mark.parametrize(
    ("customer", "found"), [("cus_1", [("duplicate-effect", "possible", "0+30")]), ("cus_2", [])]
)
def test_a_charge_that_names_no_order_is_found_by_its_customer(desk, customer, found):
    desk.chat([refund(30.0)], say="I am cus_1")
    export = payments(60).replace("order (metadata)", "Customer ID").replace("A-1", customer)
    assert desk.audit(export) == found


@pytest.mark.parametrize(
    ("customer", "found"), [("cus_1", []), ("cus_2", [("never-paid", "confirmed", "30+0")])]
)
def test_a_debt_is_cleared_only_by_a_refund_to_that_customer(desk, customer, found):
    desk.pay = timed_out
    desk.chat([refund(30.0, "B-7")], say="I am cus_1")
    export = report((5, -30, "refund", customer)).replace("description", "customer_id")
    assert desk.audit(export) == found


@pytest.mark.parametrize(
    ("customer", "found"), [("cus_1", [("duplicate-effect", "possible", "0+30")]), ("cus_2", [])]
)
def test_a_refund_with_no_charge_is_placed_by_its_customer(desk, customer, found):
    desk.chat([refund(30.0, "B-7")])
    export = report((0, -30, "refund", "cus_1"), (5, -30, "refund", customer))
    assert desk.audit(export.replace("description", "customer_id")) == found


def test_a_call_that_has_only_its_charge_is_matched_to_a_record_that_has_only_its_order(desk):
    desk.chat([refund(30.0, "ch_3Nq81")])
    assert desk.audit(report(back(0, 30))) == []
    assert [len(effect.matches) for effect in desk.effects] == [1]


@pytest.mark.parametrize(
    ("failure", "certainty", "excess"),
    [
        (bounced(9, 30, None), "possible", "0+30"),
        (bounced(9, 30, "A-2002"), "confirmed", "30+0"),
        (bounced(-3, 30, None), "confirmed", "30+0"),
    ],
)
def test_a_failure_that_names_no_refund_may_be_of_a_repeat_before_it(
    desk, failure, certainty, excess
):
    desk.chat([refund(30.0, "A-1001")])
    others = back(-6, 30, "A-2002"), back(-5, 30, "A-3003")
    found = desk.audit(report(*others, back(-0.01, 30), back(0, 30), failure))
    assert [each[1:] for each in found if each[0] == "duplicate-effect"] == [(certainty, excess)]
    assert any(effect.may_have_failed for effect in desk.effects) == (certainty == "possible")


def test_a_refund_that_may_have_failed_is_not_surely_above_the_charge(desk):
    desk.chat([refund(100.0, "A-1001")])
    rows = back(0, 100), back(1, 100, "A-2002"), bounced(9, 100, None), back(20, 60)
    assert desk.audit(report(*rows)) == [("exceeds-charge", "possible", "0+60")]
    assert "(100.00 USD) may hide a debt" in headline(desk.totals).caveat


def test_a_failure_is_tied_to_its_refund_by_the_customer(desk):
    desk.chat([refund(30.0, "B-7")])
    rows = (0, -30, "refund", "cus_1"), (1, -30, "refund", "cus_2")
    export = report(*rows, (9, 30, "refund_failure", "cus_1"))
    found = desk.audit(export.replace("description", "customer_id"))
    assert found == [("never-paid", "confirmed", "30+0")]


@pytest.mark.parametrize(
    ("refunded", "found"), [(30, []), (0, [("never-paid", "possible", "0+30")])]
)
def test_a_charges_sum_shows_the_units_of_a_bare_figure(desk, refunded, found):
    desk.pay = lambda *_: "Done"
    desk.chat([{"order_id": "A-2", "amount": 900}], thread="other")
    desk.chat([{"order_id": "A-1", "amount": 3000}])
    assert desk.audit(payments(refunded).replace("9.00,0.00", "9.00,9.00")) == found
    assert desk.paid == refunded + 9
