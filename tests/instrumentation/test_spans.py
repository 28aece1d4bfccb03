"""One span for each invocation, execution and effect, in the journal and in the app's tracer."""

import asyncio
import gc
import json
import random
import subprocess
import sys
import weakref
from collections import Counter

import pytest
from google.protobuf.json_format import ParseDict
from langchain_core.runnables import RunnablePassthrough
from langgraph.channels import LastValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import NodeBuilder, Pregel, _loop, _runner
from langgraph.types import Command, interrupt
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import twice
from tests.bench import RETRY, chain, config
from tests.instrumentation.journals import ended, records
from twice._langgraph import executions


async def drain(stream):
    return [chunk async for chunk in stream]


CALLS = {
    "invoke": lambda graph: graph.invoke({}, config()),
    "stream": lambda graph: list(graph.stream({}, config(), stream_mode=["updates", "messages"])),
    "batch": lambda graph: graph.batch([{}], [config()]),
    "ainvoke": lambda graph: asyncio.run(graph.ainvoke({}, config())),
    "astream": lambda graph: asyncio.run(drain(graph.astream({}, config()))),
    "abatch": lambda graph: asyncio.run(graph.abatch([{}], [config()])),
    "events": lambda graph: asyncio.run(drain(graph.astream_events({}, config(), version="v2"))),
}


def desk(seen=lambda: None):
    """`pay` fails once and is retried; `gate` pauses."""
    runs = Counter()

    def pay(state):
        seen()
        with twice.effect("refund", "order-1", key="k", amount=42, currency="usd") as call:
            runs["pay"] += 1
            if runs["pay"] == 1:
                raise ConnectionError("token=hunter2")
            call.applied("re_1")
        return {"item": "card 4242"}

    def gate(state):
        interrupt("is 4242 yours?")

    return chain(pay, gate, retry_policy=RETRY).compile(InMemorySaver())


def tracing(**options):
    exporter, provider = InMemorySpanExporter(), TracerProvider(**options)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return exporter, provider


def outline(folder):
    spans = {span["spanId"]: span for span in ended(folder)}
    return [
        (
            span["name"],
            spans.get(span["parentSpanId"], {}).get("name"),
            span["attributes"]["twice.outcome"],
            "status" in span,
        )
        for span in spans.values()
    ]


OUTLINE = [
    ("effect refund", "pay", "unknown", True),
    ("pay", "invoke_workflow", "failed", True),
    ("effect refund", "pay", "applied", False),
    ("pay", "invoke_workflow", "finished", False),
    ("gate", "invoke_workflow", "interrupted", False),
    ("invoke_workflow", None, "interrupted", False),
]


@pytest.mark.parametrize("style", CALLS)
def test_every_call_style_gives_the_same_nested_spans(tmp_path, style):
    exporter, provider = tracing()
    current = []
    graph = desk(lambda: current.append(trace.get_current_span().get_span_context().span_id))
    twice.instrument(tmp_path, tracer_provider=provider)
    CALLS[style](graph)
    assert outline(tmp_path) == OUTLINE
    assert set(Counter(record["spanId"] for record in records(tmp_path)).values()) == {2}
    theirs = exporter.get_finished_spans()
    assert [
        (f"{s.context.span_id:016x}", f"{s.parent.span_id:016x}" if s.parent else "")
        for s in theirs
    ] == [(span["spanId"], span["parentSpanId"]) for span in ended(tmp_path)]
    assert current == [span.context.span_id for span in theirs if span.name == "pay"]


class Broken(SpanProcessor):
    def on_end(self, span):
        raise RuntimeError("the app's own bug")


def test_the_journal_is_whole_whatever_the_apps_tracer_does(tmp_path):
    silent = TracerProvider(sampler=sampling.ALWAYS_OFF)
    broken = TracerProvider()
    broken.add_span_processor(Broken())
    for name, provider in {
        "silent": silent,
        "broken": broken,
        "none": trace.NoOpTracerProvider(),
    }.items():
        twice.instrument(tmp_path / name, tracer_provider=provider)
        desk().invoke({}, config())
        assert outline(tmp_path / name) == OUTLINE


def test_spans_hold_no_state_and_no_error_text(tmp_path):
    exporter, provider = tracing()
    twice.instrument(tmp_path, tracer_provider=provider)
    graph = desk()
    graph.invoke({"item": "swordfish"}, config())
    graph.invoke(Command(resume="swordfish"), config())
    text = json.dumps(records(tmp_path)) + "".join(
        s.to_json() for s in exporter.get_finished_spans()
    )
    assert not [word for word in ("hunter2", "card 4242", "yours", "swordfish") if word in text]


def test_each_line_is_otlp(tmp_path):
    twice.instrument(tmp_path)
    desk().invoke({}, config())
    (file,) = tmp_path.iterdir()
    for line in file.read_text().splitlines():
        request = ParseDict(json.loads(line), ExportTraceServiceRequest())
        assert len(request.resource_spans[0].scope_spans[0].spans) == 1


def test_a_stream_leaks_no_span_to_its_reader(tmp_path):
    twice.instrument(tmp_path, tracer_provider=tracing()[1])
    for _ in desk().stream({}, config()):
        assert not trace.get_current_span().get_span_context().is_valid


def test_the_apps_random_numbers_are_left_alone(tmp_path):
    def draw(state):
        return {"lap": random.getrandbits(32)}

    def run():
        random.seed(1)
        return chain(draw).compile().invoke({})

    expected = run()
    twice.instrument(tmp_path)
    assert [run(), run()] == [expected] * 2
    assert len({span["spanId"] for span in ended(tmp_path)}) == 4


def test_the_codes_version_changes_with_the_graph_or_is_the_services(tmp_path, monkeypatch):
    def one(state):
        pass

    def other(state):
        pass

    def versions(name):
        twice.instrument(tmp_path / name)
        for graph in (chain(one), chain(one), chain(one, other)):
            graph.compile().invoke({})
        return [
            v
            for span in ended(tmp_path / name)
            if (v := span["attributes"].get("twice.code.version"))
        ]

    first, same, changed = versions("digest")
    assert first == same != changed
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=a, service.version=2.1%2Bfix")
    assert versions("given") == ["2.1+fix"] * 3


def test_a_graph_that_has_run_can_be_freed_with_its_nodes(tmp_path):
    def node(state):
        pass

    twice.instrument(tmp_path)
    graph = chain(node).compile()
    graph.invoke({})
    graph.invoke({})
    alive = [weakref.ref(part) for part in (graph.nodes["node"], graph.nodes["node"].node)]
    del graph
    gc.collect()
    assert [part() for part in alive] == [None, None]


def test_a_runnable_with_no_hash_is_recorded(tmp_path):
    twice.instrument(tmp_path)
    node = NodeBuilder().subscribe_only("given").do(RunnablePassthrough())
    channels = {"given": LastValue(int)}
    Pregel(
        nodes={"bare": node}, channels=channels, input_channels="given", output_channels="given"
    ).invoke(1)
    assert [span["attributes"].get("twice.node") for span in ended(tmp_path)] == ["bare", None]


def test_instrumenting_again_in_mid_run_loses_nothing(tmp_path):
    twice.instrument(tmp_path)
    desk(lambda: twice.instrument(tmp_path)).invoke({}, config())
    assert outline(tmp_path) == OUTLINE


def test_uninstrument_puts_everything_back(tmp_path):
    before = (_runner.run_with_retry, _loop.PregelLoop._first)
    twice.instrument(tmp_path)
    twice.uninstrument()
    desk().invoke({}, config())
    assert all(
        a is b
        for a, b in zip(before, (_runner.run_with_retry, _loop.PregelLoop._first), strict=True)
    )
    assert not records(tmp_path)


def test_a_finished_run_is_not_kept_in_memory(tmp_path):
    class Payload:
        pass

    def node(state):
        pass

    twice.instrument(tmp_path)
    payload = Payload()
    chain(node).compile().invoke({"item": payload})
    alive = weakref.ref(payload)
    del payload
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("amount", ["a lot", float("nan"), object(), 42.1])
def test_an_odd_declaration_never_raises(tmp_path, amount):
    twice.instrument(tmp_path)
    with twice.effect("refund", "\ud800" * 5000, key=7, amount=amount):
        pass
    (span,) = ended(tmp_path)
    assert span["attributes"].get("twice.effect.amount") == ("42.1" if amount == 42.1 else None)


def test_a_bug_in_twice_spares_the_graph_and_leaves_a_mark(
    tmp_path, monkeypatch, expects_twice_errors
):
    twice.instrument(tmp_path)
    monkeypatch.setattr(executions, "_place", lambda path: 1 / 0)
    assert desk().invoke({}, config())["item"] == "card 4242"
    assert list(tmp_path.glob("*.lost"))


@pytest.mark.parametrize(
    ("owner", "name"), [(_runner, "arun_with_retry"), (_loop.PregelLoop, "_first")]
)
def test_a_langgraph_that_does_not_fit_is_refused(tmp_path, monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    with pytest.raises(twice.UnsupportedLangGraph, match=name):
        twice.instrument(tmp_path)
    assert type(_runner.run_with_retry).__name__ == "function"


def test_importing_twice_or_the_audit_loads_nothing_heavy():
    code = "import sys, twice, twice_audit; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"streamlit", "pandas", "plotly", "langgraph"} & set(loaded)
