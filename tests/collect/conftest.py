import pytest

import twice
from tests.collect.collecting import TOKEN, Collector


@pytest.fixture
def collector(tmp_path):
    collector = Collector(tmp_path / "central")
    collector.start()
    yield collector
    # While it can still be flushed to.
    twice.uninstrument()
    collector.stop()


@pytest.fixture
def token(monkeypatch):
    """Ask for it before the collector."""
    monkeypatch.setenv("TWICE_COLLECT_TOKEN", TOKEN)
    return TOKEN
