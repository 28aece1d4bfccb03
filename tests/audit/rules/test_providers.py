"""What the audit makes of real providers' answers and keys, on the wire."""

import gzip
import time
import urllib.request
from contextlib import suppress

import pytest
import requests

import twice
from tests.bench import RETRY, chain
from tests.instrumentation.capture.wire import HANG_UP, Http, Reply, Server
from twice.formats.http.reading import Reading

ADYEN = {"adyen-library-name": "python"}
PAYPAL = {"User-Agent": "PayPal REST"}
STRIPE = {"Stripe-Version": "1"}
EUROS = {"amount": {"value": 4200, "currency": "EUR"}}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Server(Http) as server:
        yield server


@pytest.fixture
def retried(bench, server):
    """Runs a node that sends once for each reply. An action may stand in for the POST."""

    def run(path, headers, body, *replies, thread="t", send=None):
        server.replies.extend(r if isinstance(r, Reply) else Reply(body=r) for r in replies)

        def post():
            requests.post(server.url + path, json=body, headers=headers)

        def pay(state):
            (send or (lambda post: post()))(post)
            assert not server.replies

        bench.invoke(chain(pay, retry_policy=RETRY), {}, thread)
        return bench.audit(thread)

    return run


def counts(result):
    return list(result.delivered.values())


def test_a_declined_payment_and_its_retry_under_a_new_key_are_one_payment(retried):
    headers = {**ADYEN, "Idempotency-Key": "k"}

    def send(post):
        headers["Idempotency-Key"] += "+"
        post()

    refusal = gzip.compress(b'{"pspReference": "A", "resultCode": "Refused"}')
    replies = Reply(body=refusal, headers={"Content-Encoding": "gzip"}), {"pspReference": "B"}
    result = retried("/v71/payments", headers, EUROS, *replies, send=send)
    assert (counts(result), result.rules) == ([(1, 1)], {"node-reran"})


@pytest.mark.parametrize(
    ("headers", "answer", "most"),
    [(STRIPE, {"status": "failed"}, 0), (STRIPE, Reply(409), 1), ({}, {"status": "failed"}, 1)],
)
def test_a_decline_under_a_kept_key_settles_the_lost_try(retried, headers, answer, most):
    result = retried("/v1/refunds", {**headers, "Idempotency-Key": "k"}, {}, HANG_UP, answer)
    assert (counts(result), "unknown-outcome" in result.rules) == ([(0, most)], bool(most))


def test_two_pending_refunds_are_two_refunds(retried):
    replies = ({"id": id, "status": "pending"} for id in ("re_1", "re_2"))
    assert counts(retried("/v1/refunds", STRIPE, {}, *replies)) == [(2, 2)]


def test_answers_that_the_app_did_not_read_confirm_nothing(retried, server):
    def send(post):
        request = urllib.request.Request(f"{server.url}/v1/refunds", b"charge=ch_1", STRIPE)
        urllib.request.urlopen(request).close()

    assert counts(retried("", {}, {}, {"status": "failed"}, {"id": "re_2"}, send=send)) == [(0, 2)]


@pytest.mark.parametrize(("settled", "delivered"), [("A", (1, 1)), ("AB", (2, 2))])
def test_the_log_settles_receipts(retried, bench, settled, delivered):
    replies = ({"pspReference": id, "status": "received"} for id in "AB")
    alone = retried("/v71/payments/P1/refunds", ADYEN, EUROS, *replies)
    assert (counts(alone), alone.finding("duplicate-effect").certainty) == ([(0, 2)], "possible")
    now = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime())
    (bench.folder / "batch.csv").write_text(
        "Psp Reference,Creation Date,TimeZone,Type,Modification Reference,Gross Currency,"
        "Gross Debit (GC),Gross Credit (GC),Merchant Account,Batch Number\n"
        + "".join(f"P1,{now},UTC,Refunded,{id},EUR,42.00,,Shop,1\n" for id in settled)
    )
    bench.settings(
        '[[provider_log]]\npath = "batch.csv"\ncomplete_from = 2020-01-01\ncomplete_to = 2099-01-01'
    )
    result = bench.audit()
    assert counts(result) == [delivered]
    assert result.rules - {"node-reran", "missing-key"} == (
        {"duplicate-effect"} if settled == "AB" else set()
    )


def test_a_receipt_under_a_key_is_no_alarm(retried):
    receipt = {"pspReference": "A", "status": "received"}
    headers = {**ADYEN, "Idempotency-Key": "k"}
    result = retried("/v71/payments/P1/refunds", headers, EUROS, HANG_UP, receipt)
    assert result.rules == {"node-reran", "repeated-key"}


@pytest.mark.parametrize(("headers", "delivered"), [(STRIPE, (1, 1)), ({}, (1, 2))])
def test_one_id_twice_is_one_refund_if_it_is_known_to_name_the_refund(retried, headers, delivered):
    assert counts(retried("/v1/refunds", headers, {}, {"id": "a"}, {"id": "a"})) == [delivered]


def test_a_key_that_the_provider_ignores_guards_nothing(retried):
    headers = {**PAYPAL, "Idempotency-Key": "k"}
    result = retried("/v2/payments/captures/C1/refund", headers, {}, HANG_UP, {"id": "B"})
    assert counts(result) == [(1, 2)]
    assert result.finding("missing-key").fix == "Send the key as `PayPal-Request-Id`."


@pytest.mark.parametrize(
    ("path", "expired"), [("/v2/checkout/orders", True), ("/v2/payments/captures/C1/refund", False)]
)
def test_a_key_is_kept_for_as_long_as_its_route_says(retried, monkeypatch, path, expired):
    now, hours = time.time_ns, [8]
    monkeypatch.setattr(time, "time_ns", lambda: now() - hours[0] * 3600 * 10**9)

    def send(post):
        try:
            post()
        finally:
            hours[0] = 0

    result = retried(path, {"PayPal-Request-Id": "k"}, {}, HANG_UP, {"id": "B"}, send=send)
    assert (counts(result), "expired-key" in result.rules) == ([(1, 1 + expired)], expired)
    assert not expired or "may have forgotten it" in result.finding("duplicate-effect").why


@pytest.mark.parametrize(
    ("header", "second", "collides"),
    [
        ("Stripe-Account", [HANG_UP, {"id": "re_2"}], False),
        ("Authorization", [HANG_UP, {"id": "re_2"}], False),
        ("Authorization", [Reply(400)], True),
        ("Authorization", [{"id": "re_1"}], True),
        ("X-Other", [{"id": "re_2"}], False),
        ("X-Other", [HANG_UP], True),
    ],
)
def test_each_account_has_its_own_keys(retried, header, second, collides):
    def send(post):
        with suppress(OSError):
            post()

    for thread, replies in zip("tu", ([{"id": "re_1"}], second), strict=True):
        headers = {**STRIPE, "Idempotency-Key": "k", header: thread}
        body = {"charge": thread}
        result = retried("/v1/refunds", headers, body, *replies, thread=thread, send=send)
    assert ("key-collision" in result.rules) == collides


@pytest.mark.parametrize(("header", "most"), [("X-Tenant-Id", 2), ("Authorization", 1)])
def test_a_key_does_not_guard_a_retry_on_another_account(retried, header, most):
    """A new credential may be only a new token."""
    headers = {"Idempotency-Key": "k", header: "a"}

    def send(post):
        headers[header] += "a"
        with twice.effect("refund", "order-1"):
            post()

    assert counts(retried("/refunds", headers, {}, HANG_UP, {"id": "B"}, send=send)) == [(1, most)]


def test_serial_numbers_in_a_journal_without_mcp_results_prove_nothing(retried, monkeypatch):
    """Such a journal has JSON-RPC's `id` as the provider's."""
    monkeypatch.setattr(
        Reading, "answer", lambda _, __, body: {"twice.provider.id": body.get("id")}
    )
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "refund"}}
    replies = ({"id": serial, "result": {}} for serial in (1, 2))
    assert counts(retried("/mcp", {"Idempotency-Key": "k"}, call, *replies)) == [(0, 1)]
