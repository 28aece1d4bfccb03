import pytest

from tests.closing import LOG, refund


@pytest.fixture
def case(bench):
    """Thread `a` paid order-1 twice, with no key."""
    refund(bench, "a", "order-1", "lost-response")
    bench.settings(LOG)
    return bench.folder
