import pytest

import twice
from tests.closing import LOG, refund
from tests.collect.conftest import collector  # noqa: F401


@pytest.fixture
def case(bench):
    """A closed journal: `lost` paid order-1 twice, and `alice-7` and `bob` paid once each."""
    bench.settings(LOG)
    refund(bench, "alice-7", "order-of-alice", key="refund:order-of-alice")
    refund(bench, "lost", "order-1", "lost-response")
    refund(bench, "bob", "order-3", key="refund:order-3")
    twice.uninstrument()
    return bench.folder
