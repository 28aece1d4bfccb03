import subprocess
import sys

import pytest

from twice_audit._case import find_case
from twice_audit._opening import open_index


@pytest.fixture(scope="session")
def odd_case(tmp_path_factory, pytestconfig):
    """Recorded in a process of its own, since it forks and sets the clock back."""
    folder = tmp_path_factory.mktemp("odd")
    recorder = [sys.executable, "-m", "tests.dashboard.thread.odd_threads", folder]
    subprocess.run(recorder, check=True, cwd=pytestconfig.rootpath)
    return folder


@pytest.fixture(scope="session")
def reports(odd_case, demo_cases):
    """By case, then by thread. `history` and `spans` are the odd threads with half the evidence."""
    cases = {
        **{name: find_case(demo_cases / name) for name in ("unguarded", "guarded", "state")},
        "odd": find_case(odd_case),
        "history": find_case(checkpoints=odd_case / "checkpoints.sqlite"),
        "spans": find_case(spans=[odd_case / "journal"]),
    }
    found = {}
    for name, case in cases.items():
        with open_index(case) as index:
            found[name] = {row.thread: index.thread(row.thread) for row in index.threads()}
    return found
