"""One small refund desk, recorded once for each set of tracers."""

import functools
import os

import pytest
import requests
from langgraph.types import Command, interrupt
from opentelemetry.instrumentation.requests import RequestsInstrumentor

import twice
from tests.audit.other_tracers.tracers import provider_into, trace
from tests.bench import RETRY, Bench, chain
from twice_samples.provider import Provider


def run_desk(bench):
    """In both threads the refund's first answer is lost. Only `guarded` sends a key."""

    def gate(state):
        interrupt("approve?")

    def pay(state):
        order = state["item"]
        key = {"Idempotency-Key": f"refund:{order}"} if order == "guarded" else {}
        session.post(
            f"{bench.provider.url}/refunds",
            json={"subject": order, "amount": "42.00", "currency": "USD"},
            headers={"X-Secret": "hunter2", **key},
        )

    session = requests.Session()
    session.trust_env = False
    for thread in ("unguarded", "guarded"):
        for input in ({"item": thread}, Command(resume="yes")):
            bench.invoke(chain(gate, pay, retry_policy=RETRY), input, thread)


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    @functools.cache
    def record(*tracers, journal=False):
        def run():
            os.environ["OTEL_INSTRUMENTATION_HTTP_CAPTURE_HEADERS_CLIENT_REQUEST"] = (
                "idempotency-key,x-secret"
            )
            http = provider_into(bench.folder / "traces" / "http.jsonl")
            RequestsInstrumentor().instrument(tracer_provider=http)
            bench.instrument() if journal else twice.uninstrument()
            run_desk(bench)

        with Provider() as provider:
            bench = Bench(tmp_path_factory.mktemp("desk"), provider)
            provider.fail("unguarded", "lost-response")
            provider.fail("guarded", "lost-response")
            assert trace(bench, run, *tracers) == 0
        assert (bench.paid("unguarded"), bench.paid("guarded")) == (2, 1)
        return bench

    return record
