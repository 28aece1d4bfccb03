"""Which record is whose."""

import json
import random

import pytest

import twice
from tests.audit.reconcile.exports import (
    plain_log,
    stripe_balance,
    stripe_event,
    stripe_list,
    stripe_refund,
)
from tests.bench import chain

UNSETTLED = "does not settle it"


@pytest.mark.parametrize("ago", [0, 90, -3 * 3600, 9 * 3600])
@pytest.mark.parametrize("export", [stripe_list, plain_log])
def test_a_lost_responses_record_is_found_through_its_sibling(desk, export, ago):
    """The app never saw re_1 or ch_1, and the provider's clock may be far off."""
    desk.refund("return-99", None, "re_2")
    result = desk.audit(export(stripe_refund("re_1", ago=ago + 1), stripe_refund("re_2", ago=ago)))
    assert result.bases("return-99") == {"re_1": "subject", "re_2": "id"}
    assert len({r["request"] for r in result.effects["return-99"]["records"]} - {None}) == 2
    assert result.grades("duplicate-effect") == [("critical", "confirmed", ["return-99"])]
    assert result.excess == {"USD": {"confirmed": "42.00", "possible": "0.00"}}
    assert not result.findings("orphan-record")


def test_a_lost_request_with_no_record_beside_its_retrys_did_not_happen(desk):
    desk.refund("return-99", None, "re_2")
    assert desk.audit(stripe_list(stripe_refund("re_2"))).delivered == {"return-99": (1, 1)}


def test_two_rightful_partial_refunds_of_one_charge_are_no_duplicate(desk):
    desk.refund("return-1", None, "re_1")
    desk.refund("return-2", "re_2")
    result = desk.audit(stripe_list(stripe_refund("re_1"), stripe_refund("re_2")))
    assert result.delivered == {"return-1": (1, 1), "return-2": (1, 1)}


@pytest.mark.parametrize(("answers", "amount"), [(["re_1"], 4200), ([None, "re_1"], 500)])
def test_a_sibling_that_no_request_can_have_made_is_an_orphan(desk, answers, amount):
    desk.refund("return-1", *answers)
    result = desk.audit(stripe_list(stripe_refund("re_1"), stripe_refund("re_9", amount=amount)))
    assert result.delivered == {"return-1": (1, 1)}
    assert result.grades("orphan-record") == [("warning", "confirmed", [])]


def test_a_sibling_of_two_effects_with_lost_requests_is_a_gap_on_both(desk):
    desk.refund("return-1", None, "re_1")
    desk.refund("return-2", None, "re_2")
    result = desk.audit(stripe_list(*map(stripe_refund, ("re_1", "re_2", "re_3"))))
    assert result.delivered == {"return-1": (1, 2), "return-2": (1, 2)}
    assert result.gaps(UNSETTLED) == [["return-1"], ["return-2"]]
    assert not result.findings("orphan-record")
    assert result.logs[0]["ambiguous"] == {"rows": 1, "sums": {"USD": "42.00"}}


def test_a_crowd_of_equal_refunds_is_told_apart_by_charge(desk):
    chance, refunds, truth = random.Random(6), [], {}
    for n in range(90):
        lost, paid = chance.choice([(False, False), (True, False), (True, True), (True, True)])
        desk.refund(f"return-{n}", *[None] * lost, f"re_{n}")
        refunds += [stripe_refund(id, f"ch_{n}") for id in [f"re_{n}", f"re_x{n}"][: 1 + paid]]
        truth[f"return-{n}"] = (1 + paid, 1 + paid)
    result = desk.audit(stripe_list(*refunds, stripe_refund("re_hand", "ch_other")))
    assert result.delivered == truth
    assert len(result.findings("orphan-record")) == 1


def test_a_rival_that_has_its_own_record_is_no_rival(desk):
    desk.refund("return-1", None, "re_2")
    desk.refund("return-3", "")
    refunds = stripe_refund("re_1"), stripe_refund("re_2"), stripe_refund("re_3", "ch_3")
    result = desk.audit(stripe_list(*refunds))
    assert result.delivered["return-1"] == (2, 2)
    assert result.bases("return-3") == {"re_3": "amount-and-time"}


def test_amount_and_time_alone_make_a_duplicate_only_possible(desk):
    desk.refund("return-99", None, "re_2")
    result = desk.audit(stripe_balance(stripe_refund("re_1"), stripe_refund("re_2")))
    assert set(result.bases("return-99").values()) == {"amount-and-time"}
    assert result.grades("duplicate-effect") == [("warning", "possible", ["return-99"])]


@pytest.mark.parametrize("count", [2, 70])
def test_equal_refunds_with_nothing_to_tell_them_apart_are_a_gap_on_each(desk, count):
    for n in range(count):
        desk.refund(f"return-{n}", f"re_{n}")
    result = desk.audit(stripe_balance(*(stripe_refund(f"re_{n}") for n in range(count))))
    assert len(result.gaps(UNSETTLED)) == count
    assert not result.findings("orphan-record") + result.findings("not-at-provider")


def test_a_bare_date_is_good_to_a_day(desk):
    desk.refund("return-1", "")
    log = plain_log(stripe_refund("re_1", "")).splitlines()
    cells = log[1].split(",")
    cells[1] = cells[1][:10]
    assert desk.audit(f"{log[0]}\n{','.join(cells)}").bases("return-1") == {
        "re_1": "amount-and-time"
    }


def test_events_match_by_key_and_metadata_by_subject(desk):
    desk.refund("return-1", None, key="k-1")
    desk.refund("return-2", None)
    events = [
        stripe_event("refund.created", stripe_refund("re_1"), "k-1"),
        stripe_event("refund.created", stripe_refund("re_2", "ch_2", metadata={"rma": "return-2"})),
    ]
    result = desk.audit("\n".join(map(json.dumps, events)))
    assert (result.bases("return-1"), result.bases("return-2")) == (
        {"re_1": "key"},
        {"re_2": "subject"},
    )


def test_an_id_outranks_a_subject(desk):
    desk.refund("ch_1", "re_1")
    desk.refund("ch_1:second", "re_2")
    result = desk.audit(plain_log(stripe_refund("re_1"), stripe_refund("re_2")))
    assert result.delivered == {"ch_1": (1, 1), "ch_1:second": (1, 1)}


def test_subjects_and_keys_compare_however_their_accents_are_encoded(desk):
    desk.refund("cafe\u0301", None)
    desk.refund("other", None, key="cle\u0301")
    log = plain_log(stripe_refund("re_1", "caf\xe9"), stripe_refund("re_2", "", key="cl\xe9"))
    assert desk.audit(log).delivered == {"cafe\u0301": (1, 1), "other": (1, 1)}


def test_a_record_finds_its_request_among_any_number(desk):
    """Hundreds of requests that were told other ids come before the one that made it."""

    def pay(state):
        for n in range(300):
            with twice.effect("refund", "return-1", amount="42.00", currency="USD") as call:
                call.applied(f"re_{n}" if n < 299 else None)

    desk.bench.invoke(chain(pay), {})
    [record] = desk.audit(plain_log(stripe_refund("re_x", "return-1"))).effects["return-1"][
        "records"
    ]
    assert record["request"]


def test_the_one_request_that_can_have_made_a_record_is_not_lost_in_a_crowd(desk):
    def pay(state):
        for n in range(81):
            with twice.effect("refund", f"return-{n}", amount="42.00", currency="USD") as call:
                call.applied(f"re_{n}" if n != 77 else None)

    desk.bench.invoke(chain(pay), {})
    result = desk.audit(plain_log(stripe_refund("re_0", "return-0"), stripe_refund("re_x", "")))
    assert result.logs[0]["unmatched"]["rows"] == 0
