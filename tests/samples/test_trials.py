import subprocess
import sys

import pytest

from twice_audit.model.errors import AuditError
from twice_samples.trials import Setup, run_apart

CALLER = """
import os, sys
from twice_samples.trials import Setup, run_apart
os.environ.update(TWICE_RUN_JOURNAL="journal", OTEL_RESOURCE_ATTRIBUTES="service.version=mine")
(trial,) = run_apart([Setup("high", "lost-retry", False)])
print(trial.delivered("refund"), len(trial.received), trial.report.summary.version == "mine")
print("langgraph" in sys.modules)
"""


def test_a_trial_leaves_its_callers_process_folder_and_journal_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    printed = subprocess.check_output([sys.executable, "-c", CALLER], cwd=tmp_path, text=True)
    assert printed.split() == ["2", "4", "False", "False"]
    assert list(tmp_path.iterdir()) == []


def test_a_failed_run_says_why():
    with pytest.raises(AuditError, match="no-such-fault"):
        run_apart([Setup("high", "no-such-fault", False)])
