import pytest


@pytest.fixture(params=["both", "spans"])
def evidence(request):
    """The journal alone tells the same story as the journal with the database."""
    return request.param
