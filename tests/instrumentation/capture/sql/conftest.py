import pytest

from tests.instrumentation.capture.sql.databases import DRIVERS, Database


@pytest.fixture
def database_for(request, tmp_path):
    def make(driver):
        is_file = "sqlite" in driver
        address = tmp_path / "books.db" if is_file else request.getfixturevalue("postgres").owner
        return Database(driver, address)

    return make


@pytest.fixture(params=DRIVERS)
def database(request, database_for):
    return database_for(request.param)
