"""What a 2xx answer's body says, and where each provider reads its key. Nothing is sent."""

import base64
import gzip
import json
import sys
import tracemalloc
import zlib
from functools import partial
from importlib import import_module

import brotli
import pytest
import zstandard

from tests.instrumentation.capture.test_reading import read, reading, rpc
from twice.formats import attributes as names
from twice.formats.http.content import MAX_BODY, decompressed, response_fields
from twice.formats.profiles import load_profiles

ADYEN = "POST checkout-test.adyen.com/v71"
PAYPAL = "POST api-m.paypal.com"
STRIPE = "POST api.stripe.com"
SQUARE = "POST connect.squareup.com/v2"
TOOL_CALL = rpc("tools/call", 7, name="refund")
MUTATION = {"query": "mutation { refund { id } }"}


def meaning(route, sent, answer):
    """The outcome, or `receipt`, and the provider's id."""
    request, headers = reading(route, sent), {"content-type": "application/json"}
    body = response_fields(answer if isinstance(answer, bytes) else json.dumps(answer).encode())
    found = request.answer(headers, body)
    outcome = request.outcome(200, headers, body)
    return "receipt" if found[names.RECEIPT] else outcome, found[names.PROVIDER_ID]


def captures(*statuses):
    made = [{"status": status} for status in statuses]
    return {"id": "O1", "status": "COMPLETED", "purchase_units": [{"payments": {"captures": made}}]}


@pytest.mark.parametrize(
    ("route", "answer", "expected"),
    [
        (f"{ADYEN}/payments", {"resultCode": "Refused", "refusalReason": "Timeout"}, "refused"),
        (f"{ADYEN}/payments", {"resultCode": "Authorised"}, "applied"),
        (f"{ADYEN}/payments", {"resultCode": "Pending"}, "receipt"),
        (f"{ADYEN}/payments/P1/cancels", {"status": "received"}, "receipt"),
        (f"{PAYPAL}/v2/payments/captures/C1/refund", {"status": "FAILED"}, "refused"),
        (f"{PAYPAL}/v2/payments/captures/C1/refund", {"status": "PENDING"}, "applied"),
        (f"{PAYPAL}/v1/payments/payouts", {"batch_header": {"batch_status": "DENIED"}}, "refused"),
        (f"{PAYPAL}/v2/checkout/orders/O1/capture", captures("DECLINED"), "refused"),
        (f"{PAYPAL}/v2/checkout/orders/O1/capture", captures("DECLINED", "COMPLETED"), "applied"),
        (f"{SQUARE}/refunds", {"refund": {"status": "REJECTED"}}, "refused"),
        (f"{SQUARE}/refunds", {"refund": {"status": "PENDING"}}, "applied"),
        (f"{SQUARE}/payments/P1/cancel", {"payment": {"status": "CANCELED"}}, "applied"),
        (f"{STRIPE}/v1/refunds", {"id": "re_1", "status": "failed"}, "refused"),
        (f"{STRIPE}/v1/refunds", {"id": "re_1", "status": "pending"}, "applied"),
        (f"{STRIPE}/v1/refunds", b"", "receipt"),
        (f"{STRIPE}/v1/refunds", b'{"id": "re_1", "sta', "receipt"),
        (f"{STRIPE}/v1/charges/ch_1", {"id": "ch_1", "status": "failed"}, "receipt"),
        (f"{STRIPE}/v1/payouts/po_1/cancel", {"id": "po_1", "status": "canceled"}, "applied"),
        ("POST slack.com/api/chat.postMessage", {"ok": False, "error": "fatal_error"}, "unknown"),
        ("POST x/pay", {"id": "p1", "status": "Declined"}, "refused"),
        ("POST x/pay", {"success": False}, "refused"),
        ("POST x/pay", {"error": {"code": "no_funds"}}, "refused"),
        ("POST x/pay", {"status": "error", "message": "The bank timed out"}, "unknown"),
        ("POST x/pay", {"id": "p1", "status": "pending", "error": None, "errors": []}, "applied"),
        ("POST x/pay", {"paid": 4, "errors": ["row 5"]}, "applied"),
        ("POST x/pay", {"id": "p1", "last_try": {"status": "failed"}}, "applied"),
        ("POST x/pay", b"", "applied"),
        ("POST x/claims/7/deny", {"status": "denied"}, "applied"),
        ("POST x/refunds", {"status": "refused"}, "refused"),
    ],
)
def test_a_good_status_with_a_body(route, answer, expected):
    assert meaning(route, {}, answer)[0] == expected


@pytest.mark.parametrize(
    ("sent", "answer", "expected"),
    [
        ({"decision": "reject"}, {"status": "rejected"}, "applied"),
        ({"approved": False}, {"status": "rejected"}, "receipt"),
        ({"reason": "failed"}, {"status": "failed"}, "refused"),
        (MUTATION, {"data": {"refund": None}, "errors": [{"message": "Too late"}]}, "refused"),
        (MUTATION, {"errors": [{"message": "Internal server error"}]}, "unknown"),
        (MUTATION, {"data": {"refund": {"id": 1}}, "errors": [{"message": "No note"}]}, "receipt"),
        (MUTATION, {"data": {"refund": {"userErrors": [{"message": "Too much"}]}}}, "refused"),
        (MUTATION, {"data": {"refund": {"id": 1, "userErrors": []}}}, "applied"),
    ],
)
def test_an_answer_is_read_beside_its_question(sent, answer, expected):
    assert meaning("POST x/api", sent, answer)[0] == expected


def told(text, **more):
    return {"result": {"content": [{"type": "text", "text": text}], **more}}


def as_events(message):
    notice = json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": {}})
    lines = "".join(f"data: {line}\r\n" for line in json.dumps(message, indent=1).splitlines())
    return f": hello\r\n\r\ndata: {notice}\r\n\r\nid: 3\r\nevent: message\r\n{lines}\r\n".encode()


@pytest.mark.parametrize("form", [dict, as_events])
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (told("Done"), ("applied", None)),
        (told('{"id": "re_1"}', isError=False), ("applied", "re_1")),
        (told("Done", structuredContent={"id": "re_1"}), ("applied", "re_1")),
        (told('{"id": "re_1", "status": "failed"}'), ("refused", "re_1")),
        (told("No such charge", isError=True), ("refused", None)),
        (told("ReadTimeout", isError=True), ("unknown", None)),
        ({"error": {"code": -32602, "message": "No such tool"}}, ("refused", None)),
        ({"error": {"code": -32603, "message": "Oops"}}, ("unknown", None)),
        ({}, ("receipt", None)),
    ],
)
def test_an_mcp_answer(form, answer, expected):
    assert meaning("POST x/mcp", TOOL_CALL, form({"jsonrpc": "2.0", "id": 7, **answer})) == expected


def test_a_progress_token_is_no_part_of_a_calls_content():
    calls = (rpc("tools/call", n, name="pay", _meta={"progressToken": n}) for n in (1, 2))
    assert len({read("POST x/mcp", call)[names.CONTENT] for call in calls}) == 1


ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


@pytest.fixture(
    params=[
        ("gzip", None, partial(gzip.compress, compresslevel=1)),
        ("deflate", None, partial(zlib.compress, level=1)),
        ("deflate", None, partial(zlib.compress, level=1, wbits=-15)),
        ("br", "brotli", partial(brotli.compress, quality=4)),
        ("zstd", ZSTD, zstandard.compress),
        ("zstd", "zstandard", zstandard.compress),
    ],
    ids=["gzip", "deflate", "bare", "br", "zstd", "zstandard"],
)
def packing(request, monkeypatch):
    """An encoding and what packs it, in an app that has imported just one library for it."""
    encoding, library, pack = request.param
    for name in ("brotli", ZSTD, "zstandard"):
        monkeypatch.setitem(sys.modules, name, import_module(name) if name == library else None)
    return encoding, pack


def test_a_compressed_answer_is_read_whoever_unpacks_it(packing):
    encoding, pack = packing
    for body in (b'{"status": "failed"}', b"<ok>false</ok>", b"paid", b"%a" % [*range(9000)]):
        assert decompressed(pack(body), encoding) == decompressed(body, encoding) == body


def test_a_small_answer_takes_no_more_memory_than_the_limit_allows(packing):
    encoding, pack = packing
    bomb = pack(bytes(10 * MAX_BODY))
    tracemalloc.start()
    try:
        length = len(decompressed(bomb, encoding))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (length, peak < 9 * MAX_BODY) == (MAX_BODY + 1, True)


BATCH = {"sender_batch_header": {"sender_batch_id": "k"}}


@pytest.mark.parametrize(
    ("route", "body", "header", "key", "expected"),
    [
        (f"{STRIPE}/v1/refunds", {}, "Idempotency-Key", "k", None),
        (f"{STRIPE}/v1/refunds", {}, "X-Idempotency-Key", None, "Idempotency-Key"),
        (f"{ADYEN}/payments", {"idempotencyKey": "k"}, None, None, "Idempotency-Key"),
        (f"{PAYPAL}/v2/checkout/orders", {}, "Idempotency-Key", None, "PayPal-Request-Id"),
        (f"{PAYPAL}/v2/checkout/orders", BATCH, None, None, None),
        (f"{PAYPAL}/v1/payments/payouts", BATCH, None, "k", None),
        (f"{PAYPAL}/v1/payments/payouts", {}, "PayPal-Request-Id", "k", None),
        (f"{SQUARE}/refunds", {}, "Idempotency-Key", None, "idempotency_key"),
        ("POST x/mcp", rpc("tools/call", arguments={"idempotency_key": "k"}), None, "k", None),
        ("POST x/api", {"variables": {"input": {"idempotencyKey": "k"}}}, None, "k", None),
        ("POST x/notify", {"refund": {"idempotency_key": "k"}}, None, None, None),
    ],
)
def test_a_provider_reads_only_its_own_key(route, body, header, key, expected):
    found = read(route, body, {header: "k"} if header else {})
    assert (found.get(names.KEY), found.get(names.KEY_EXPECTED)) == (key, expected)


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (f"{STRIPE}/v1/refunds", {"reference": "return-99"}),
        (f"{STRIPE}/v1/refunds", None),
        ("POST x/pay", {"metadata": {"return": "return-99"}}),
        ("POST x/pay", {"description": "For return-99"}),
    ],
)
def test_a_declared_key_that_the_provider_only_stores_is_no_key(route, body):
    assert read(route, body, declared="return-99").get(names.KEY) is None


def test_a_credential_is_told_apart_and_never_kept():
    def marked(authorization, key="k", route="POST x/pay"):
        found = read(route, {}, {"Authorization": authorization, "Idempotency-Key": key})
        assert "secret" not in str(found)
        return found.get(names.KEY_CREDENTIAL)

    def basic(pair):
        return f"Basic {base64.b64encode(pair).decode()}"

    marks = {marked("Bearer secret-1"), marked("Bearer secret-2"), marked("Bearer secret-1", "j")}
    assert len(marks) == 3
    assert marked(basic(b"ann:one")) == marked(basic(b"ann:two")) != marked(basic(b"bob:one"))
    assert marked("Bearer eyJhbGci.secret") is marked('OAuth nonce="secret"') is None


@pytest.mark.parametrize(
    ("provider", "path", "kind", "hours"),
    [
        ("stripe", "/v1/refunds", "", 24),
        ("stripe", "/v2/core/accounts", "", 720),
        ("paypal", "/v2/checkout/orders/{id}/capture", "", 6),
        ("paypal", "/v2/payments/captures/{id}/refund", "", 1080),
        ("paypal", "/v1/billing/subscriptions", "", 72),
        ("paypal", None, "payout", 720),
        ("paypal", None, "refund", 1080),
    ],
)
def test_each_api_has_its_own_key_window(provider, path, kind, hours):
    place = path and ("POST", "x", path)
    assert load_profiles({}, {}).key_window(provider, place, kind) == hours * 3600
    ours = load_profiles({provider: {"key_window": "1h"}}, {})
    assert ours.key_window(provider, place, kind) == 3600
