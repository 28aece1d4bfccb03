"""Every release opens what earlier ones stored. Add a folder for a new format; never remake one.

In each, thread `lost` paid order-1 twice and `guarded` paid order-2 once. The pack is of `lost`.
"""

import shutil
from pathlib import Path

import pytest

import twice
from tests.closing import audited, command, finding, mark, refund, succeeds

STORED = Path(__file__).parent


def each(name):
    return {"params": sorted(STORED.glob(f"format-*/{name}")), "ids": lambda path: path.parent.name}


@pytest.fixture(**each("case"))
def case(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "case")


@pytest.fixture(**each("pack.zip"))
def pack(request):
    return request.param


def holds_the_incident(case):
    totals, review = audited(case)["totals"], finding(case)["review"]
    assert totals["excess"] == {"USD": {"confirmed": "42.00", "possible": "0.00"}}
    assert totals["recovered"] == {"USD": "30.00"}
    assert totals["reviews"] == {"benign": 2, "recovered": 1}
    assert (review["by"], review["signed_off"]["by"]) == ("Ana", "Ben")
    assert finding(case, "node-reran", None)["causes"] == ["retry"]


def test_a_journal_is_read_whole_and_its_reviews_still_stand(case):
    holds_the_incident(case)
    threads = {t["thread"]: (t["verdict"], t["gaps"]) for t in audited(case)["threads"]}
    assert threads == {"lost": ("incident", 0), "guarded": ("clean", 0)}


def test_its_reviews_can_be_added_to(case):
    review = mark(case, finding(case)["id"], "benign")
    succeeds("review", "sign", review, "--case", case, "--by=Ben")
    assert command("audit", case).status == 0


def test_removed_threads_stay_away_and_a_late_duplicate_is_found(bench, tmp_path):
    """Here `guarded` was pruned and `lost` forgotten."""
    case = shutil.copytree(STORED / "removals-2" / "case", tmp_path / "removed")
    assert audited(case)["threads"] == audited(case)["findings"] == []
    for subject in "abc":
        # Or this provider would give an id that the sample's gave.
        bench.send(subject)
    twice.instrument(case / "journal")
    refund(bench, "late", "order-2")
    assert finding(case, subject="order-2")["threads"] == ["late"]


def test_a_rotated_file_is_missed(tmp_path):
    case = shutil.copytree(STORED / "format-2" / "case", tmp_path / "case")
    (file := min((case / "journal").iterdir())).unlink()
    assert any(file.name in each["message"] for each in audited(case)["findings"])


def test_a_correction_and_a_cases_sign_off_still_stand(tmp_path):
    case = shutil.copytree(STORED / "format-1" / "case", tmp_path / "case")
    shutil.copy(STORED / "reviews-2" / "reviews.jsonl", case)
    audit = audited(case)
    assert (audit["sign_off"]["by"], audit["sign_off"]["holds"]) == ("Ben", True)
    assert [audit["bridge"]["USD"][n] for n in ("overpaid", "outstanding")] == ["35.00", "5.00"]


def test_a_signed_pack_of_a_period_names_its_signer():
    folder = STORED / "format-2"
    said = succeeds("verify", folder / "pack.zip", "--signer", folder / "signer.pub").said
    assert "the holder of that key made the pack" in said
    assert audited(folder / "pack.zip")["period"]["to"] == "2026-12-31"


def test_a_pack_verifies_and_opens_as_a_case(pack):
    assert "Verified" in succeeds("verify", pack).out
    holds_the_incident(pack)
    assert "paid twice" in succeeds("show", "lost", "--case", pack).said
