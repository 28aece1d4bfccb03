"""What a request is taken to mean. Nothing here opens a connection."""

import json

import pytest

from twice.formats import attributes as names
from twice.formats.http.content import Fields
from twice.formats.http.outgoing import Outgoing, template
from twice.formats.http.reading import Reading
from twice.formats.profiles import load_profiles

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def reading(route, body=b"", headers=(), declared=None, providers=(), routes=()):
    method, _, url = route.partition(" ")
    host, slash, target = url.partition("/")
    body = json.dumps(body).encode() if isinstance(body, dict | list) else body
    request = Outgoing(method, host, 443, slash + target, dict(headers).items(), body)
    return Reading(request, load_profiles(dict(providers), dict(routes)), declared)


def read(*args, **options):
    return reading(*args, **options).attributes()


def rpc(method, serial=1, **params):
    return {"jsonrpc": "2.0", "id": serial, "method": method, "params": params}


@pytest.mark.parametrize(
    ("route", "body", "role"),
    [
        ("GET api.stripe.com/v1/refunds", b"", "read"),
        ("POST api.stripe.com/v1/customers", b"", "effect"),
        ("POST api.stripe.com/v1/invoices/create_preview", b"", "read"),
        ("POST api-m.paypal.com/v1/oauth2/token", b"", "read"),
        ("POST x.example/auth", b"grant_type=client_credentials", "read"),
        ("POST x.example/auth/login", {"user": "bot", "password": "x"}, "read"),
        ("POST x.example/auth/login", {"email": "ann@example.com"}, "presumed"),
        ("POST x.example/users", {"user": "bot", "password": "x"}, "presumed"),
        ("POST x.example/refunds", {"amount": 5, "dryRun": True}, "read"),
        ("POST x.example/refunds?dry_run=false", {"amount": 5}, "presumed"),
        ("POST x.example/llm/generate", {"prompt": "Hi", "max_tokens": 5}, "read"),
        ("POST x.example/prompts", {"prompt": "Hi"}, "presumed"),
        ("GET x.example/cgi?action=recharge&amount=5", b"", "presumed"),
        ("GET x.example/cgi?action=listRefunds&amount=5", b"", "read"),
        ("GET x.example/refunds?order=7&amount=5", b"", "read"),
        ("POST x.example/graphql", {"query": 'query { a(b: "} mutation") }'}, "read"),
        ("POST x.example/api", [{"query": "# mutation\n{ orders { id } }"}], "read"),
        ("POST x.example/graphql", {"query": "fragment F on A { a } mutation { b }"}, "presumed"),
        ("POST x.example/graphql", [{"query": "{ a }"}, {"query": "mutation { b }"}], "presumed"),
        ("POST x.example/sql", {"query": "DELETE FROM orders"}, "presumed"),
        ("POST x.example/alerts", {"rule": {"query": "{ a }"}}, "presumed"),
        ("POST x.example/orders/_search", {}, "read"),
        ("POST api.openai.com/v1/embeddings", {"model": "m"}, "read"),
        ("POST index.svc.pinecone.io/query", {}, "read"),
        ("POST index.svc.pinecone.io/vectors/upsert", {}, "presumed"),
        ("POST api.smith.langchain.com/runs/multipart", b"", "read"),
        ("POST slack.com/api/conversations.list", b"", "read"),
        ("POST slack.com/api/chat.postMessage", b"", "effect"),
        ("POST x.example/mcp", rpc("tools/list"), "read"),
        ("POST x.example/mcp", rpc("tools/call", name="list"), "presumed"),
        ("POST x.example/v1/messages", {"model": "m"}, "model"),
        ("POST x.example/v1/messages", {"to": "+15550100"}, "presumed"),
        ("POST x.example/surveys/7/responses", {"answer": "yes"}, "presumed"),
        ("POST x.example/v1beta/models/m-2.5:streamGenerateContent", {}, "model"),
        ("POST x.example/openai/deployments/m/chat/completions", {}, "model"),
        ("POST x.example/api/chat", {"model": "m"}, "model"),
        ("POST x.example/orders", {"idempotencyKey": "k"}, "effect"),
        ("PUT x.example/orders/7", {}, "presumed"),
    ],
)
def test_roles(route, body, role):
    assert read(route, body)[names.ROLE] == role


def test_settings_outrank_everything_else():
    routes = {"reads": ["POST x.example/v1/*"], "effects": ["GET x.example/send/{id}"]}
    assert (
        read("POST x.example/v1/a", {"idempotency_key": "k"}, routes=routes)[names.ROLE] == "read"
    )
    assert read("GET x.example/send/77", routes=routes)[names.ROLE] == "effect"


@pytest.mark.parametrize(
    ("route", "body", "expected"),
    [
        ("api.stripe.com/v1/charges", b"amount=500&currency=jpy", ("charge", None, "500", "JPY")),
        ("api.stripe.com/v1/charges", b"amount=500&currency=isk", ("charge", None, "5.00", "ISK")),
        (
            "api.stripe.com/v1/payouts",
            b"amount=5120&currency=kwd",
            ("payout", None, "5.120", "KWD"),
        ),
        ("api.stripe.com/v1/charges", b"amount=NaN&currency=usd", ("charge", None, None, None)),
        (
            "checkout-test.adyen.com/v71/payments/PSP1/refunds",
            {"amount": {"value": 1500, "currency": "IDR"}},
            ("refund", "PSP1", "1500", "IDR"),
        ),
        (
            "api-m.paypal.com/v2/payments/captures/2GG/refund",
            {"amount": {"value": "10.99", "currency_code": "USD"}},
            ("refund", "2GG", "10.99", "USD"),
        ),
        (
            "connect.squareup.com/v2/refunds",
            {"payment_id": "P1", "amount_money": {"amount": 1999, "currency": "CAD"}},
            ("refund", "P1", "19.99", "CAD"),
        ),
        ("api.resend.com/emails", {"to": "a@example.com"}, ("mail", None, None, None)),
    ],
)
def test_profiles_know_what_is_paid(route, body, expected):
    found = read(f"POST {route}", body)
    wanted = (names.KIND, names.SUBJECT, names.AMOUNT, names.CURRENCY)
    assert tuple(map(found.get, wanted)) == expected


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (("/a", b'{"a": 1, "b": [1, 2]}'), ("/a", b'{"b":[1,2],"a":1}'), True),
        (("/a", {"b": [1, 2]}), ("/a", {"b": [2, 1]}), False),
        (("/a", {"b": 1}), ("/a", {"b": "1"}), False),
        (("/a?x=1&y=2", b"a=1&b=%FF", FORM), ("/a?y=2&x=1", b"b=%FF&a=1", FORM), True),
        (("/a", b"b=%FF", FORM), ("/a", b"b=%FE", FORM), False),
        (("/a", b"one", FORM), ("/a", b"two", FORM), False),
        (("/orders/1", b""), ("/orders/2", b""), False),
        (("/a", {"idempotency_key": "1"}), ("/a", {"idempotency_key": "2"}), True),
        (("/a?timestamp=1&signature=a", b""), ("/a?timestamp=2&signature=b", b""), True),
        (("/a", {"timestamp": 1}), ("/a", {"timestamp": 2}), False),
        (("/a", {"token": "device-1"}), ("/a", {"token": "device-2"}), False),
        (("/a", rpc("pay", 1)), ("/a", rpc("pay", 2)), True),
        (("/a", b"", {"Stripe-Account": "1"}), ("/a", b"", {"Stripe-Account": "2"}), False),
        (("/a", b"[" * 100_000), ("/a", b"[" * 100_001), False),
    ],
)
def test_content(one, other, same):
    first, second = (
        read(f"POST x{target}", *rest)[names.CONTENT] for target, *rest in (one, other)
    )
    assert (first == second) is same


@pytest.mark.parametrize(
    ("route", "body", "headers", "key"),
    [
        ("POST x/pay", {}, {"X-Idempotency-Key": "other"}, "other"),
        ("POST x/pay", {}, {"X-Request-Id": "pay:é 7"}, "pay:é 7"),
        ("POST x/pay?ref=pay%3A%C3%A9+7", {}, {}, "pay:é 7"),
        ("POST x/pay", {"meta": {"ref": "pay:é 7"}}, {}, "pay:é 7"),
        ("POST x/pay", None, {}, "pay:é 7"),
        ("POST x/pay", {}, {}, None),
        ("POST api.sendgrid.com/v3/mail/send", {"ref": "pay:é 7"}, {}, None),
    ],
)
def test_a_declared_key_counts_only_if_it_may_have_been_sent(route, body, headers, key):
    assert read(route, body, headers, declared="pay:é 7").get(names.KEY) == key


def test_outcomes():
    plain = reading("POST x/pay")
    for outcome, statuses in {
        "applied": (200, 201, 202, 204, 303),
        "refused": (301, 307, 400, 401, 402, 409, 422, 429, 501),
        "unknown": (302, 408, 500, 502, 503, 504),
    }.items():
        assert {plain.outcome(status, {}, Fields()) for status in statuses} == {outcome}


def test_a_profile_may_know_a_refusal_better():
    ours = reading("POST x/pay", providers={"ours": {"hosts": ["x"], "refused": [503]}})
    assert ours.outcome(503, {}, Fields()) == "refused"
    slack = reading("POST slack.com/api/chat.postMessage")
    assert slack.outcome(200, {}, Fields([("ok", False)])) == "refused"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("x/v1/payment_intents/pi_3Mt/capture", "/v1/payment_intents/{id}/capture"),
        ("x/2010-04-01/Accounts/AC12/Messages.json", "/2010-04-01/Accounts/{id}/Messages.json"),
        ("x/users/ann@example.com/notify/", "/users/{id}/notify/"),
        ("x/v1/topics/t-1:publish", "/v1/topics/{id}:publish"),
        ("x/bot123:AAHdqTcv/sendMessage", "/{id}/sendMessage"),
        ("x/services/T00/B00/onlyletters", "/{id}/{id}/{id}/{id}"),
        ("hooks.example/plain/words", "/{id}/{id}"),
        ("x/webhook/correct-horse", "/webhook/{id}"),
        ("x/trigger/paid/with/key/open", "/trigger/paid/with/key/{id}"),
        ("x/notify/qwrtzpsdfg", "/notify/{id}"),
        ("x/notify/aBcDeFgHiJkLmN", "/notify/{id}"),
    ],
)
def test_path_templates(url, expected):
    host, slash, path = url.partition("/")
    assert template(host, slash + path) == expected


def test_the_id_of_what_was_addressed_is_not_the_id_of_the_effect():
    sending = reading("POST x/invoices/7/send")
    assert sending.answer({}, Fields([("id", 7)]))[names.PROVIDER_ID] is None
    assert sending.answer({}, Fields([("id", 8)]))[names.PROVIDER_ID] == "8"
