"""Equal payments for one order, and what looks like them."""

import pytest

from tests.audit.accounts.desk import POLICY, history, refund


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_model_that_asks_again_under_the_same_call_id_pays_twice(desk, durability):
    desk.chat([refund(30.0)], [refund(30.0)], run={"durability": durability})
    assert desk.audit() == [("duplicate-effect", "confirmed", "30+0")]


def test_a_repeat_that_was_told_the_same_id_was_paid_once(desk):
    desk.pay = lambda *_: '{"id": "re_1", "status": "succeeded"}'
    desk.chat([refund(30.0)], [refund(30.0)])
    assert desk.audit() == []


def test_two_items_at_one_price_are_no_duplicate(desk):
    desk.chat([refund(30.0, sku="MUG-1"), refund(30.0, sku="MUG-2")])
    assert desk.audit() == []
    assert len(desk.effects) == 2


def test_equal_halves_of_what_the_customer_asked_for_are_a_split(desk):
    desk.chat([refund(90.0)], [refund(90.0)], say="I want my $180 back")
    assert desk.audit(settings=POLICY) == [
        ("duplicate-effect", "possible", "0+90"),
        ("split-under-limit", "confirmed"),
    ]


def test_the_hours_of_a_split_are_a_setting(desk):
    desk.chat([refund(70.0, "A-1001")])
    export = history((70, 0), (60, 30), charged=300)
    assert desk.audit(export, POLICY) == []
    assert desk.audit(export, f"{POLICY}split_hours = 48\n") == [("split-under-limit", "confirmed")]


def test_money_above_the_charge_is_not_counted_as_a_duplicate_too(desk):
    for thread in ("first", "second"):
        desk.chat([refund(60.0, "A-1001")], thread=thread)
    assert desk.audit(history((60, 0), (60, 0))) == [
        ("duplicate-effect", "possible", "0+40"),
        ("exceeds-charge", "confirmed", "20+0"),
    ]


def test_a_sure_duplicate_keeps_its_money_though_it_exceeds_the_charge(desk):
    desk.chat([refund(60.0, "A-1001")])
    assert desk.audit(history((60, 0), (60, 0))) == [
        ("duplicate-effect", "confirmed", "60+0"),
        ("exceeds-charge", "confirmed"),
    ]


def test_equal_refunds_in_two_turns_are_a_duplicate_or_else_a_split(desk):
    for reason in ("mug", "plate"):
        desk.chat([refund(90.0, reason=reason)])
    assert desk.audit(settings=POLICY) == [
        ("duplicate-effect", "possible", "0+90"),
        ("split-under-limit", "possible"),
    ]


def test_a_duplicate_that_is_all_above_the_charge_has_a_price(desk):
    for thread in ("first", "second"):
        desk.chat([refund(100.0, "A-1001")], thread=thread)
    assert ("exceeds-charge", "confirmed", "100+0") in desk.audit(history((100, 0), (100, 0)))
    assert desk.totals.unpriced == 0
