"""The `twice_case` fixture.

pytest imports this in every project that has Twice installed, so it imports nothing of Twice's
until the fixture is used. It lives in this package because the package's `__init__` is empty.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from twice_cli.recorded_case import RecordedCase


@pytest.fixture
def twice_case(tmp_path_factory: pytest.TempPathFactory) -> Iterator["RecordedCase"]:
    """Records the test's LangGraph runs. End the test with `twice_case.assert_clean()`."""
    from twice_cli.recorded_case import recorded_case

    with recorded_case(tmp_path_factory.mktemp("twice-case-")) as case:
        yield case
