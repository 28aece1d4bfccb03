import msgspec

from tests.samples.expected import COMBINATIONS, expected_row
from twice_samples.lab import run_lab


def test_the_lab_counts_from_evidence_what_the_provider_is_known_to_receive(tmp_path):
    """test_refund_desk.py holds the server's own counts to the same table."""
    rows = msgspec.to_builtins(run_lab(tmp_path))
    assert rows == [expected_row(*combination) for combination in COMBINATIONS]
