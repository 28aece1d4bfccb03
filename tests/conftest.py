import logging

import pytest

import twice
from tests.postgres import postgres, postgres_server  # noqa: F401


@pytest.fixture(autouse=True)
def no_swallowed_errors(request, caplog):
    """Instrumentation logs its own failures instead of raising them; here they fail the test."""
    yield
    twice.uninstrument()
    if "expects_twice_errors" not in request.fixturenames:
        records = caplog.get_records("call")
        assert not [r for r in records if r.name == "twice" and r.levelno >= logging.ERROR]


@pytest.fixture
def expects_twice_errors():
    """Asked for by a test that makes instrumentation fail on purpose."""


@pytest.fixture
def bench(tmp_path):
    """An instrumented case with a payment provider of its own."""
    from tests.bench import Bench
    from twice_samples.provider import Provider

    folder = tmp_path / "case"
    folder.mkdir()
    with Provider(log=folder / "provider.csv") as provider:
        made = Bench(folder, provider)
        made.instrument()
        yield made
