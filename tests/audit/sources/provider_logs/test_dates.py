from datetime import datetime

import pytest

from tests.audit.sources.provider_logs.logs import read_rows
from twice_audit.model.errors import AuditError


def at(iso):
    return int(datetime.fromisoformat(f"{iso}Z").timestamp()) * 10**9


def times(folder, *cells, **settings):
    return [row.time for row in read_rows(folder, *({"created": c} for c in cells), **settings)]


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-14 15:30:00",
        "2026-03-14T21:00:00+0530",
        "2026-03-14t15:30:00z",
        "20260314T153000Z",
        "20260314153000",
        "2026-03-14 15:30:00 UTC",
        "2026-03-14 10:30:00 -0500",
        "2026/3/14 15:30",
        "14.03.2026 15:30",
        "14/03/26 16:30 GMT+1",
        "3/14/2026 3:30:00 PM",
        "14-Mar-2026 15:30",
        "March 14th, 2026 at 3:30 p.m.",
        "Sat, 14 Mar 2026 15:30:00 GMT",
        "Sat Mar 14 15:30:00 UTC 2026",
        "2026年3月14日 15:30",
        "2026-03-14 16:30 CET",
        "3/14/2026 8:30 AM PDT",
        "2026-03-14T16:30:00 (Europe/Berlin)",
        "14. März 2026 15:30",
        "14 de marzo de 2026 15:30",
        "1773502200",
        "1773502200.0",
        "1773502200000",
        "46095.645833333",
    ],
)
def test_spellings_of_one_moment(tmp_path, cell):
    assert times(tmp_path, cell) == [at("2026-03-14T15:30")]


def test_a_zone_that_has_several_meanings_is_good_to_a_day(tmp_path):
    [record] = read_rows(tmp_path, {"created": "2026-03-14 15:30:05 CST"})
    assert (record.time, record.spread // (3600 * 10**9)) == (at("2026-03-14T01:30:05"), 26)


def test_midnight_noon_and_fractions(tmp_path):
    assert times(tmp_path, "3/14/26 12:00 AM", "3/14/26 12:00 PM", "3/14/26 0:00:00.25") == [
        at("2026-03-14T00:00"),
        at("2026-03-14T12:00"),
        at("2026-03-14T00:00") + 250_000_000,
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "31/02/2026",
        "March 2026",
        "14 March",
        "15:30",
        "2026-03-14 25:00",
        "9999-01-01",
        "0001-01-01T00:00+05:00",
        "1.77E+09",
        "42",
    ],
)
def test_a_time_that_is_partial_or_impossible_is_rejected(tmp_path, cell):
    [rejected] = read_rows(tmp_path, {"created": cell})
    assert rejected.reason == f'"{cell}" under created is not a time'


@pytest.mark.parametrize(("later", "day"), [("13/04/2026", "04-03"), ("04/13/2026", "03-04")])
def test_a_later_row_settles_the_order(tmp_path, later, day):
    assert times(tmp_path, "03/04/2026", "05/05/2026", later)[0] == at(f"2026-{day}T00:00")


def test_the_setting_settles_the_order(tmp_path):
    assert times(tmp_path, "03/04/2026", date_order="month-first") == [at("2026-03-04T00:00")]


@pytest.mark.parametrize(
    ("others", "why"),
    [
        (["2026-04-13", "13 April 2026"], "no other row settles it"),
        (["13/04/2026", "04/13/2026"], "the other rows disagree"),
    ],
)
def test_an_unsettled_order_is_never_guessed(tmp_path, others, why):
    with pytest.raises(AuditError) as raised:
        times(tmp_path, "03/04/2026", *others)
    assert str(raised.value).endswith(
        f'log.csv, row 2: "03/04/2026" could be 3 April or 4 March, and {why}. '
        "Set `date_order` in twice.toml."
    )
