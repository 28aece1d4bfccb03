"""A few seeds of each target. docs/proof.md says how to run more."""

import logging
import os
import re
import signal
import sys
from collections import Counter

import pytest

from tests.fuzz.targets import MORE_BYTES, TARGETS, Target, fuzz
from tests.proof.undeclared.services import Services

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's.")


@pytest.mark.parametrize("name", TARGETS)
def test_any_input_gives_a_result_or_a_refusal(tmp_path_factory, name):
    outcomes = Counter()
    with Services() as services:
        for seed in range(3):
            counts, faults = fuzz(name, seed, tmp_path_factory.mktemp(name), services)
            assert faults == []
            outcomes.update(counts)
    assert outcomes.total() == 3 * TARGETS[name].inputs
    assert outcomes["result"], "nothing got past the parser"


def swallow(*_):
    logging.getLogger("twice").error("failed", exc_info=KeyError())
    return "result"


@pytest.mark.parametrize(
    ("run", "kind"),
    [
        (lambda *_: re.match("(a+)+b", "a" * 99), "TooSlow"),
        (lambda *_: bytes(2 * MORE_BYTES), "MemoryError"),
        (lambda *_: os.kill(os.getpid(), signal.SIGKILL), "death"),
        (swallow, "KeyError"),
    ],
)
def test_a_fault_is_noticed(tmp_path, monkeypatch, run, kind):
    monkeypatch.setitem(TARGETS, "faulty", Target(run, inputs=1, seconds=0.1))
    assert [found for found, _ in fuzz("faulty", 0, tmp_path)[1]] == [kind]
