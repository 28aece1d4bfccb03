"""`twice run -- langgraph dev`, which .ci/agent-server installs in a venv of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import pytest

from tests.instrumentation.capture.wire import HANG_UP, Http, Reply, Server, free_port
from tests.instrumentation.journals import ended
from twice.formats.claim_tables import Claims

pytest.importorskip("langgraph_api", reason="`bash .ci/agent-server` installs it and runs this.")

GRAPH = """
import os, httpx, twice
from langgraph.graph import START, StateGraph

client = httpx.AsyncClient(trust_env=False)

async def send():
    return (await client.post(os.environ["PROVIDER"], json={})).status_code

async def pay(state):
    with twice.effect("refund", state["order"]):
        await send()
    return {"status": await twice.Ledger("ledger.sqlite").aonce(state["order"], send)}

graph = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile()
"""
OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}
GUARDED = """
import os, httpx
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy, interrupt

client = httpx.AsyncClient(trust_env=False)

async def pay(state):
    refund = {"order_id": state["order"], "amount": "4.20"}
    answer = await client.post(os.environ["PROVIDER"] + "/refunds", json=refund)
    interrupt("approve?")
    return {"id": answer.json()["id"]}

retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=httpx.TransportError)
graph = StateGraph(dict).add_node(pay, retry_policy=retry).add_edge(START, "pay").compile()
"""


@contextmanager
def serving(folder, graph, provider, *options):
    """Yields what posts to the server, which forbids blocking calls."""

    def post(path, **body):
        while True:
            try:
                return client.post(f"http://127.0.0.1:{port}{path}", json=body).json()
            except httpx.ConnectError:
                assert app.poll() is None
                time.sleep(0.2)

    (folder / "desk.py").write_text(graph)
    settings = {"dependencies": ["."], "graphs": {"desk": "./desk.py:graph"}}
    (folder / "langgraph.json").write_text(json.dumps(settings))
    programs, port = Path(sys.executable).parent, free_port()
    dev = [programs / "langgraph", "dev", "--no-browser", "--no-reload", "--host", "127.0.0.1"]
    command = [programs / "twice", "run", *options, "--", *dev, "--port", str(port)]
    environment = os.environ | OFFLINE | {"PROVIDER": provider.url}
    with (
        httpx.Client(trust_env=False, timeout=60) as client,
        subprocess.Popen(command, cwd=folder, env=environment) as app,
    ):
        try:
            yield post
        finally:
            app.send_signal(signal.SIGINT)


def test_runs_succeed_and_are_recorded_where_blocking_calls_are_forbidden(tmp_path):
    journal = tmp_path / ".twice" / "journal"
    with Server(Http) as provider, serving(tmp_path, GRAPH, provider) as post:
        assert post("/runs/wait", assistant_id="desk", input={"order": "a"}) == {"status": 200}
        assert not any(journal.glob("*.lost"))
        journal.rename(journal.with_name("old"))
        assert post("/runs/wait", assistant_id="desk", input={"order": "b"}) == {"status": 200}
    for folder in (journal.with_name("old"), journal):
        types = [span["attributes"]["twice.type"] for span in ended(folder)]
        assert (types.count("request"), types.count("invocation")) == (2, 1)
    assert len(list(journal.glob("*.lost"))) == 1


def test_under_the_guard_each_turn_pays_once(tmp_path):
    with Server(Http) as provider, serving(tmp_path, GUARDED, provider, "--guard") as post:
        thread = post("/threads")["thread_id"]
        run = partial(post, f"/threads/{thread}/runs/wait", assistant_id="desk")
        for turn, durability in enumerate(("async", "sync"), 1):
            provider.replies.append(Reply(body={"id": f"re_{turn}"}))
            assert "__interrupt__" in run(input={"order": "A-1"}, durability=durability)
            assert run(command={"resume": "yes"}, durability=durability) == {"id": f"re_{turn}"}
            assert len(provider.received) == turn
        provider.replies.append(HANG_UP)
        assert run(input={"order": "A-2"})["__error__"]["error"] == "OutcomeUnknown"
        claims = Claims(str(tmp_path / ".twice" / "ledger.sqlite"))
        claims.settle(claims.open()[0].id, provider_id="re_3")
        assert "__interrupt__" in run()
        assert (run(command={"resume": "yes"}), len(provider.received)) == ({"id": "re_3"}, 3)
