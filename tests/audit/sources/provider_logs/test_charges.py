"""Stripe's Dashboard exports, and the charges in an export."""

from decimal import Decimal

from tests.audit.sources.provider_logs.logs import read
from twice_audit.model.base import Money
from twice_audit.model.provider import RejectedRow

HISTORY = """id,Type,Source,Amount,Fee,Net,Currency,Created (UTC),Description
txn_1,charge,ch_1,80.00,2.62,77.38,usd,2026-03-01 09:00,Order A-1001 for kim77@example.com
txn_2,refund,ch_1,-20.00,0.00,-20.00,usd,2026-03-02 09:00,REFUND FOR CHARGE
txn_3,payment_refund,pyr_1,-5.00,0.00,-5.00,usd,2026-03-03 09:00,
txn_4,refund_failure,ch_1,20.00,0.00,20.00,usd,2026-03-04 09:00,
txn_5,payment_failure_refund,pyr_2,-9.00,0.00,-9.00,usd,2026-03-05 09:00,
"""
PAYMENTS = """id,Created date (UTC),Amount,Amount Refunded,Currency,Status,Customer ID
ch_1,2026-03-01 09:00:00,"1,080.00",20.50,usd,Paid,cus_1
ch_2,2026-03-01 10:00:00,15.00,0.00,usd,Failed,cus_2
ch_3,2026-03-01 11:00:00,15.00,some,usd,Paid,cus_3
ch_4,2026-03-01 12:00:00,15.00,,usd,Paid,cus_4
"""


def test_a_refunds_source_is_its_id_or_its_charge(tmp_path):
    charge, of_a_charge, own, failure, bounced = read(tmp_path, HISTORY)
    assert (charge.charge.id, charge.charge.money.amount) == ("ch_1", 80)
    assert charge.charge.references == ("A-1001",)
    assert (of_a_charge.subject, of_a_charge.has_id, of_a_charge.money.amount) == (
        "ch_1",
        False,
        20,
    )
    assert (own.id, own.subject, own.status) == ("pyr_1", None, "done")
    assert (failure.status, failure.subject) == ("reversal", "ch_1")
    assert bounced.charge is None


def test_payments_are_charges_with_the_sum_of_their_refunds(tmp_path):
    paid, failed, damaged, blank = read(tmp_path, PAYMENTS)
    assert paid.charge.money == Money(Decimal(1080), "USD")
    assert (paid.charge.refunded, paid.charge.customer) == (Decimal("20.50"), "cus_1")
    assert failed.charge is None
    assert blank.charge.refunded is None
    assert isinstance(damaged, RejectedRow)
