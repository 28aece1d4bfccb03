import pytest

import twice_audit
from tests.instrumentation.capture.conftest import certificates, redis_port  # noqa: F401
from tests.instrumentation.capture.sql.conftest import database_for  # noqa: F401
from tests.instrumentation.capture.wire import Http, Server
from twice_samples.provider import Provider


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def server():
    with Server(Http) as server:
        yield server


@pytest.fixture
def drill(tmp_path):
    """Takes a StateGraph too."""

    def run(graph, input=None, **options):
        build = getattr(graph, "compile", graph)
        return twice_audit.drill(build, input or {}, case=tmp_path, **options)

    return run
