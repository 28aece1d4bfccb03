"""Capture beside OpenTelemetry's own instrumentors and exporters."""

import pytest
import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.aiohttp_client import AioHttpClientInstrumentor
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.instrumentation.requests import RequestsInstrumentor
from opentelemetry.instrumentation.urllib import URLLibInstrumentor
from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import twice
from tests.instrumentation.capture.clients import CLIENTS
from tests.instrumentation.capture.wire import Journal, Reply, in_node
from twice.formats import attributes as names

OFFICIAL = {
    "requests": RequestsInstrumentor,
    "urllib3": URLLib3Instrumentor,
    "urllib": URLLibInstrumentor,
    "httpx": HTTPXClientInstrumentor,
    "httpx-async": HTTPXClientInstrumentor,
    "aiohttp": AioHttpClientInstrumentor,
}


def provider_for(exporter):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("client", OFFICIAL)
def test_both_record_whichever_comes_first(client, order, server, tmp_path):
    exported, official = InMemorySpanExporter(), OFFICIAL[client]()
    provider = provider_for(exported)

    def send():
        CLIENTS[client]("POST", f"{server.url}/orders", b"x", {}, None)

    for start in order([official.instrument, lambda **given: twice.instrument(tmp_path, **given)]):
        start(tracer_provider=provider)
    try:
        in_node(lambda: (send(), send()))
    finally:
        official.uninstrument()
    send()
    scopes = [span.instrumentation_scope.name for span in exported.get_finished_spans()]
    assert len([scope for scope in scopes if scope != "twice"]) == 2
    contents = Journal(tmp_path).column(names.CONTENT)
    assert contents == [contents[0]] * 3


def test_an_exporters_traffic_is_not_recorded(server, tmp_path):
    server.replies.extend([Reply(body=b"")] * 9)
    twice.instrument(tmp_path, tracer_provider=provider_for(OTLPSpanExporter(f"{server.url}/in")))
    in_node(lambda: requests.post(f"{server.url}/orders"))
    assert len(server.received) == 4
    assert Journal(tmp_path).column(names.PATH) == ["/orders"]


def test_an_effect_that_the_app_keeps_out_of_its_traces_is_still_recorded(server, journal):
    def node():
        with suppress_instrumentation():
            requests.post(f"{server.url}/logs")
            requests.post(f"{server.url}/refunds", headers={"Idempotency-Key": "k"})

    in_node(node)
    assert journal.column(names.PATH) == ["/refunds"]
