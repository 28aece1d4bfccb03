import os
import shutil
import ssl

import pytest
import trustme
from langgraph.checkpoint.sqlite import SqliteSaver

import twice
from tests.instrumentation.capture.clients import CLIENTS
from tests.instrumentation.capture.repeats import FirstWrite
from tests.instrumentation.capture.undeclared import App
from tests.instrumentation.capture.wire import Http, Journal, Server, Smtp, free_port, serving
from twice import hooks


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def journal(tmp_path):
    twice.instrument(tmp_path / "journal")
    return Journal(tmp_path / "journal")


@pytest.fixture
def server():
    with Server(Http) as server:
        yield server


@pytest.fixture
def mail_server():
    with Server(Smtp) as server:
        yield server


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """The file of an authority to trust, and a server's context that it has signed."""
    authority, file = trustme.CA(), tmp_path_factory.mktemp("tls") / "authority.pem"
    authority.cert_pem.write_to_path(file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return str(file), context


@pytest.fixture
def tls_server(certificates):
    with Server(Http, certificates[1]) as server:
        yield server


@pytest.fixture(params=CLIENTS)
def send(request, certificates):
    def send(url, body=b'{"order": 7}', headers=(), method="POST", authority=certificates[0]):
        headers = {"Content-Type": "application/json", **dict(headers)}
        return CLIENTS[request.param](method, url, body, headers, authority)

    return send


@pytest.fixture
def strike():
    def strike(fault):
        hooks.inject(injector := FirstWrite(fault))
        return injector

    yield strike
    hooks.inject(hooks.Injector())


@pytest.fixture(scope="session")
def redis_port(tmp_path_factory):
    if not shutil.which("redis-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("redis-server is not on PATH.")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with serving(command, port, cwd=tmp_path_factory.mktemp("redis")):
        yield port


@pytest.fixture
def app(journal, server, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "checkpoints.sqlite")) as saver:
        yield App(server, saver, tmp_path)
