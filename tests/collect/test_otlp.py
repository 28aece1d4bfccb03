"""The receiver, held to the OTLP/HTTP specification."""

import errno
import gzip
import json
import os
import shutil

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Link

import twice
from tests.bench import RETRY, Result, chain
from tests.collect.collecting import JSON, PROTOBUF, batch, contents, span
from twice_audit._collect import routes
from twice_audit._sources.journal import JournalFile
from twice_audit._sources.spans.folder import mark_gap

LIMIT = 64 * 2**20
GZIP = {"Content_Encoding": "gzip"}


def exporting(collector, **options):
    provider = TracerProvider(shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{collector.url}/v1/traces", **options)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def protobuf(*span_ids):
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for id in span_ids:
        spans.add(trace_id=b"t" * 16, span_id=id, start_time_unix_nano=1, end_time_unix_nano=2)
    return request.SerializeToString()


def pay_twice(bench):
    def pay(state):
        bench.pay()

    bench.provider.fail("order-1", "lost-response")
    bench.invoke(chain(pay, retry_policy=RETRY), {})


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_a_stock_exporters_spans_are_kept_as_otlp_json(token, collector, compression):
    headers = {"Authorization": f"Bearer {token}"}
    provider = exporting(collector, compression=compression, headers=headers)
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("outer") as outer:
        ids = outer.get_span_context()
        tracer.start_span("naïve", attributes={"n": 7}, links=[Link(ids)]).end()
    provider.shutdown()
    inner, _ = collector.spans()
    assert (inner["name"], inner["kind"]) == ("naïve", 1)
    assert inner["traceId"] == f"{ids.trace_id:032x}"
    assert inner["parentSpanId"] == f"{ids.span_id:016x}"
    assert not inner.keys() & {"attributes", "links"}


def test_an_incident_shows_through_the_apps_own_exporter(collector, bench):
    provider = exporting(collector)
    twice.instrument(bench.folder / "journal", tracer_provider=provider)
    pay_twice(bench)
    provider.shutdown()
    with collector.index(bench.database) as index:
        result = Result(index.thread("t"))
    assert (result.reruns, result.delivered) == ({"pay": ["retry"]}, {"order-1": (1, 2)})
    assert "evidence-gap" not in result.rules


def test_batches_sent_twice_in_any_order_and_across_a_restart_count_once(collector, bench):
    pay_twice(bench)
    (journal,) = contents(bench.folder / "journal").values()
    lines = journal.splitlines()
    for line in [*lines[::-1], *lines[:3]]:
        assert collector.post(line).status == 200
    collector.post(batch(span(1), span(2)))
    collector.stop()
    collector.start()
    for line in lines[2:]:
        collector.post(line)
    collector.post(batch(span(2), span(1)))
    with collector.index(bench.database) as central, bench.index() as local:
        assert central.totals().spans == local.totals().spans + 2
        found = [[f.id for f in index.thread("t").findings] for index in (central, local)]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("body", "type", "answer"),
    [
        (batch(span(1, futureField={"a": 1}, parentSpanId="")), JSON, b"{}"),
        (batch(span(1)), "Application/JSON; charset=utf-8", b"{}"),
        (protobuf(b"12345678"), PROTOBUF, b""),
        ({}, JSON, b"{}"),
        ({"resourceSpans": [{"resource": None, "scopeSpans": None}]}, JSON, b"{}"),
        (b"", PROTOBUF, b""),
    ],
)
def test_success_is_answered_in_kind_with_no_partial_success(collector, body, type, answer):
    reply = collector.post(body, type=type)
    assert (reply.status, reply.body) == (200, answer)
    assert reply.headers["Content-Type"] == type.partition(";")[0].lower()


def test_bad_spans_are_rejected_alone(collector):
    amount = {"twice.id": "1", "twice.type": "effect", "twice.effect.amount": "lots"}
    bad = [
        span(2, spanId="EjRWeJASNFY="),
        span(3, traceId="0" * 32),
        span(4, spanId=4),
        span(5, startTimeUnixNano="soon"),
        span(6, endTimeUnixNano=str(2**64 - 1)),
        span(7, attributes=[{"key": k, "value": {"stringValue": v}} for k, v in amount.items()]),
    ]
    reply = collector.post(batch(span(1), *bad))
    partial = json.loads(reply.body)["partialSuccess"]
    assert (reply.status, partial["rejectedSpans"]) == (200, "6")
    assert "ids are hex" in partial["errorMessage"]
    reply = collector.post(protobuf(b"12345678", b"short"), type=PROTOBUF)
    assert ExportTraceServiceResponse.FromString(reply.body).partial_success.rejected_spans == 1
    assert [kept["spanId"] for kept in collector.spans()] == [f"{1:016x}", b"12345678".hex()]
    (mark,) = collector.received.glob("*.lost")
    assert "refused spans" in mark_gap(mark).what


def nested(depth):
    return json.dumps(batch(span(1, x="?"))).replace('"?"', "[" * depth + "]" * depth).encode()


LATER = {"attributes": [{"key": "twice.journal.format", "value": {"intValue": "3"}}]}
REFUSED = {
    "not json": (400, lambda: b"{", {}),
    "not an object": (400, lambda: b"[]", {}),
    "wrong shape": (400, lambda: {"resourceSpans": [{"scopeSpans": [7]}]}, {}),
    "wrong resource": (400, lambda: {"resourceSpans": [{"resource": 7}]}, {}),
    "a later format": (400, lambda: {"resourceSpans": [{"resource": LATER}]}, {}),
    "very deep": (400, lambda: nested(100_000), {}),
    "not protobuf": (400, lambda: b"\xff\xff", {"type": PROTOBUF}),
    "not gzip": (400, lambda: b"{}", GZIP),
    "cut gzip": (400, lambda: gzip.compress(b"{}")[:-4], GZIP),
    "a web page": (403, dict, {"Origin": "http://127.0.0.1"}),
    "metrics": (404, bytes, {"path": "/v1/metrics", "type": PROTOBUF}),
    "get": (405, bytes, {"method": "GET"}),
    "declared large": (413, bytes, {"Content_Length": str(LIMIT + 1)}),
    "chunked large": (413, lambda: iter([b" " * LIMIT, b"{}"]), {}),
    "unpacks large": (413, lambda: gzip.compress(b" " * LIMIT + b"{}", 1), GZIP),
    "many spans": (413, lambda: protobuf(b"1") * 100_001, {"type": PROTOBUF}),
    "text": (415, dict, {"type": "text/plain"}),
    "brotli": (415, dict, {"Content_Encoding": "br"}),
}


def test_a_refusal_is_a_status_message_in_the_requests_encoding(collector):
    for name, (status, body, options) in REFUSED.items():
        reply = collector.post(body(), **options)
        type = PROTOBUF if options.get("type") == PROTOBUF else JSON
        assert (name, reply.status, reply.headers["Content-Type"]) == (name, status, type)
        if type == JSON:
            assert json.loads(reply.body)["message"]
        else:
            assert Status.FromString(reply.body).message
    assert collector.files() == {}
    assert collector.post(gzip.compress(b"{}".ljust(LIMIT), 1), **GZIP).status == 200


def test_with_a_token_nothing_is_taken_without_it(token, collector, caplog):
    for given in ("", token, f"Basic {token}", f"Bearer {token}x", "Bearer é"):
        for path in ("/v1/traces", "/v1/journals/process-1.0.lost"):
            reply = collector.post(batch(span(1)), path, Authorization=given)
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert collector.files("[!.]*") == {}
    assert "401" in caplog.text
    assert token not in caplog.text


def test_what_could_not_be_synced_is_not_acknowledged(collector, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    collector.post(batch(span(1)))
    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", full)
        reply = collector.post(batch(span(2)))
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert collector.post(batch(span(3))).status == 200
    assert sorted(int(kept["spanId"]) for kept in collector.spans()) == [1, 3]


def test_a_busy_collector_asks_for_a_retry_and_recovers(collector, monkeypatch):
    monkeypatch.setattr(routes, "MAX_HELD_BYTES", 1000)
    reply = collector.post(batch(*map(span, range(1, 20))))
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert {collector.post(batch(span(1))).status for _ in range(10)} == {200}


def test_a_batch_torn_by_a_kill_is_no_gap(collector, bench):
    pay_twice(bench)
    (journal,) = contents(bench.folder / "journal").values()
    for line in journal.splitlines():
        collector.post(line)
    (file,) = collector.received.glob("*.jsonl")
    file.write_bytes(file.read_bytes() + file.read_bytes()[:90])
    with collector.index(bench.database) as index:
        assert "evidence-gap" not in Result(index.thread("t")).rules
        assert index.totals().case_gaps == 0


def text_attributes(values):
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]


def test_of_a_request_only_what_changes_its_reading_is_kept(collector):
    given = {
        "http.request.method": "POST",
        "url.full": "https://ann:SECRET@shop.test/orders/SECRET4711/pay?q=SECRET&idempotency_key=k",
        "http.request.header.authorization": "Bearer SECRET",
        "http.request.header.x-api-key": "SECRET",
        "http.request.body": "SECRET",
    }
    raised = text_attributes({"exception.type": "OSError", "exception.message": "SECRET"})
    sent = batch(
        span(
            1,
            name="POST /SECRET",
            kind=3,
            attributes=text_attributes(given),
            status={"code": 2, "message": "NewConnectionError: SECRET"},
            events=[{"attributes": raised}],
        )
    )
    sent["resourceSpans"][0]["resource"] = {
        "attributes": text_attributes({"process.args": "SECRET"})
    }
    collector.post(sent)
    (kept,) = collector.files().values()
    assert b"SECRET" not in kept
    (file,) = collector.received.glob("*.jsonl")
    (call,) = (item.call for item in JournalFile(file, [], named=True))
    assert (call.key, call.outcome, call.error) == ("k", "refused", "OSError")


def test_a_body_that_stalls_may_be_sent_again(collector, monkeypatch):
    monkeypatch.setattr(routes, "BODY_SECONDS", 0.01)
    assert collector.post(b"{", Content_Length="2").status == 503


def test_batches_deleted_under_the_collector_are_a_gap(collector):
    collector.post(batch(span(1)))
    shutil.rmtree(collector.case)
    assert collector.post(batch(span(2))).status == 200
    assert len(collector.files("otlp-*.lost")) == 1
    assert {path.stat().st_mode & 0o077 for path in collector.received.iterdir()} == {0}
