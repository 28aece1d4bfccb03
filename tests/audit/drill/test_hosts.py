"""No request here can reach anything but the test's own server, even if the guard is broken."""

import smtplib
import socket

import aiohttp
import pytest

from tests.bench import chain
from tests.instrumentation.capture.clients import CLIENTS
from tests.instrumentation.capture.wire import Server, Smtp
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
