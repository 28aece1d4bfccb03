"""The app that declares nothing, against what its bank and its books really hold."""

from collections import Counter
from pathlib import Path

from tests.closing import audited
from twice_samples.payables import app
from twice_samples.payables.morning import record_morning


def test_the_app_knows_nothing_of_twice():
    assert "twice" not in Path(app.__file__).read_text()


def test_every_duplicate_is_found_and_priced_and_no_lookalike_is(tmp_path):
    truth = record_morning(tmp_path)
    assert not (tmp_path / "twice.toml").exists()
    result = audited(tmp_path)

    for route, made in (("/transfers", truth.transfers), ("/ledger", truth.bookings)):
        effects = [effect for effect in result["effects"] if effect["kind"].endswith(route)]
        assert {e["subject"]: e["delivered"]["max"] for e in effects} == Counter(made)
    assert result["totals"]["excess"] == {"EUR": {"confirmed": "1592.40", "possible": "96.15"}}
    assert {t["thread"]: t["verdict"] for t in result["threads"] if t["verdict"] != "clean"} == {
        "job-01": "incident",
        "job-06": "incident",
        "job-07": "at-risk",
        "job-10": "incident",
    }
