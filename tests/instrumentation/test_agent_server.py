"""`twice run -- langgraph dev`, which .ci/agent-server installs in a venv of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from tests.instrumentation.capture.wire import Http, Server
from tests.instrumentation.journals import ended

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


def test_runs_succeed_and_are_recorded_where_blocking_calls_are_forbidden(tmp_path):
    def run(order):
        wanted = {"assistant_id": "desk", "input": {"order": order}}
        while True:
            try:
                return client.post(f"http://127.0.0.1:{port}/runs/wait", json=wanted).json()
            except httpx.ConnectError:
                assert app.poll() is None
                time.sleep(0.2)

    (tmp_path / "desk.py").write_text(GRAPH)
    settings = {"dependencies": ["."], "graphs": {"desk": "./desk.py:graph"}}
    (tmp_path / "langgraph.json").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    programs = Path(sys.executable).parent
    dev = [programs / "langgraph", "dev", "--no-browser", "--no-reload", "--host", "127.0.0.1"]
    command = [programs / "twice", "run", "--", *dev, "--port", str(port)]
    journal = tmp_path / ".twice" / "journal"
    with Server(Http) as provider, httpx.Client(trust_env=False, timeout=60) as client:
        environment = os.environ | OFFLINE | {"PROVIDER": provider.url}
        with subprocess.Popen(command, cwd=tmp_path, env=environment) as app:
            try:
                assert run("a") == {"status": 200}
                assert not any(journal.glob("*.lost"))
                journal.rename(journal.with_name("old"))
                assert run("b") == {"status": 200}
            finally:
                app.send_signal(signal.SIGINT)
    for folder in (journal.with_name("old"), journal):
        types = [span["attributes"]["twice.type"] for span in ended(folder)]
        assert (types.count("request"), types.count("invocation")) == (2, 1)
    assert len(list(journal.glob("*.lost"))) == 1
