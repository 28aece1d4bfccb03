"""Format 1 of the guard's tables and of its stamp, from two threads that `refunding` left."""

import shutil
from pathlib import Path

import pytest
import requests
from langgraph.types import Command, interrupt

import twice
from tests.bench import RETRY, Bench, chain
from tests.instrumentation.capture.wire import Http, Server
from twice.formats.claim_tables import Claims

SAMPLE = Path(__file__).with_name("claims-1")


def refunding(url):
    def pay(state):
        answer = requests.post(f"{url}/refunds", json={"order_id": state["item"], "amount": "4.20"})
        interrupt("approve?")
        return {"notes": [answer.json()["id"]]}

    return chain(pay, retry_policy=RETRY)


def test_its_threads_go_on_and_send_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    bench = Bench(shutil.copytree(SAMPLE, tmp_path / "case"), None)
    twice.instrument(bench.folder / "journal", guard=True)
    (claim,) = Claims(str(bench.folder / "ledger.sqlite")).open()
    assert (claim.thread, claim.what) == ("unknown", "order_id=A-2, amount=4.20")
    with Server(Http) as server:
        graph = refunding(server.url)
        assert bench.invoke(graph, Command(resume="yes"), "answered")["notes"] == ["re_stored"]
        with pytest.raises(twice.OutcomeUnknown, match=claim.id):
            bench.invoke(graph, None, "unknown")
    assert not server.received
