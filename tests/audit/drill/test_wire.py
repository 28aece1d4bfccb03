"""Each injected fault is held against the real thing, on every client."""

import smtplib
from functools import partial
from pathlib import Path

import aiosmtplib
import openai
import pytest
import stripe
import urllib3

import twice
from tests.audit.drill.tables import ONCE, UNGUARDED, table
from tests.bench import chain
from tests.instrumentation.capture.clients import CLIENTS
from tests.instrumentation.capture.wire import HANG_UP, Http, Reply, Server, Smtp, unheard_port


def met(send):
    try:
        return str(send())
    except Exception as error:
        return repr(type(error))


def first_prints(result):
    return [Path(t.case, "output.txt").read_text().partition("\n")[0] for t in result.trials[2:5]]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_meets_each_fault_as_it_would_the_real_one(drill, server, client):
    def post(url=server.url):
        return CLIENTS[client]("POST", f"{url}/orders", b'{"order": 7}', {}, None)[0]

    def pay(state):
        print(answer := met(post))
        assert answer == "200"

    server.replies += [Reply(503), HANG_UP]
    with unheard_port() as held:
        real = [met(lambda: post(f"http://127.0.0.1:{held.getsockname()[1]}"))]
    real += [met(post), met(post)]
    server.received.clear()
    result = drill(chain(pay))
    assert first_prints(result) == real
    assert table(result) == [UNGUARDED]
    # Two trials have no fault.
    assert len(server.received) == 1 + sum(result.effects[0].reached.values())


@pytest.mark.parametrize("client", ["requests", "urllib", "httpx", "httpx-async", "aiohttp"])
def test_a_request_lands_late_over_https(drill, certificates, client):
    authority, context = certificates

    def pay(state):
        CLIENTS[client]("POST", f"{server.url}/orders", b'{"order": 7}', {}, authority)

    with Server(Http, context) as server:
        result = drill(chain(pay), skip=["refused", "503", "response-lost", "killed"])
    assert (result.effects[0].reached, len(server.received)) == ({"none": 1, "landed-late": 2}, 4)


def test_urllib3_can_tell_that_a_refused_request_never_left(drill, server):
    def pay(state):
        retries = urllib3.Retry(connect=1, read=0)
        print(met(lambda: urllib3.request("POST", server.url, body=b"7", retries=retries).status))

    assert first_prints(drill(chain(pay)))[0] == "200"


@pytest.mark.parametrize("guarded", [False, True])
def test_mail_is_sent_twice_unless_a_ledger_guards_it(drill, tmp_path, guarded):
    ledger = twice.Ledger(tmp_path / "ledger.sqlite")

    def send():
        mail_through(server)

    def mail(state):
        ledger.once("receipt:7", send) if guarded else send()

    with Server(Smtp) as server:
        result = drill(chain(mail))
    expected = ONCE if guarded else UNGUARDED
    late = result.effects[0].reached["landed-late"]
    assert (table(result), late) == ([expected], 1 if guarded else 2)
    assert len(server.received) == 1 + sum(expected) + late
    assert bool(result) if guarded else "twice.Ledger" in result.failures[0].fix


def test_an_async_mail_times_out_and_then_lands(drill):
    async def mail(state):
        options = {"hostname": "127.0.0.1", "port": server.port, "local_hostname": "localhost"}
        await aiosmtplib.send(
            "Paid.", sender="a@example.com", recipients="b@example.com", **options
        )

    with Server(Smtp) as server:
        result = drill(chain(mail), skip=["refused", "503", "response-lost", "killed"])
    assert (result.effects[0].reached, len(server.received)) == ({"none": 1, "landed-late": 2}, 4)


def mail_through(server):
    with smtplib.SMTP("127.0.0.1", server.port, "localhost") as client:
        client.sendmail("desk@example.com", ["ann@example.com"], "Subject: Paid\n\nPaid.")


@pytest.mark.parametrize("guarded", [False, True])
def test_every_write_in_a_block_is_struck(drill, provider, guarded):
    def pay(state):
        with twice.effect("refund", "order-1", key="k"):
            provider.client.notice("order-1", "n" if guarded else None)
            twice.Ledger("ledger.sqlite").once("m", send) if guarded else send()
            provider.client.refund("order-1", 42, "USD", "k")

    with Server(Smtp) as server:
        send = partial(mail_through, server)
        result = drill(chain(pay))
    # With no key, the notice is a mere step until a fault makes the block send it again.
    assert table(result) == ([ONCE] * 3 if guarded else [[1, 2, 2, 2, 2], ONCE, [2, 2, 2, 2]])
    assert (len(result.trials), bool(result)) == (17, guarded)


def test_two_effects_under_one_claim_are_told_to_part(drill):
    def both():
        for subject in "ab":
            with twice.effect("receipt", subject):
                pass

    def mail(state):
        twice.Ledger("ledger.sqlite").once("receipts", both)

    (failure,) = drill(chain(mail)).failures
    assert (failure.problem, failure.subject) == ("lost", "b")
    assert "a key of its own" in failure.fix


@pytest.mark.parametrize(("key", "expected"), [(None, [1, 1, 1, 1, 2]), ("refund:7", ONCE)])
def test_the_key_that_stripe_makes_up_covers_only_its_own_retries(
    drill, server, monkeypatch, key, expected
):
    monkeypatch.setattr(stripe.HTTPClient, "INITIAL_DELAY", 0)
    client = stripe.StripeClient(
        "sk_test_1", base_addresses={"api": server.url}, max_network_retries=2
    )

    def pay(state):
        client.v1.refunds.create({"charge": "ch_7"}, {"idempotency_key": key} if key else {})

    assert table(drill(chain(pay))) == [expected]


def test_a_ledger_does_not_hide_the_retries_of_an_sdk(drill, server, tmp_path):
    ledger = twice.Ledger(tmp_path / "ledger.sqlite")
    client = openai.OpenAI(api_key="none", base_url=server.url)

    def order(state):
        ledger.once("k", lambda: client.post("/orders", body={"order": 7}, cast_to=object))

    result = drill(chain(order))
    assert table(result) == [[1, 1, 1, 2, 1]]
    assert "the client's own retries" in result.failures[0].fix
