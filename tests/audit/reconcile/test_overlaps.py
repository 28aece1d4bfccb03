"""A refund counts once however many rows show it, and not at all if it failed."""

import json
from itertools import permutations

import pytest

from tests.audit.reconcile.exports import (
    clock,
    plain_log,
    stripe_balance,
    stripe_event,
    stripe_list,
    stripe_refund,
    table,
)

MAPPING = 'kind = "refund"\ncolumns = { created = "When", amount = "Sum" }\ncurrency = "USD"'


def test_two_refunds_seen_in_four_formats_are_two_in_any_order(desk):
    desk.refund("return-99", None, "re_2")
    both = stripe_refund("re_1"), stripe_refund("re_2")
    renamed = [refund | {"charge": "return-99"} for refund in both]
    logs = stripe_list(*both), stripe_balance(*both), stripe_balance(*both, with_ids=True)
    for chosen in permutations((*logs, plain_log(*renamed)), 2):
        result = desk.audit(*chosen)
        assert (result.records, result.delivered) == (2, {"return-99": (2, 2)}), chosen


def test_equal_rows_with_no_id_are_several_in_one_file_and_the_same_in_another(desk):
    desk.refund("return-1", "")
    row = {"When": clock(stripe_refund("")["created"]), "Sum": "42.00"}
    assert desk.audit(table([row] * 2), table([row] * 3), each=MAPPING).records == 3


def test_two_providers_may_use_one_id(desk):
    desk.refund("return-1", "1")
    logs = (plain_log(stripe_refund("1", subject)) for subject in ("return-1", "return-2"))
    assert desk.audit(*logs).records == 2


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("shown_by", ["list", "event", "balance"])
def test_a_refund_that_later_failed_does_not_count(desk, shown_by, is_first):
    desk.refund("return-1", "re_1", thread="first")
    desk.refund("return-1", "re_2", thread="second")
    one, two = stripe_refund("re_1"), stripe_refund("re_2")
    failed = one | {"status": "failed"}
    later = {
        "list": stripe_list(failed),
        "event": json.dumps(stripe_event("refund.failed", failed)),
        "balance": stripe_balance(
            stripe_refund("re_1", ago=-9999, category="refund_failure"), with_ids=True
        ),
    }[shown_by]
    result = desk.audit(*[later, stripe_list(one, two)][:: 1 if is_first else -1])
    assert (result.records, result.delivered) == (1, {"return-1": (1, 1)})
    assert not result.findings("not-at-provider")


@pytest.mark.parametrize(("refunds", "left", "gaps"), [(1, 0, 0), (2, 2, 1)])
def test_a_failure_with_no_id_takes_back_a_refund_only_if_that_is_certain(
    desk, refunds, left, gaps
):
    desk.refund("return-1", "", amount="1.00")
    made = [stripe_refund(f"re_{n}", ago=9999) for n in range(refunds)]
    result = desk.audit(stripe_balance(*made, stripe_refund("x", category="refund_failure")))
    assert (result.records, len(result.gaps("does not say which"))) == (left, gaps)


def test_control_totals_account_for_every_row(desk):
    desk.refund("return-1", "re_1")
    paid = stripe_refund("re_1")
    others = (
        stripe_refund("ch_1", amount=10000, category="charge"),
        stripe_refund("re_2", "ch_2", amount=500, currency="eur"),
        stripe_refund("8.8E+15", amount=700),
    )
    [log] = desk.audit(stripe_balance(paid, paid, *others, with_ids=True)).logs
    assert log == {
        "file": "log0",
        "format": "Stripe balance report",
        "read": {"rows": 5, "sums": {"EUR": "5.00", "USD": "191.00"}},
        "skipped": {"rows": 2, "sums": {"USD": "142.00"}},
        "rejected": {"rows": 1, "sums": {"USD": "7.00"}},
        "matched": {"rows": 1, "sums": {"USD": "42.00"}},
        "ambiguous": {"rows": 0, "sums": {}},
        "unmatched": {"rows": 1, "sums": {"EUR": "5.00"}},
        "notes": [],
    }
