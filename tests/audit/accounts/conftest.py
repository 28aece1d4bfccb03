import pytest

from tests.audit.accounts.desk import Desk
from twice_samples.quarter.recording import record_for_the_demo


@pytest.fixture
def desk(tmp_path):
    made = Desk(tmp_path)
    yield made
    made.saver.conn.close()


@pytest.fixture(scope="session")
def quarter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quarter")
    return folder, record_for_the_demo(folder)
