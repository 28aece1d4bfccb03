"""The demo's audits, pinned. After an intended change: `python -m tests.samples.test_pinned`."""

import json
import re
import tempfile
from pathlib import Path

import pytest

from tests.closing import audited
from twice_samples.demo import record_demo

PINNED = Path(__file__).with_name("pinned")


def lines(case):
    """The JSON, a line for each item, without the times and ids that each recording makes anew."""
    document = audited(case)
    for effect in document["effects"]:
        for record in effect["records"]:
            record["request"] = bool(record["request"])
    for finding in document["findings"]:
        del finding["time"]
        finding.pop("paid_at", None)
        finding["evidence"] = sorted(pointer["type"] for pointer in finding["evidence"])
        if not finding.get("effect"):
            del finding["id"]
    for name, part in document.items():
        items = map(json.dumps, part if isinstance(part, list) else [part])
        for item in sorted(re.sub(r"\d{4}-\d\d-\d\d [\d:]+", "TIME", item) for item in items):
            yield f"{name}: {item}"


@pytest.mark.parametrize("pinned", sorted(PINNED.iterdir()), ids=lambda path: path.stem)
def test_a_demo_case_audits_as_pinned(demo_cases, pinned):
    assert list(lines(demo_cases / pinned.stem)) == pinned.read_text().splitlines()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # The others are held against their own truth.
        recorded = record_demo(Path(folder), print)
        cases = [case for case in recorded if (PINNED / f"{case.name}.txt").exists()]
        for case in cases:
            (PINNED / f"{case.name}.txt").write_text("".join(f"{line}\n" for line in lines(case)))
