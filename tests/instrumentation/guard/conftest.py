import json
from urllib.request import Request, urlopen

import pytest

import twice
from tests.bench import Bench
from tests.instrumentation.capture.conftest import (  # noqa: F401
    certificates,
    mail_server,
    only_loopback,
    send,
    server,
    strike,
    tls_server,
)
from twice._guard import tickets
from twice.formats.claim_tables import Claims


@pytest.fixture
def guarded(tmp_path, monkeypatch):
    """A case under the guard. `claims` is its ledger."""
    monkeypatch.setattr(tickets, "_PATIENCE", 0.01)
    bench = Bench(tmp_path, None)
    bench.claims = Claims(str(tmp_path / "ledger.sqlite"))
    twice.instrument(tmp_path / "journal", guard=True)
    return bench


@pytest.fixture
def post(server):  # noqa: F811
    """Sends a refund to a provider that knows no keys. `post.sent` is what that has received."""

    def post(path="/refunds", **fields):
        body = {"order_id": "A-1", "amount": "42.00", "currency": "USD", **fields}
        body = {name: value for name, value in body.items() if value is not None}
        with urlopen(Request(server.url + path, json.dumps(body).encode())) as response:
            return json.load(response)

    post.sent = server.received
    return post
