import pytest

import twice
from tests.audit.packs.packs import members, pack
from tests.bench import Bench
from tests.closing import LOG, finding, mark, refund, succeeds
from twice_samples.provider import Provider


@pytest.fixture(scope="package")
def case(tmp_path_factory):
    """`lost` paid order-1 twice, `first` and `second` each paid order-2, and `other` is clean."""
    folder = tmp_path_factory.mktemp("packs") / "shop"
    folder.mkdir()
    with Provider(log=folder / "provider.csv") as provider:
        bench = Bench(folder, provider)
        bench.instrument()
        refund(bench, "first", "order-2")
        refund(bench, "lost", "order-1", "lost-response")
        refund(bench, "other", "private-order", key="private-key")
        refund(bench, "second", "order-2")
        twice.uninstrument()
    bench.settings(LOG)
    review = mark(folder, finding(folder)["id"], "recovered", why="A private reason")
    succeeds("review", "sign", review, "--case", folder, "--by", "Ben")
    mark(folder, finding(folder, subject="order-2")["id"], "confirmed")
    return folder


@pytest.fixture(scope="package")
def whole(case):
    return pack(case, unmasked=True)


@pytest.fixture
def files(whole):
    return members(whole)
