"""`orphan-record`, `not-at-provider` and `paid-but-failed`, and what must not raise them."""

from contextlib import suppress

import pytest

import twice
from tests.audit.reconcile.exports import plain_log, stripe_list, stripe_refund
from tests.bench import chain

STATED = "complete_from = 2020-01-01\ncomplete_to = 2200-01-01"
SUBJECT = '[state]\nsubject = "item"'
HOUR = 3600


def around():
    """Refunds that have nothing to do with the runs, from before and after them."""
    return stripe_refund("re_a", "ch_a", 100, ago=HOUR), stripe_refund("re_z", "ch_z", 100, -HOUR)


@pytest.mark.parametrize(
    ("change", "count"), [({}, 1), ({"ago": HOUR}, 0), ({"ago": -HOUR}, 0), ({"kind": "charge"}, 0)]
)
def test_an_orphan_is_of_the_runs_time_and_kind(desk, change, count):
    desk.refund("return-1", "re_1")
    log = plain_log(stripe_refund("re_1", "return-1"), stripe_refund("re_2", "return-2", **change))
    assert len(desk.audit(log).findings("orphan-record")) == count


def test_no_record_is_an_orphan_while_a_thread_ran_unrecorded(desk):
    desk.refund("return-1", "re_1")
    twice.uninstrument()
    desk.refund("return-2", "re_2")
    log = stripe_list(stripe_refund("re_1"), stripe_refund("re_2", "ch_2"))
    assert not desk.audit(log).findings("orphan-record")
    assert not desk.audit(log, history_only=True).findings("orphan-record")


@pytest.mark.parametrize(
    ("each", "grade"), [(STATED, ("critical", "confirmed")), ("", ("warning", "possible"))]
)
@pytest.mark.parametrize("failed", [[], ["re_1"]])
def test_an_applied_request_that_the_log_lacks(desk, each, grade, failed):
    desk.refund("return-1", "re_1")
    log = stripe_list(*around(), *(stripe_refund(id, status="failed") for id in failed))
    assert desk.audit(log, each=each).grades("not-at-provider") == [(*grade, ["return-1"])]


def test_an_empty_log_that_is_stated_to_be_complete_lacks_everything(desk):
    desk.refund("return-1", "re_1")
    desk.refund("return-2", None)
    result = desk.audit(stripe_list(), each=STATED)
    assert result.grades("not-at-provider") == [("critical", "confirmed", ["return-1"])]
    assert result.delivered["return-2"] == (0, 0)


@pytest.mark.parametrize(
    ("sent", "log", "each"),
    [
        ({}, lambda: stripe_list(around()[0]), ""),
        ({}, lambda: stripe_list(around()[1]), ""),
        ({}, lambda: stripe_list(*around()), STATED.replace("2200", "2021")),
        ({}, lambda: stripe_list(*around(), has_more=True), STATED),
        ({}, lambda: plain_log(*around()) + "re_1,cut off", STATED),
        ({"kind": "notice", "amount": None}, lambda: stripe_list(*around()), STATED),
        ({"provider": "adyen"}, lambda: stripe_list(*around()), STATED),
    ],
    ids=["earlier", "later", "other period", "has_more", "damaged", "kind", "provider"],
)
def test_a_log_that_need_not_have_it_proves_nothing(desk, sent, log, each):
    desk.refund("return-1", "re_1", **sent)
    assert not desk.audit(log(), each=each).findings("not-at-provider")


def test_an_incomplete_list_is_a_gap_and_settles_no_lost_request(desk):
    desk.refund("return-1", None, "re_2")
    result = desk.audit(stripe_list(stripe_refund("re_2"), has_more=True))
    assert (result.delivered, result.gaps("has_more")) == ({"return-1": (1, 2)}, [[]])


def test_a_paid_refund_is_reported_until_its_failed_run_is_resumed(desk):
    graph, script = desk.refund("return-1", None, key="k")
    log = plain_log(stripe_refund("re_1", "return-1"))
    assert desk.audit(log).grades("paid-but-failed") == [("warning", "confirmed", ["return-1"])]
    script.append("re_1")
    desk.bench.invoke(graph, None, "return-1")
    assert not desk.audit(log).findings("paid-but-failed")


def test_a_later_turns_failure_is_not_the_refunds(desk):
    def fail(state):
        raise ValueError

    desk.refund("return-1", "re_1")
    with suppress(ValueError):
        desk.bench.invoke(chain(fail), {"item": "else"}, "return-1")
    assert not desk.audit(stripe_list(stripe_refund("re_1"))).findings("paid-but-failed")


def before_twice(desk):
    twice.uninstrument()
    desk.refund("return-1", None, "re_2", thread="twice")
    desk.refund("return-3", "re_3", thread="once")
    paid = {"re_1": "return-1", "re_2": "return-1", "re_3": "return-3"}
    return [stripe_refund(*item) for item in paid.items()]


@pytest.mark.parametrize("export", [plain_log, stripe_list])
def test_checkpoints_and_an_export_find_a_subject_paid_twice_and_its_thread(desk, export):
    result = desk.audit(export(*before_twice(desk)), more=SUBJECT, history_only=True)
    assert result.grades("duplicate-effect") == [("critical", "confirmed", ["twice"])]
    assert result.delivered == {"return-1": (2, 2), "return-3": (1, 1)}
    assert result.effects["return-1"]["requests"] == 0
    assert result.excess == {"USD": {"confirmed": "42.00", "possible": "0.00"}}


def test_with_no_setting_a_subject_paid_twice_is_still_remarked(desk):
    result = desk.audit(plain_log(*before_twice(desk)), history_only=True)
    assert result.grades("duplicate-effect") == [("warning", "possible", [])]
    assert result.excess == {"USD": {"confirmed": "0.00", "possible": "42.00"}}


def test_two_amounts_for_one_subject_may_both_be_rightful(desk):
    first, *others = before_twice(desk)
    result = desk.audit(plain_log(first | {"amount": 5}, *others), more=SUBJECT, history_only=True)
    assert result.grades("duplicate-effect") == [("warning", "possible", ["twice"])]


@pytest.mark.parametrize(("missing", "count"), [(2, 1), (3, 0)])
def test_a_later_requests_record_shows_that_the_log_was_exported_after(desk, missing, count):
    refunds = []
    for n in (1, 2, 3):
        refunds += [stripe_refund(f"re_{n}", f"ch_{n}")] * (n != missing)
        desk.refund(f"return-{n}", f"re_{n}")
    assert len(desk.audit(stripe_list(*refunds)).findings("not-at-provider")) == count


def test_a_subject_field_that_no_thread_has_is_a_gap(desk):
    log = plain_log(*before_twice(desk))
    result = desk.audit(log, more=SUBJECT.replace("item", "itme"), history_only=True)
    assert result.gaps("`itme`") == [[]]


def test_repeats_of_a_kind_that_the_app_never_asks_for_are_left_alone(desk):
    desk.refund("return-1", "re_1")
    charges = (stripe_refund(id, "plan-1", kind="charge") for id in ("ch_1", "ch_2"))
    assert not desk.audit(plain_log(*charges)).findings("duplicate-effect")
