"""The real tracers, each writing its spans as the Collector's file exporter does."""

import json
import traceback
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from uuid import uuid4

from langchain_core.tracers import LangChainTracer
from langchain_core.tracers.context import register_configure_hook
from langfuse import Langfuse
from langfuse.langchain import CallbackHandler
from langsmith import Client
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation.langchain import LangchainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

from tests.bench import in_child
from twice_audit._collect.encodings import PROTOBUF, decode


class FileExporter(SpanExporter):
    def __init__(self, path):
        self.path = path

    def export(self, spans):
        request = decode(encode_spans(spans).SerializeToString(), PROTOBUF)
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps(request).encode() + b"\n")
        return SpanExportResult.SUCCESS


def provider_into(path):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(FileExporter(path)))
    return provider


@contextmanager
def instrumented(instrumentor, path):
    instrumentor.instrument(tracer_provider=provider_into(path))
    yield


def add_callback(handler):
    """As if the app passed it in every config."""
    register_configure_hook(ContextVar("tracer", default=handler), inheritable=True)


def openinference(path, _):
    return instrumented(LangChainInstrumentor(), path)


def openllmetry(path, _):
    return instrumented(LangchainInstrumentor(), path)


@contextmanager
def langfuse(path, loopback):
    key = f"pk-{uuid4()}"
    client = Langfuse(
        public_key=key,
        secret_key="none",
        base_url=loopback,
        tracer_provider=TracerProvider(shutdown_on_exit=False),
        span_exporter=FileExporter(path),
    )
    add_callback(CallbackHandler(public_key=key))
    yield
    client.flush()


@contextmanager
def langsmith(path, loopback):
    provider = provider_into(path)
    client = Client(
        loopback, api_key="none", info={}, tracing_mode="otel", otel_tracer_provider=provider
    )
    add_callback(LangChainTracer(client=client, project_name="test"))
    yield
    client.flush()


# Each takes the file to write, and a server of the test's own to stand in for the vendor's.
TRACERS = {
    "OpenInference": openinference,
    "OpenLLMetry": openllmetry,
    "Langfuse": langfuse,
    "LangSmith": langsmith,
}


def trace(bench, action, *tracers):
    """Run `action` under these tracers, in a child, since none of them can be wholly removed."""

    def traced():
        try:
            with ExitStack() as tracing:
                for name in tracers:
                    path = bench.folder / "traces" / f"{name}.jsonl"
                    tracing.enter_context(TRACERS[name](path, bench.provider.url))
                action()
        except BaseException:
            traceback.print_exc()
            raise

    (bench.folder / "traces").mkdir(exist_ok=True)
    return in_child(traced)
