import pytest

from tests.audit.history.graphs import Desk


@pytest.fixture(params=["sqlite", "sqlite-without-paths", "postgres", "mongodb"])
def desk(request, tmp_path):
    if request.param in ("postgres", "mongodb"):
        database = request.getfixturevalue(request.param)
        return Desk(database.reader, database.owner)
    return Desk(tmp_path / "app.sqlite", drops_paths=request.param != "sqlite")
