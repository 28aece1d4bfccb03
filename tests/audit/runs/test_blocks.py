"""A `twice.effect` block that writes to more than one route."""

import smtplib

import pytest

import twice
from tests.bench import RETRY, chain
from tests.instrumentation.capture.wire import Server, Smtp


@pytest.fixture
def audited(bench):
    """Runs the named parts in one block. `fail` raises the first time only."""

    def mail():
        with smtplib.SMTP("127.0.0.1", server.port, "localhost") as client:
            client.sendmail("desk@example.com", ["ann@example.com"], "Subject: Paid\n\nPaid.")

    def fail():
        parts["fail"] = int
        raise TimeoutError

    parts = {
        "mail": mail,
        "fail": fail,
        "notice": lambda: bench.provider.client.notice("order-1"),
        "keyed": lambda: bench.send("order-1", "refund:1"),
        "unkeyed": lambda: bench.send("order-1"),
    }

    def run(*names):
        def pay(state):
            with twice.effect("refund", "order-1", key="refund:1", amount=42, currency="USD"):
                for name in names:
                    parts[name]()

        bench.invoke(chain(pay, retry_policy=RETRY), {})
        return bench.audit()

    with Server(Smtp) as server:
        yield run


def test_a_run_that_stops_after_a_step_has_not_paid_and_repeats_the_step(audited):
    result = audited("notice", "fail", "keyed")
    assert result.delivered.pop("order-1") == (1, 1)
    assert list(result.delivered.values()) == [(2, 2)]
    repeated = result.finding("duplicate-effect")
    assert ("/notices" in repeated.message, repeated.certainty) == (True, "confirmed")


def test_a_step_that_is_made_once_is_no_effect(audited):
    result = audited("notice", "keyed")
    assert (result.delivered, result.verdict) == ({"order-1": (1, 1)}, "clean")


@pytest.mark.parametrize("order", ["mail fail keyed", "mail keyed fail", "keyed mail fail"])
def test_a_mail_is_an_effect_of_its_own(audited, order):
    assert audited(*order.split()).delivered == {"order-1": (1, 1), "mail": (2, 2)}


def test_a_mail_is_not_taken_for_the_payment(audited):
    assert audited("unkeyed", "fail", "mail").delivered == {"order-1": (2, 2), "mail": (1, 1)}


def test_a_write_after_the_effect_is_no_step(audited):
    result = audited("keyed", "notice", "fail")
    assert result.delivered["order-1"] == (1, 1)
    assert "/notices" in result.finding("duplicate-effect").message
