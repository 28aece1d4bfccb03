"""A retry loop within a batch gives up on one item, and the next is equal on the wire."""

import time
from contextlib import suppress
from types import SimpleNamespace

import pytest
import requests
import tenacity

import twice
from tests.bench import chain
from tests.instrumentation.capture.wire import HANG_UP, Reply

DELAYS = [0.002, 0.001]


def by_range(pay, state):
    for _item in state["items"]:
        for _attempt in range(2):
            with suppress(OSError):
                pay()
                break


def by_delays(pay, state):
    for _item in iter(state["items"]):
        for _delay in DELAYS:
            with suppress(OSError):
                pay()
                break


def by_tenacity(pay, state):
    for _item in iter(state["items"]):
        with suppress(tenacity.RetryError):
            for attempt in tenacity.Retrying(stop=tenacity.stop_after_attempt(2)):
                with attempt:
                    pay()


def by_counting(pay, state):
    for _item in iter(state["items"]):
        left = 2
        while left:
            left -= 1
            with suppress(OSError, twice.OutcomeUnknown):
                pay()
                break


def by_no_count(pay, state):
    for _item in state["items"]:
        errors = iter([1, 0])
        while True:
            try:
                pay()
                break
            except (OSError, twice.OutcomeUnknown):
                if not next(errors):
                    break


def by_a_budget(pay, state):
    failures = 0
    for _item in state["items"]:
        while True:
            try:
                pay()
                break
            except (OSError, twice.OutcomeUnknown):
                failures += 1
                if not failures % 2:
                    break


def from_a_queue(pay, state):
    while state["items"]:
        _item = state["items"].pop()
        with suppress(tenacity.RetryError):
            tenacity.retry(stop=tenacity.stop_after_attempt(2))(pay)()


def of_entries(pay, state):
    for _entries in state["items"]:
        with suppress(OSError):
            pay()


@pytest.fixture
def keys(guarded, server):
    """Gives a letter for the key of each try that the provider received, and ! for one held."""

    def keys(code, items, *replies):
        def pay():
            refund, stripe = {"charge": "ch_1", "amount": 4200}, {"Stripe-Version": "1"}
            try:
                requests.post(f"{server.url}/v1/refunds", refund, headers=stripe).raise_for_status()
            except twice.OutcomeUnknown:
                told.append("!")
                raise
            finally:
                sent = [dict(request.headers)["Idempotency-Key"] for request in server.received]
                if len(sent) > len(told) - told.count("!"):
                    told.append("abc"[list(dict.fromkeys(sent)).index(sent[-1])])

        told = []
        server.replies.extend(replies)
        guarded.invoke(chain(lambda _: code(pay, {"items": items})), {})
        return "".join(told)

    return keys


LOOPS = [by_range, by_delays, by_tenacity, by_counting, by_no_count, by_a_budget]


@pytest.mark.parametrize("code", LOOPS)
def test_each_item_has_a_key_of_its_own_for_all_its_tries(keys, code):
    assert keys(code, [{"amount": 42}, {"amount": 42}], *[HANG_UP] * 3) == "aabb"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        *((code, "aabb") for code in (by_range, by_delays, by_tenacity)),
        (by_no_count, "a!b!"),
        (by_counting, "aa!!"),
        (by_a_budget, "a!!!"),
    ],
)
def test_where_both_items_are_one_object_the_tries_must_tell(keys, code, expected):
    assert keys(code, [42, 42], *[HANG_UP] * 3) == expected


@pytest.mark.parametrize("items", [[42, 42], [{}, {}]])
def test_an_item_that_was_given_up_at_once_has_no_part_in_the_next_ones_retry(keys, items):
    def until_it_is_hopeless(pay, state):
        for _item in state["items"]:
            for _attempt in range(2):
                try:
                    pay()
                    break
                except requests.HTTPError:
                    continue
                except requests.ConnectionError:
                    break

    assert keys(until_it_is_hopeless, items, HANG_UP, Reply(429)) == "abc"


def test_nor_has_it_in_a_retry_from_the_next_ones_handler(keys):
    def once_more(pay, state):
        for _item in state["items"]:
            try:
                pay()
            except requests.HTTPError:
                continue
            except requests.ConnectionError:
                pay()

    assert keys(once_more, [42, 42], Reply(500), HANG_UP) == "abb"


def test_a_batch_that_is_itself_tried_again_is_not_taken_for_its_next_item(keys):
    def twice_over(pay, state):
        for _attempt in range(2):
            with suppress(OSError, twice.OutcomeUnknown):
                for _item in [{}]:
                    for _tries in range(1):
                        pay()

    assert keys(twice_over, [], HANG_UP) == "a!"


def test_a_held_request_stays_in_doubt_through_its_own_retries(keys):
    assert keys(from_a_queue, [1, 2], HANG_UP, HANG_UP) == "aa!!"


def test_a_retry_with_no_count_goes_where_the_batch_is_an_objects_list(keys):
    def of_a_model(pay, state):
        for _item in state.get("items", ()).lines:
            while True:
                with suppress(OSError):
                    pay()
                    break

    assert keys(of_a_model, SimpleNamespace(lines=[1, 2]), HANG_UP) == "aab"


@pytest.mark.parametrize(("is_a_batch", "expected"), [(True, "a!"), (False, "aa")])
def test_a_batch_that_may_stop_at_an_answer_is_no_retry_loop(keys, is_a_batch, expected):
    def batch(pay, state):
        for item in state["items"]:
            refund = {"amount": item}
            with suppress(OSError, twice.OutcomeUnknown):
                answer = refund and pay()
                if answer == "signed out":
                    break

    def tries(pay, state):
        for delay in DELAYS:
            time.sleep(delay)
            with suppress(OSError):
                answer = pay()
                if not answer:
                    break

    assert keys(batch if is_a_batch else tries, [42, 42], HANG_UP) == expected


def test_entries_are_no_tries(keys):
    assert keys(of_entries, [1, 2], HANG_UP) == "ab"


def test_the_next_item_of_a_comprehension_is_no_try_of_the_loop_around_it(keys):
    def all_or_again(pay, state):
        def tried():
            with suppress(OSError, twice.OutcomeUnknown):
                pay()

        for _attempt in range(2):
            _paid = [tried() for _ in state["items"]]
            break

    assert keys(all_or_again, [1, 2], HANG_UP) == "a!"


def all_by_range(pay, state):
    for _attempt in range(2):
        with suppress(OSError):
            _paid = [pay() for _ in state["items"]]
            break


def all_by_counting(pay, state):
    left = 2
    while left:
        left -= 1
        with suppress(OSError):
            _paid = [pay() for _ in state["items"]]
            break


def one_with_a_list(pay, state):
    while True:
        with suppress(OSError):
            _paid = pay(), [item for item in state["items"]]  # noqa: C416
            break


@pytest.mark.parametrize("code", [all_by_range, all_by_counting, one_with_a_list])
def test_a_comprehension_that_is_tried_again_keeps_its_key(keys, code):
    assert keys(code, [1], HANG_UP) == "aa"


def sends_a_list(pay, state):
    def send(lines):
        pay()

    while True:
        with suppress(OSError):
            return send([str(item) for item in state["items"]])


def waits_longer(pay, state):
    def send(timeout):
        pay()

    for seconds in (5, 10):
        with suppress(OSError):
            answer = send(timeout=seconds)
            if not answer:
                return


def by_adding(pay, state):
    for _item in iter(state["items"]):
        failures = 0
        while failures < 2:
            try:
                pay()
                break
            except OSError:
                failures = failures + 1


def of_a_dict(pay, state):
    for _name, _items in state.items():
        while True:
            with suppress(OSError):
                pay()
                break


def in_order(pay, state):
    for _item in sorted(state["items"]):
        for _wait in (0, 0):
            with suppress(OSError):
                pay()
                break


@pytest.mark.parametrize("code", [sends_a_list, waits_longer, by_adding, of_a_dict, in_order])
def test_an_ordinary_retry_is_not_held(keys, code):
    assert keys(code, [1], HANG_UP) == "aa"
