"""The guard's table, with each client, against what the server really received."""

import asyncio
import gzip
import json
import smtplib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiosmtplib
import botocore.session
import httpx
import pytest
import requests
import stripe
from langgraph.types import Command, interrupt
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

import twice
from tests.bench import RETRY, chain
from tests.instrumentation.capture import test_smtplib as mails
from tests.instrumentation.capture.wire import HANG_UP, Journal, Reply, free_port, serving
from tests.instrumentation.guard.apps import Boom, retried
from twice.formats.claims import MAX_ANSWER

AS_STRIPE = {"Stripe-Version": "2026-01-01"}


def keys(server):
    named = ([v for k, v in r.headers if k.lower() == "idempotency-key"] for r in server.received)
    return [",".join(values) for values in named]


@pytest.mark.parametrize("chunked", [False, True])
def test_an_answered_request_is_answered_again(guarded, tls_server, send, chunked):
    tls_server.replies.append(Reply(201, {"id": "re_1", "note": "hush"}, chunked=chunked))
    first, again = retried(guarded, *[lambda: send(f"{tls_server.url}/refunds")] * 2)
    assert first == again == (201, b'{"id": "re_1", "note": "hush"}')
    assert len(tls_server.received) == 1
    assert "hush" not in Journal(guarded.folder / "journal").text


def test_a_compressed_answer_reads_the_same_again(guarded, server, send):
    server.replies.append(Reply(200, gzip.compress(b'{"id": 1}'), {"Content-Encoding": "gzip"}))
    first, again = retried(guarded, *[lambda: send(f"{server.url}/refunds")] * 2)
    assert (first, len(server.received)) == (again, 1)


def test_a_provider_with_keys_gets_one_key(guarded, server, send):
    server.replies.append(HANG_UP)
    retried(guarded, lambda: send(f"{server.url}/v1/refunds", headers=AS_STRIPE))
    first, again = keys(server)
    assert first == again != ""


def test_an_unknown_outcome_waits_for_a_person(guarded, server, send):
    server.replies.append(HANG_UP)
    with pytest.raises(twice.OutcomeUnknown, match="twice claims settle") as raised:
        retried(guarded, lambda: send(f"{server.url}/refunds"))
    guarded.claims.settle(raised.value.claim.key, provider_id="re_9")
    assert retried(guarded, lambda: send(f"{server.url}/refunds")) == [(200, b'{"id":"re_9"}')]
    assert (len(server.received), guarded.claims.open()) == (1, [])


def test_a_refused_request_goes_again_under_a_new_key(guarded, server, send):
    server.replies.append(Reply(402))
    tries = retried(guarded, *[lambda: send(f"{server.url}/v1/refunds", headers=AS_STRIPE)] * 2)
    assert [status for status, _ in tries] == [402, 200]
    assert len(set(keys(server))) == 2


def test_an_answer_over_the_limit_reaches_the_app_and_is_not_made_up(guarded, server, send):
    body, got = b"x" * (MAX_ANSWER * 2), []
    server.replies.append(Reply(200, body))
    with pytest.raises(twice.OutcomeUnknown, match="over 1 MiB"):
        retried(guarded, *[lambda: got.append(send(f"{server.url}/refunds"))] * 2)
    assert (got == [(200, body)], len(server.received)) == (True, 1)


def test_a_streamed_body_cannot_be_compared(guarded, server):
    with pytest.raises(twice.OutcomeUnknown, match="cannot tell"):
        retried(guarded, *[lambda: requests.post(f"{server.url}/refunds", iter([b"1"]))] * 2)
    assert len(server.received) == 1


def test_a_stream_of_events_is_not_held_up(guarded, server):
    pause = threading.Event()
    headers = {"Content-Type": "text/event-stream"}
    server.replies.append(Reply(200, b"data: 1\n\ndata: 2\n\n", headers, True, pause))

    def listen():
        with httpx.stream("POST", f"{server.url}/jobs", json={"order": 1}) as response:
            return [line for line in response.iter_lines() if not pause.set() and line]

    assert retried(guarded, listen) == [["data: 1", "data: 2"]]


def test_a_session_is_of_use_after_an_answer_from_the_ledger(guarded, server):
    with requests.Session() as session:

        def pay_and_ask():
            paid = session.post(f"{server.url}/refunds", json={"order": 1})
            return paid.headers["Request-Id"], session.get(server.url).status_code

        server.replies.append(Reply(headers={"Request-Id": "r1"}))
        assert retried(guarded, pay_and_ask, pay_and_ask) == [("r1", 200)] * 2
    assert [request.line[:4] for request in server.received] == ["POST", "GET ", "GET "]


def stripe_refund(server, is_async, retries=0, **options):
    client = stripe.StripeClient(
        "sk_test_1", base_addresses={"api": server.url}, max_network_retries=retries
    )
    params = {"charge": "ch_1", "amount": options.pop("amount", 4200)}
    if not is_async:
        return client.v1.refunds.create(params, options)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, client.v1.refunds.create_async(params, options)).result()


@pytest.mark.parametrize("is_async", [False, True])
class TestStripe:
    def test_its_own_retries_and_the_nodes_share_a_key(
        self, guarded, server, is_async, monkeypatch
    ):
        monkeypatch.setattr(stripe.HTTPClient, "_sleep_time_seconds", lambda *_: 0)
        server.replies.extend([HANG_UP, Reply(500), HANG_UP])
        (refund,) = retried(guarded, lambda: stripe_refund(server, is_async, retries=1))
        assert (refund.id, len(keys(server)), len(set(keys(server)))) == ("re_1", 4, 1)

    def test_two_equal_refunds_are_two(self, guarded, server, is_async):
        retried(guarded, *[lambda: [stripe_refund(server, is_async) for _ in range(2)]] * 2)
        one, two, *again = keys(server)
        assert one != two
        assert again == [one, two]

    def test_the_apps_key_is_never_changed(self, guarded, server, is_async):
        a, b = "3f2a9c1e-7b4d-4e8a-9c55-0d1e2f3a4b5c", "9b1c7d2e-5a3f-4c6b-8d77-6e5f4a3b2c1d"
        tries = [lambda k=k: stripe_refund(server, is_async, idempotency_key=k) for k in (a, a, b)]
        assert [refund.id for refund in retried(guarded, *tries)] == ["re_1"] * 3
        assert keys(server) == [a, a]

    def test_the_node_can_catch_a_changed_amount(self, guarded, server, is_async):
        def more():
            with pytest.raises(twice.OutcomeUnknown, match="other references or money"):
                stripe_refund(server, is_async, retries=2, amount=5000)

        retried(guarded, lambda: stripe_refund(server, is_async), more)
        assert len(server.received) == 1


@pytest.mark.parametrize("first", [Reply(), HANG_UP])
def test_a_lapsed_key_is_not_sent_again(guarded, server, first):
    guarded.settings('[providers.stripe]\nkey_window = "0.000001s"')
    server.replies.append(first)
    try:
        retried(guarded, *[lambda: stripe_refund(server, False)] * 2)
    except twice.OutcomeUnknown:
        assert first is HANG_UP
    assert len(server.received) == 1


def test_another_sdks_wrapping_is_taken_off(guarded, server):
    def refund():
        try:
            return requests.post(f"{server.url}/refunds", json={"order": 1})
        except Exception as error:
            raise httpx.TransportError("Connection error") from error

    server.replies.append(HANG_UP)
    with pytest.raises(twice.OutcomeUnknown):
        retried(guarded, refund)


def mail_async(server):
    options = {"hostname": "127.0.0.1", "port": server.port, "local_hostname": "localhost"}
    sending = aiosmtplib.send(
        "Hello", sender="a@example.com", recipients="b@example.com", **options
    )
    return asyncio.run(sending)


@pytest.mark.parametrize("mail", [mails.send, mail_async])
class TestMail:
    def test_it_goes_once(self, guarded, mail_server, mail):
        first, again = retried(guarded, *[lambda: mail(mail_server)] * 2)
        assert (first, len(mail_server.received)) == (again, 1)

    def test_a_refused_one_goes_again(self, guarded, mail_server, mail):
        mail_server.replies.append(b"451 later")
        retried(guarded, lambda: mail(mail_server))
        assert len(mail_server.received) == 2

    def test_an_unanswered_one_is_held(self, guarded, mail_server, mail):
        mail_server.replies.append(HANG_UP)
        with pytest.raises(twice.OutcomeUnknown) as raised:
            retried(guarded, lambda: mail(mail_server))
        guarded.claims.settle(raised.value.claim.key)
        retried(guarded, lambda: mail(mail_server))
        assert len(mail_server.received) == 1


def test_a_mail_client_is_of_use_after_an_answer_from_the_ledger(guarded, mail_server):
    def mail(*texts):
        with smtplib.SMTP("127.0.0.1", mail_server.port, "localhost") as client:
            return [client.sendmail("a@example.com", "b@example.com", text) for text in texts]

    retried(guarded, lambda: mail("one"), lambda: mail("one", "two"))
    assert mail_server.received == [b"one\r\n", b"two\r\n"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_an_mcp_call_is_answered_or_held(guarded, strike, transport):
    from langgraph.checkpoint.memory import InMemorySaver

    calls, results = guarded.folder / "calls", []
    bank = Path(mails.__file__).with_name("bank.py")

    async def run(connection):
        async with connection as ways, ClientSession(*ways) as session:
            await session.initialize()

            async def pay(state):
                refund = {"order_id": state["item"], "amount": 42.5, "currency": "USD"}
                results.append(await session.call_tool("refund", refund))
                interrupt("approve?")

            graph = chain(pay, retry_policy=RETRY).compile(InMemorySaver())
            for given in ({"item": "A-1"}, Command(resume="yes")):
                await graph.ainvoke(given, {"thread_id": "answered"})
            strike("response-lost")
            with pytest.raises(twice.OutcomeUnknown) as raised:
                await graph.ainvoke({"item": "A-2"}, {"thread_id": "held"})
            guarded.claims.settle(raised.value.claim.key, provider_id="re_2")
            await graph.ainvoke(None, {"thread_id": "held"})

    if transport == "stdio":
        child = StdioServerParameters(command=sys.executable, args=[str(bank), str(calls)])
        asyncio.run(run(stdio_client(child, sys.__stderr__)))
    else:
        with serving([sys.executable, bank, calls, str(port := free_port())], port):
            asyncio.run(run(streamable_http_client(f"http://127.0.0.1:{port}/mcp")))
    first, again, settled = results
    assert (first, json.loads(settled.content[0].text)) == (again, {"id": "re_2"})
    assert [calls.read_text().split().count(order) for order in ("A-1", "A-2")] == [1, 1]


def test_nothing_blocks_the_event_loop(guarded, server):
    from blockbuster import blockbuster_ctx
    from langgraph.checkpoint.memory import InMemorySaver

    tries = []

    async def pay(state):
        tries.append(await client.post(f"{server.url}/refunds", json={"order": 1}))
        if len(tries) == 1:
            raise Boom

    async def run():
        async with client:
            await client.get(server.url)
            with blockbuster_ctx("twice"):
                await graph.ainvoke({}, {"thread_id": "t"})

    client, graph = httpx.AsyncClient(), chain(pay, retry_policy=RETRY).compile(InMemorySaver())
    asyncio.run(run())
    assert (len(tries), len(server.received)) == (2, 2)


def test_the_node_can_catch_it_through_botocore(guarded, server):
    credentials = {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
    session = botocore.session.get_session()
    queue = session.create_client("sqs", "eu-west-1", endpoint_url=server.url, **credentials)

    def send():
        with pytest.raises(twice.OutcomeUnknown):
            queue.send_message(QueueUrl=f"{server.url}/1/refunds", MessageBody="A-1")

    server.replies.append(HANG_UP)
    retried(guarded, send)
    assert len(server.received) == 1


def test_equal_calls_side_by_side_all_go_once(guarded, server):
    async def pay(state):
        async with httpx.AsyncClient() as client:
            orders = (f"A-{order}" for order in state["item"])
            posts = (client.post(f"{server.url}/refunds", json={"order": o}) for o in orders)
            await asyncio.gather(*posts)
        interrupt("approve?")

    for given in ({"item": "11123456"}, Command(resume="yes")):
        guarded.ainvoke(chain(pay), given)
    assert len(server.received) == 8


def test_a_cancelled_request_is_unknown(guarded, server):
    answered = threading.Event()

    async def pay(state):
        loop = asyncio.get_running_loop()
        async with httpx.AsyncClient() as client:
            task = asyncio.create_task(client.post(f"{server.url}/refunds", json={"order": 1}))
            server.on_request = lambda: (loop.call_soon_threadsafe(task.cancel), answered.wait(30))
            await asyncio.wait([task])
            await client.post(f"{server.url}/refunds", json={"order": 1})

    with pytest.raises(twice.OutcomeUnknown):
        guarded.ainvoke(chain(pay), {})
    answered.set()
    assert len(server.received) == 1
