"""A job on the clock may start anywhere in its first seconds."""

import pytest

from twice_audit._runs.schedules import HOUR, MINUTE, SECOND, lone_beats, on_schedule


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(1, 313, True), (14, 600, True), (1, 13, False), (1, 316, False), (20, 320, False)],
)
def test_two_runs_at_the_start_of_five_minutes(first, second, expected):
    assert on_schedule([first * SECOND, second * SECOND]) == [False, expected]


@pytest.mark.parametrize(("hours", "is_lone"), [(1, 1), (12, 1), (23, 0), (25, 0), (167, 0)])
def test_a_daily_or_weekly_job_keeps_its_schedule_when_the_clocks_change(hours, is_lone):
    assert list(lone_beats([7 * MINUTE, 7 * MINUTE + hours * HOUR])) == [(0, 1)] * is_lone
