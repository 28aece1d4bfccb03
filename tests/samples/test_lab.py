import msgspec
import pytest

from tests.samples.expected import COMBINATIONS, expected_row
from twice_samples.lab import run_lab, run_trial
from twice_samples.trials import GUARDED_SETUPS


def test_the_lab_counts_from_evidence_what_the_provider_is_known_to_receive(tmp_path):
    """test_audited.py holds the server's own counts to the same table."""
    rows = msgspec.to_builtins(run_lab(tmp_path))
    assert rows == [expected_row(*combination) for combination in COMBINATIONS]


@pytest.mark.parametrize("setup", GUARDED_SETUPS, ids=lambda each: f"{each.request}-{each.fault}")
def test_under_the_guard_the_unedited_desk_sends_each_once(tmp_path, setup):
    trial = run_trial(tmp_path, setup)
    kinds = ["notice", "refund"] if setup.request == "high" else ["refund"]
    assert [each.kind for each in trial.received if each.outcome == "applied"] == kinds
    assert [trial.delivered(kind) for kind in kinds] == [1] * len(kinds)
    assert trial.needed_a_person == (setup.fault not in ("none", "paid-crash"))
