"""No request here can reach anything but the test's own server, even if the guard is broken."""

import smtplib
import socket
import sys

import aiohttp
import openai
import psycopg
import pytest
import redis
from celery import Celery
from mcp import ClientSession
from mcp.client.sse import sse_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client

from tests.bench import chain
from tests.instrumentation.capture.clients import CLIENTS
from tests.instrumentation.capture.test_mcp import BANK
from tests.instrumentation.capture.wire import Server, Smtp, free_port, serving
from twice_audit import AuditError
from twice_audit._drill.hosts import allowed_host, may_write

MADE_UP = "payments.invalid"


@pytest.fixture(autouse=True)
def every_name_is_loopback(monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: real("127.0.0.1", *a, **k))
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", aiohttp.ThreadedResolver)


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST.", "127.8.9.1", "[::1]", "::ffff:127.0.0.1"]
)
def test_loopback_is_open(host):
    assert may_write(host, frozenset())


@pytest.mark.parametrize(
    "host",
    ["", "0.0.0.0", "192.0.2.1", "127.0.0.1.invalid", "localhost.invalid", "a.sandbox.invalid"],
)
def test_any_other_host_is_closed(host):
    assert not may_write(host, frozenset({"sandbox.invalid"}))


@pytest.mark.parametrize("written", ["", "*", "https://sandbox.invalid", "sandbox.invalid:443"])
def test_an_allowed_host_is_only_a_host(written):
    with pytest.raises(AuditError, match="no scheme, port or wildcard"):
        allowed_host(written)


def sending(server, client="http.client", method="POST"):
    def pay(state):
        CLIENTS[client](method, f"http://{MADE_UP}:{server.port}/orders", b"7", {}, None)

    return pay


@pytest.mark.parametrize("client", CLIENTS)
def test_a_write_to_another_host_stops_the_drill_before_it_leaves(drill, server, client):
    with pytest.raises(AuditError, match=f"POST {MADE_UP}/orders at .*--allow-host {MADE_UP}"):
        drill(chain(sending(server, client)))
    assert server.received == []


def test_mail_to_another_host_is_stopped(drill):
    def mail(state):
        smtplib.SMTP(MADE_UP, server.port, "localhost").sendmail("a@b.invalid", "c@d.invalid", "x")

    with Server(Smtp) as server, pytest.raises(AuditError, match=f"SMTP {MADE_UP}"):
        drill(chain(mail))
    assert server.received == []


def test_a_write_in_build_is_stopped(drill, server):
    with pytest.raises(AuditError, match="is not loopback"):
        drill(sending(server))
    assert server.received == []


def test_a_write_as_the_file_is_imported_is_stopped(drill, server, tmp_path):
    app = tmp_path / "eager.py"
    app.write_text(
        f"import http.client\nhttp.client.HTTPConnection({MADE_UP!r}, {server.port})"
        ".request('POST', '/orders')"
    )
    with pytest.raises(AuditError, match=r"eager\.py:2 was sent"):
        drill(f"{app}:build")
    assert server.received == []


def test_an_allowed_host_is_drilled(drill, server):
    assert drill(chain(sending(server)), allow_hosts=[MADE_UP.upper()]).verdict == "failed"


def test_a_read_is_let_through(drill, server):
    assert drill(chain(sending(server, method="GET"))).effects == ()
    assert len(server.received) == 1


def in_a_node(write):
    def node(state):
        write()

    return chain(node)


@pytest.mark.parametrize(
    "place", [in_a_node, lambda write: lambda saver: write()], ids=["node", "build"]
)
def test_redis_on_another_host_is_stopped(drill, redis_port, place):
    with pytest.raises(AuditError, match=f"RPUSH {MADE_UP}"):
        drill(place(lambda: redis.Redis(MADE_UP, redis_port).rpush("stopped", "A-17")))
    with redis.Redis("127.0.0.1", redis_port) as own:
        assert not own.exists("stopped")


def test_a_task_for_a_broker_on_another_host_is_stopped(drill, redis_port):
    app = Celery(broker=f"redis://{MADE_UP}:{redis_port}/3", set_as_current=False)
    with pytest.raises(AuditError, match=f"TASK {MADE_UP}/billing.refund"):
        drill(in_a_node(lambda: app.send_task("billing.refund")))
    with redis.Redis("127.0.0.1", redis_port, db=3) as own:
        assert not own.exists("celery")


def test_a_commit_on_another_host_is_stopped(drill, database_for):
    database = database_for("psycopg")

    def write():
        with psycopg.connect(database.address, host=MADE_UP, hostaddr="127.0.0.1") as connection:
            connection.execute("INSERT INTO refunds (order_id) VALUES ('A-17')")

    with pytest.raises(AuditError, match=f"INSERT {MADE_UP}/refunds"):
        drill(in_a_node(write))
    assert database.rows() == []


def test_a_model_call_is_stopped_only_if_its_provider_may_run_tools(drill, server):
    client = openai.OpenAI(api_key="none", base_url=f"http://{MADE_UP}:{server.port}/v1")
    bank = {"type": "mcp", "server_label": "bank", "server_url": f"{server.url}/mcp"}
    with pytest.raises(AuditError, match="lets the provider run tools"):
        drill(in_a_node(lambda: client.responses.create(model="m", input="Pay.", tools=[bank])))
    assert server.received == []
    drill(in_a_node(lambda: client.responses.create(model="m", input="Pay.")))
    assert len(server.received) == 1


def test_a_bare_socket_is_stopped_by_its_peers_address(drill, server):
    class Disguised(socket.socket):
        def getpeername(self):
            return "192.0.2.1", server.port

    def write():
        with Disguised() as line:
            line.connect(("127.0.0.1", server.port))
            line.sendall(b"POST /orders HTTP/1.0\r\n\r\n")

    with pytest.raises(AuditError, match=r"--allow-host 192\.0\.2\.1"):
        drill(in_a_node(write))
    assert server.received == []


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_an_mcp_call_to_another_host_is_stopped(drill, tmp_path, transport):
    port, calls = free_port(), tmp_path / "calls"
    # The server answers only to its own name.
    headers = {"Host": f"127.0.0.1:{port}"}

    async def pay(state):
        if transport == "sse":
            way = sse_client(f"http://{MADE_UP}:{port}/sse", headers)
        else:
            http = create_mcp_http_client(headers)
            way = streamable_http_client(f"http://{MADE_UP}:{port}/mcp", http_client=http)
        async with way as streams, ClientSession(*streams[:2]) as session:
            await session.initialize()
            await session.call_tool("refund", {"order_id": "A-17", "amount": 1, "currency": "USD"})

    server = serving([sys.executable, BANK, calls, str(port), transport], port)
    with server, pytest.raises(AuditError, match=f"--allow-host {MADE_UP}"):
        drill(chain(pay))
    assert not calls.exists()
