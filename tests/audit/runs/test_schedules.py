"""A job on the clock may start anywhere in its first seconds."""

import pytest

from twice_audit._runs.schedules import SECOND, on_schedule


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(1, 313, True), (14, 600, True), (1, 13, False), (1, 316, False), (20, 320, False)],
)
def test_two_runs_at_the_start_of_five_minutes(first, second, expected):
    assert on_schedule([first * SECOND, second * SECOND]) == [False, expected]
