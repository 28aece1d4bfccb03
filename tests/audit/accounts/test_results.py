"""What a call's result says was paid, or is owed."""

import pytest

import twice
from tests.audit.accounts.desk import history, refund


@pytest.mark.parametrize(
    ("result", "is_owed"),
    [
        ("Error: card_declined", True),
        ('{"success": false, "code": "timeout"}', True),
        ('{"refund": {"status": "declined"}}', True),
        ("Unable to reach the payment provider", True),
        ("Error: the request timed out. Please escalate to a human.", True),
        ("Card was declined; a manager should review this", True),
        ("Sorry, they turned this refund down.", True),
        ("Declined: outside the return window", False),
        ("Error: approval timed out", False),
        ("This order is not eligible for a refund", False),
        ("Error: order not found", False),
        ("Error: charge_already_refunded", False),
        ('{"status": "pending_approval"}', False),
    ],
)
def test_only_a_failure_to_pay_is_money_owed(desk, result, is_owed):
    desk.pay = lambda *_: result
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(history()) == [("never-paid", "confirmed", "30+0")] * is_owed


@pytest.mark.parametrize(
    "result", ["OK", "Refunded $30.00 (delivery failed)", '{"status": "pending", "error": null}']
)
def test_a_success_is_known_however_it_is_worded(desk, result):
    desk.pay = lambda *_: result
    desk.chat([refund(30.0, currency="USD")])
    assert desk.audit() == []
    assert [effect.delivered.min for effect in desk.effects] == [1]


def test_a_refund_that_the_journal_saw_refused_is_owed_until_it_is_paid(desk):
    outcomes = ["refused", "applied"]

    def declared(order, amount):
        with twice.effect("refund", order, key=order, amount=amount, currency="USD") as sent:
            getattr(sent, outcomes.pop(0))()
        return "See the provider"

    desk.pay, found = declared, []
    for thread in ("first", "second"):
        twice.instrument(journal=desk.folder / "journal")
        try:
            desk.chat([refund(30.0)], thread=thread)
        finally:
            twice.uninstrument()
        found.append(desk.audit())
    assert found == [[("never-paid", "possible", "0+30")], []]


@pytest.mark.parametrize(
    ("paid", "found"), [([(30, 0)], []), ([], [("never-paid", "possible", "0+30")])]
)
def test_the_export_settles_a_result_in_unknown_words(desk, paid, found):
    desk.pay = lambda *_: "Hyvitys on käsitelty"
    desk.chat([refund(30.0, "A-1001")])
    assert desk.audit(history(*paid)) == found


def test_a_refund_that_the_provider_calls_failed_was_not_paid(desk):
    said = iter(['{"id": "re_1", "status": "failed"}', '{"id": "re_2", "status": "succeeded"}'])
    desk.pay = lambda *_: next(said)
    desk.chat([refund(30.0)], [refund(30.0)])
    assert desk.audit() == []
