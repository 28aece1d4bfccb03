"""A quick sample of the proof of the guard. docs/proof.md has the long run."""

import pytest

from tests.proof.guarded.truth import check_guard


@pytest.mark.parametrize("seed", range(10))
def test_the_provider_makes_each_refund_that_is_meant_and_no_other(tmp_path, seed):
    counts, faults = check_guard(seed, tmp_path)
    assert faults == []
    assert counts["graphs"]


def test_without_the_guard_the_proof_fails(tmp_path):
    _, faults = check_guard(0, tmp_path, guard=False)
    assert {kind for kind, _ in faults} == {"duplicate"}
