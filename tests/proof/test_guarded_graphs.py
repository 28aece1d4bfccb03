"""A quick sample of the proof of the guard. docs/proof.md has the long run."""

import pytest

from tests.proof.guarded.truth import check_guard


# With the seeds that once found a fault.
@pytest.mark.parametrize("seed", [1, 2, 4, 6, 7, 8, 29, 40, 54, 60, 212, 5017, 8660])
def test_the_provider_makes_each_refund_that_is_meant_and_no_other(tmp_path, seed):
    counts, faults = check_guard(seed, tmp_path)
    assert faults == []
    assert counts["graphs"]


def test_without_the_guard_the_proof_fails(tmp_path):
    _, faults = check_guard(2, tmp_path, guard=False)
    assert {kind for kind, _ in faults} == {"duplicate"}


def test_it_does_so_with_the_ledger_in_postgresql(tmp_path, postgres):
    counts, faults = check_guard(7, tmp_path, ledger=postgres.owner)
    assert (faults, counts["refunds"] > 0) == ([], True)
