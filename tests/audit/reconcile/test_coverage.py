"""What a log's silence proves of a lost request."""

import io
import zipfile

import pytest

from tests.audit.reconcile.exports import (
    adyen_refund,
    clock,
    plain_log,
    stripe_event,
    stripe_list,
    stripe_refund,
    table,
)

DAY = 86_400
OPEN, SETTLED = (1, 2), (1, 1)


@pytest.fixture
def desk(desk):
    """The first try was paid as re_1. The second was lost, and never made again."""
    desk.refund("return-1", "re_1", thread="first")
    desk.refund("return-1", None, thread="second")
    return desk


def other(days):
    return stripe_refund(f"re_x{days}", f"ch_{days}", 100, ago=-days * DAY)


def zipped(*logs):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for number, log in enumerate(logs):
            archive.writestr(f"{number}.csv", log)
    return [file.getvalue()]


WAYS = pytest.mark.parametrize("given", [lambda *logs: logs, lambda *logs: ["".join(logs)], zipped])


def test_a_log_that_ends_before_a_lost_request_leaves_it_open(desk):
    paid = stripe_refund("re_1")
    assert desk.audit(stripe_list(paid, other(-1))).delivered["return-1"] == OPEN
    assert desk.audit(stripe_list(other(1), paid)).delivered["return-1"] == SETTLED


def test_a_clock_that_is_slightly_ahead_does_not_carry_the_log_past_it(desk):
    paid = stripe_refund("re_1", ago=-1)
    assert desk.audit(stripe_list(paid, other(-1))).delivered["return-1"] == OPEN


def test_a_refresh_settles_it_once_the_log_has_grown_past_it(desk):
    rows = other(-1), stripe_refund("re_1")
    assert desk.audit(plain_log(*rows)).delivered["return-1"] == OPEN
    assert desk.audit(plain_log(*rows, other(1))).delivered["return-1"] == SETTLED


@WAYS
@pytest.mark.parametrize("export", [plain_log, stripe_list])
def test_a_hole_between_two_exports_leaves_it_open(desk, export, given):
    logs = export(stripe_refund("re_1"), other(-1)), export(other(3), other(2))
    assert desk.audit(*given(*logs)).delivered["return-1"] == OPEN


def test_an_event_about_an_old_refund_does_not_make_the_export_begin_earlier(desk):
    refunds = stripe_refund("re_1"), other(-9), other(1)
    later = {"created": other(1)["created"]}
    events = (stripe_event("refund.updated", refund) | later for refund in refunds)
    assert desk.audit(stripe_list(*events)).delivered["return-1"] == OPEN


def batch(number, *days, paid=False):
    rows = [adyen_refund(f"X{day}", f"P{day}", "1.00", -day * DAY, batch=number) for day in days]
    return table(rows + [adyen_refund("re_1", batch=number)] * paid)


@WAYS
@pytest.mark.parametrize(
    ("later", "expected"),
    [((5, 1, 2), OPEN), ((5, 1, 9), SETTLED), ((6, 1, 9), OPEN)],
    ids=["not yet settled", "next batch", "a batch is missing"],
)
def test_settlement_batches_must_follow_on_until_it_would_be_settled(desk, given, later, expected):
    logs = batch(4, -2, paid=True), batch(*later)
    assert desk.audit(*given(*logs)).delivered["return-1"] == expected


@pytest.mark.parametrize(("days", "expected"), [((), OPEN), ((-1,), SETTLED)])
def test_a_batch_may_begin_between_a_try_and_its_retry(desk, days, expected):
    desk.refund("return-2", None, "re_2", amount="7.00")
    older = [adyen_refund("X", "P9", "1.00", -day * DAY) for day in days]
    log = table([*older, adyen_refund("re_2", "P2", "7.00")])
    assert desk.audit(log).delivered["return-2"] == expected


def test_a_refund_from_the_end_of_a_stated_period_may_be_in_the_next_batch(desk):
    def grades(days):
        end = clock(other(days)["created"])
        result = desk.audit(batch(4, -2), each=f"complete_from = 2020-01-01\ncomplete_to = {end}")
        return [grade[:2] for grade in result.grades("not-at-provider")]

    assert (grades(1), grades(9)) == ([("warning", "possible")], [("critical", "confirmed")])
