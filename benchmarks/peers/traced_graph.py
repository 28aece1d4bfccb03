"""A graph under one tracer: `traced_graph.py TRACER JOURNAL`, in the tracers' environment.

Each line of input names a state. The answer is the CPU time for each node, in seconds, and the
numbers of nodes run and of spans exported so far.
"""

import json
import sys
import time
from itertools import count
from typing import TypedDict

from langgraph.graph import START, StateGraph
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

NODES = 5
RUNS = 20
_TEXT = "The parcel came back unopened, and the customer asks for a refund in full. " * 7
MESSAGES = {
    "tiny": [],
    "50 KB": [{"role": "user", "content": f"{n} {_TEXT}"[:470]} for n in range(100)],
}


class State(TypedDict):
    step: int
    messages: list[dict[str, str]]


class Discarding(SpanExporter):
    """Spares the peers the encoding and sending that they would do in real use."""

    spans = 0

    def export(self, spans):
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


def instrument(tracer: str, journal: str, provider: TracerProvider) -> None:
    if tracer.startswith("Twice"):
        import twice

        twice.instrument(journal, tracer_provider=None if tracer == "Twice" else provider)
    elif tracer == "OpenInference":
        from openinference.instrumentation.langchain import LangChainInstrumentor

        LangChainInstrumentor().instrument(tracer_provider=provider)
    elif tracer == "OpenLLMetry":
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor

        LangchainInstrumentor().instrument(tracer_provider=provider)


def advance(state: State) -> dict[str, int]:
    return {"step": state["step"] + 1}


def main(tracer: str, journal: str) -> None:
    provider, exporter = TracerProvider(), Discarding()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(tracer, journal, provider)
    nodes = [(f"node{n}", advance) for n in range(NODES)]
    graph = StateGraph(State).add_sequence(nodes).add_edge(START, "node0").compile()
    threads, ran = count(), 0
    for line in sys.stdin:
        state: State = {"step": 0, "messages": MESSAGES[line.strip()]}
        began = time.process_time()
        for _ in range(RUNS):
            ran += graph.invoke(state, {"configurable": {"thread_id": f"t{next(threads)}"}})["step"]
        each = (time.process_time() - began) / (RUNS * NODES)
        print(json.dumps([each, ran, exporter.spans]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
