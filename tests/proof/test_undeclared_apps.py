"""A quick sample of the proof on undeclared apps. docs/proof.md has the long run."""

import os
import shutil

import pytest

from tests.proof import runs
from tests.proof.undeclared.channels import CHANNELS
from tests.proof.undeclared.services import Services
from tests.proof.undeclared.truth import check_app

# Two for each channel, and the seeds that once found a fault.
SEEDS = [*range(2 * len(CHANNELS)), 56, 65, 85, 117, 126, 140, 154, 204, 235, 366, 387, 654, 757]
SEEDS += [722, 963, 2722, 5651]


@pytest.fixture(scope="module")
def services():
    if not shutil.which("redis-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("redis-server is not on PATH.")
    with Services() as started:
        yield started


@pytest.mark.parametrize("seed", SEEDS)
def test_the_audit_agrees_with_what_really_arrived(tmp_path, services, seed):
    counts, faults = check_app(seed, tmp_path, services)
    assert faults == []
    assert counts["payments"]


def test_an_audit_that_is_blind_fails_the_proof(tmp_path, services):
    (tmp_path / "twice.toml").write_text('[routes]\nreads = ["* *"]\n')
    counts, faults = check_app(0, tmp_path, services)
    assert [kind for kind, _ in faults] == ["miss"] * counts["duplicates"] != []


def test_a_long_run_goes_on_from_its_last_whole_chunk(tmp_path, monkeypatch):
    ran = []

    def check(seed, folder, services):
        ran.append(seed)
        assert seed != 3, "wrong"
        return {"seeds": 1}, []

    monkeypatch.setitem(runs.PROOFS, "toy", check)
    seeds = range(runs.CHUNK + 2)
    next(runs.chunks("toy", seeds, tmp_path))
    first, rest = runs.chunks("toy", seeds, tmp_path)
    assert ran == list(seeds)
    assert (first.counts, rest.counts) == ({"seeds": runs.CHUNK - 1}, {"seeds": 2})
    assert [fault[:2] for fault in first.faults] == [(3, "failure")]
    assert [folder.name for folder in tmp_path.glob("*/seed-*")] == ["seed-3"]
