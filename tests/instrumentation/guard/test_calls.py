"""An equal call after a failed one, and a payment in other words, by the code that makes them."""

import asyncio
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial

import httpx
import pytest
import requests
import tenacity
from langgraph.types import Command, interrupt

import twice
from tests.bench import chain
from tests.instrumentation.capture.wire import HANG_UP, Reply
from tests.instrumentation.guard.apps import Boom, fail, once_in, retried


def in_a_handler(pay):
    try:
        pay()
    except OSError:
        pay()


def until_it_returns(pay):
    for _ in range(3):
        with suppress(OSError):
            return pay()
    raise TimeoutError


def until_it_breaks(pay):
    while True:
        try:
            pay()
        except OSError:
            continue
        else:
            break


def until_it_is_good(pay):
    for _ in range(3):
        response = quietly(pay)
        if response:
            break


def until_it_is_done(pay):
    is_done = False
    while not is_done:
        try:
            pay()
            is_done = True
        except OSError:
            pass


def unless_it_was_good(pay):
    response = quietly(pay)
    if not response:
        pay()


def once_more(pay):
    with suppress(OSError):
        return pay()
    return pay()


def by_a_library(pay):
    tenacity.retry(pay)()


def by_its_attempts(pay):
    for attempt in tenacity.Retrying():
        with attempt:
            pay()


def one_after_the_other(pay):
    with suppress(OSError):
        pay()
    pay()
    return "done"


def each_of_a_batch(pay):
    for _ in range(2):
        try:
            pay()
        except OSError:
            continue


def each_of_a_list(pay):
    return [quietly(pay) for _ in range(2)]


def while_there_are_more(pay):
    waiting = [1, 2]
    while waiting:
        waiting.pop()
        quietly(pay)


def in_a_pool(pay):
    with ThreadPoolExecutor(1) as pool:
        for call in [pool.submit(quietly, pay) for _ in range(2)]:
            call.result()


def quietly(pay):
    with suppress(OSError):
        return pay()


RETRIES = [
    *(in_a_handler, until_it_returns, until_it_breaks, until_it_is_good, until_it_is_done),
    *(unless_it_was_good, once_more, by_a_library, by_its_attempts),
]
OTHERS = [one_after_the_other, each_of_a_batch, each_of_a_list]


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        *((code, 1) for code in RETRIES),
        *((code, 2) for code in OTHERS),
        *((code, "held") for code in (while_there_are_more, in_a_pool)),
    ],
)
def test_an_equal_call_after_a_lost_answer(guarded, server, code, keys):
    def pay():
        refund = {"charge": "ch_1", "amount": 4200}
        return requests.post(f"{server.url}/v1/refunds", refund, headers={"Stripe-Version": "1"})

    server.replies.append(HANG_UP)
    try:
        guarded.invoke(chain(lambda state: code(pay) and None), {})
    except twice.OutcomeUnknown:
        assert (keys, len(server.received)) == ("held", 1)
    else:
        sent = [dict(request.headers)["Idempotency-Key"] for request in server.received]
        assert (len(sent), len(set(sent))) == (2, keys)


def test_with_no_key_a_retry_is_held(guarded, post, server):
    server.replies.append(HANG_UP)
    with pytest.raises(twice.OutcomeUnknown):
        retried(guarded, partial(until_it_returns, post))
    assert len(post.sent) == 1


def test_and_the_next_of_a_batch_goes_once(guarded, post, server):
    def batch():
        for _ in range(2):
            with suppress(OSError, twice.OutcomeUnknown):
                post()

    server.replies.append(HANG_UP)
    retried(guarded, batch, batch)
    assert len(post.sent) == 2


def test_a_batch_that_goes_on_where_it_stopped_is_not_reworded(guarded, post):
    waiting = ["The red mug came broken.", "The blue mug never came."]

    def pay(state):
        for reason in list(waiting):
            post(reason=reason)
            waiting.remove(reason)
            interrupt("go on?")

    guarded.invoke(chain(pay), {})
    with pytest.raises(twice.OutcomeUnknown, match="cannot tell") as raised:
        guarded.invoke(chain(pay), Command(resume="yes"))
    guarded.claims.release(raised.value.claim.key)
    guarded.invoke(chain(pay), Command(resume="yes"))
    assert len(post.sent) == 2


def test_nor_is_a_payment_from_another_line(guarded, post):
    with pytest.raises(twice.OutcomeUnknown, match="cannot tell"):
        retried(
            guarded,
            lambda: post(reason="It is for the shipping."),
            lambda: post(reason="It is a gift, with our thanks."),
        )


@pytest.mark.parametrize(("first", "sent"), [(Reply(), 2), (Reply(429), 4)])
def test_a_message_in_other_words_goes_only_if_there_is_other_news(
    guarded, post, server, first, sent
):
    texts = ["That is the first of it.", "This is what came next."]

    def pay_and_tell():
        quietly(post)
        post("/notify", amount=None, currency=None, text=texts.pop())

    server.replies.append(first)
    retried(guarded, pay_and_tell, pay_and_tell)
    assert len(post.sent) == sent


def test_a_body_with_no_fields_that_differs_is_held(guarded, server):
    bodies = [b"\x08%c\xff" % each for each in range(3)]
    with pytest.raises(twice.OutcomeUnknown, match="cannot tell"):
        retried(guarded, *[lambda: requests.post(f"{server.url}/claims", bodies.pop())] * 2)
    assert len(server.received) == 1


@pytest.mark.parametrize("is_gathered", [False, True])
def test_an_async_nodes_only_payment_may_be_reworded(guarded, server, is_gathered):
    reasons = ["It came broken.", "It arrived damaged."]

    async def refund():
        async with httpx.AsyncClient(verify=False) as client:
            fields = {"order_id": "A-1", "amount": "4.20", "reason": reasons.pop()}
            await client.post(f"{server.url}/refunds", json=fields)

    async def pay(state):
        await (asyncio.gather(refund()) if is_gathered else refund())
        interrupt("go on?")

    guarded.ainvoke(chain(pay), {})
    with pytest.raises(twice.OutcomeUnknown) if is_gathered else nullcontext():
        guarded.ainvoke(chain(pay), Command(resume="yes"))
    assert len(server.received) == 1


def test_a_replay_may_have_something_else_to_say(guarded, post):
    def tell(state):
        text = f"Your claim is {interrupt('pay?')}, I have to say."
        post("/notify", amount=None, currency=None, text=text)

    for given in ({}, Command(resume="accepted")):
        guarded.invoke(chain(tell), given)
    guarded.invoke(chain(tell), None, at=guarded.checkpoint_before(chain(tell), "tell"))
    with pytest.raises(twice.OutcomeUnknown, match="cannot tell"):
        guarded.invoke(chain(tell), Command(resume="turned down"))


def test_equal_payments_under_keys_of_their_own_are_not_taken_for_each_other(guarded, server):
    def batch(*parts):
        for part in parts:
            headers = {"Idempotency-Key": f"A-1:part-{part}"}
            requests.post(f"{server.url}/refunds", json={"amount": "4.20"}, headers=headers)

    server.replies.append(Reply(429))
    retried(guarded, *[partial(batch, 1, 2)] * 2)
    keys = [dict(request.headers)["Idempotency-Key"][-1] for request in server.received]
    assert keys == ["1", "2", "1"]
    with pytest.raises(twice.OutcomeUnknown, match="cannot tell"):
        retried(guarded, partial(batch, 1), partial(batch, 2), thread="goes on where it stopped")


def test_a_callers_own_error_handling_is_no_other_news(guarded, post):
    texts, failing = ["It is on its way.", "We have sent it."], once_in(guarded.folder, fail)
    graph = chain(lambda state: (post("/notify", text=texts.pop()), failing())[1])
    try:
        guarded.invoke(graph, {})
    except Boom:
        guarded.invoke(graph, None)
    assert (texts, len(post.sent)) == ([], 1)


def test_a_nodes_variables_are_freed_when_it_returns(guarded, post):
    def pay(state):
        kept.append(weakref.ref(own := Boom()))
        post(note=str(own))

    kept = []
    gc.disable()
    try:
        guarded.invoke(chain(pay), {})
        assert kept[0]() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(("reasons", "sent"), [(("a", "b", "a"), 2), (("a", "ab", "ab"), 3)])
def test_a_refused_wording_is_no_licence_once_another_has_paid(
    guarded, post, server, reasons, sent
):
    def batch(letters):
        for letter in letters:
            with suppress(OSError, twice.OutcomeUnknown):
                post(reason=f"The mug marked {letter} came broken.")

    server.replies.append(Reply(429))
    retried(guarded, *(partial(batch, letters) for letters in reasons))
    assert len(post.sent) == sent


def test_nor_is_one_that_its_own_attempt_went_on_to_reword(guarded, post, server):
    def batch(*wordings):
        for letters in wordings:
            for letter in letters:
                with suppress(OSError, twice.OutcomeUnknown):
                    post(reason=f"The mug marked {letter} came broken.")
                    break

    server.replies.append(Reply(429))
    retried(guarded, partial(batch, "ab"), partial(batch, "a"))
    assert len(post.sent) == 2


@pytest.mark.parametrize("is_in_its_place", [False, True])
def test_a_body_with_no_fields_rewords_a_refused_one_only_in_its_place(
    guarded, server, is_in_its_place
):
    def pay(number):
        with suppress(twice.OutcomeUnknown):
            requests.post(f"{server.url}/refunds", b"\x08%c\xff" % number)

    def batch(*numbers):
        for number in numbers:
            pay(number)

    server.replies.append(Reply(429))
    send = pay if is_in_its_place else batch
    retried(guarded, *(partial(send, number) for number in (1, 2, 1)))
    sent = [request.body[1] for request in server.received]
    assert sent == ([1, 2] if is_in_its_place else [1, 2, 1])
