import pytest

from tests.audit.accounts.desk import Desk


@pytest.fixture
def desk(tmp_path):
    made = Desk(tmp_path)
    yield made
    made.saver.conn.close()
