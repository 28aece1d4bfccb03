import pytest

from tests.cli.watcher.inbox import opened_inbox
from twice_cli.watcher import looking


@pytest.fixture
def inbox():
    with opened_inbox() as box:
        yield box


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr(looking, "SETTLE_SECONDS", 0)
