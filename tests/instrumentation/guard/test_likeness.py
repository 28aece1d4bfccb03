"""What is the same request, and what only looks like it."""

import uuid
from contextlib import suppress
from functools import partial

import pytest

import twice
from tests.instrumentation.capture.wire import HANG_UP, Reply
from tests.instrumentation.guard.apps import retried
from twice._guard import books

NO_MONEY = {"amount": None, "currency": None}


@pytest.mark.parametrize(
    ("first", "again", "expected"),
    [
        ({"sent_at": "2026-01-01T10:00:01Z"}, {"sent_at": "2026-01-01T10:00:07Z"}, 1),
        ({"request_id": str(uuid.uuid4())}, {"request_id": str(uuid.uuid4())}, 1),
        ({"reason": "It came broken."}, {"reason": "It arrived damaged."}, 1),
        ({}, {"amount": "43.00"}, "held"),
        ({}, {"currency": "EUR"}, "held"),
        ({}, {"order_id": "A-2"}, "held"),
        ({"action": "authorize"}, {"action": "capture"}, "held"),
        ({}, {"path": "/receipts"}, 2),
        ({"path": "/orders/search"}, {"path": "/orders/search"}, 2),
        ({"path": "/login", **NO_MONEY}, {"path": "/login", **NO_MONEY}, 2),
        ({"path": "/notify", "status": "failed"}, {"path": "/notify", "status": "paid"}, 2),
        (
            *[{"path": "/v1/chat/completions", "model": "m", "messages": [{"role": "user"}]}] * 2,
            2,
        ),
    ],
)
def test_a_re_run_that_sends_something_like_it(guarded, post, first, again, expected):
    try:
        retried(guarded, partial(post, **first), partial(post, **again))
    except twice.OutcomeUnknown:
        assert (expected, len(post.sent)) == ("held", 1)
    else:
        assert len(post.sent) == expected


@pytest.mark.parametrize(("decision", "sent"), [("settle", 1), ("release", 2)])
def test_a_person_decides_on_a_changed_request(guarded, post, decision, sent):
    with pytest.raises(twice.OutcomeUnknown, match="order_id=A-1") as raised:
        retried(guarded, post, lambda: post(order_id="A-2"))
    getattr(guarded.claims, decision)(raised.value.claim.key)
    retried(guarded, lambda: post(order_id="A-2"), lambda: post(order_id="A-2"), post)
    assert (len(post.sent), guarded.claims.open()) == (sent, [])


@pytest.mark.parametrize(
    ("failure", "is_released", "sent"),
    [(HANG_UP, False, "123"), (HANG_UP, True, "1232"), (Reply(429), False, "1232")],
)
def test_a_batch_goes_on_past_a_failure(guarded, post, server, failure, is_released, sent):
    def batch():
        for order in ("A-1", "A-2", "A-3"):
            with suppress(OSError, twice.OutcomeUnknown):
                post(order_id=order)

    def decide():
        if is_released:
            books.current.catch_up()
            guarded.claims.release(guarded.claims.open()[0].id)

    server.replies.extend([Reply(), failure])
    retried(guarded, batch, lambda: (decide(), batch()), batch)
    assert "".join(chr(request.body[16]) for request in post.sent) == sent


def test_a_settlement_can_be_given_a_fuller_answer(guarded, post, server):
    server.replies.append(HANG_UP)
    with pytest.raises(twice.OutcomeUnknown) as raised:
        retried(guarded, post)
    guarded.claims.settle(raised.value.claim.key)
    with pytest.raises(KeyError):
        retried(guarded, lambda: post()["status"])
    guarded.claims.settle(raised.value.claim.key, b'{"status": "paid"}')
    assert (retried(guarded, lambda: post()["status"]), len(post.sent)) == (["paid"], 1)
