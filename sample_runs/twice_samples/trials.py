"""The lab's runs, made in a process of their own.

Recording patches LangGraph and the HTTP clients of the whole process, which a server must be
spared. Importing this module loads neither.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import product

import msgspec
from msgspec import Struct

from twice_audit.model.errors import AuditError
from twice_audit.model.report import ThreadReport
from twice_samples.provider import Received

_MOST_SECONDS = 180
# With these, a sample would be recorded in the user's journal or sent to the user's tracing.
_NOT_INHERITED = ("TWICE_", "OTEL_", "LANGSMITH_", "LANGCHAIN_")


class Setup(Struct, frozen=True):
    request: str
    fault: str
    guards: bool
    # Whether the desk, unedited, runs under Twice's guard.
    guard: bool = False


class Trial(Struct, frozen=True):
    setup: Setup
    # What the audit made of the evidence, and what the provider itself knows that it was sent.
    report: ThreadReport
    received: tuple[Received, ...]

    @property
    def needed_a_person(self) -> bool:
        """Whether the guard held a request back until its claim was settled or released."""
        requests = (request for effect in self.report.effects for request in effect.requests)
        return any(request.error == "OutcomeUnknown" for request in requests)

    def delivered(self, kind: str) -> int:
        return sum(effect.delivered.min for effect in self.report.effects if effect.kind == kind)


SETUPS = tuple(
    Setup(*each)
    for each in product(
        ("low", "high"),
        ("none", "503-crash", "503-retry", "lost-retry", "paid-crash"),
        (False, True),
    )
)
GUARDED_SETUPS = tuple(Setup(s.request, s.fault, False, True) for s in SETUPS if not s.guards)


def run_apart(setups: Sequence[Setup]) -> list[Trial]:
    """Leaves no file behind."""
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)
    }
    with tempfile.TemporaryDirectory(prefix="twice-") as folder:
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", "twice_samples.lab", folder],
                input=msgspec.msgpack.encode(setups),
                capture_output=True,
                env={**kept, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                timeout=_MOST_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise AuditError(f"The lab was stopped after {_MOST_SECONDS} s. Try again.") from error
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise AuditError(f"The lab's run failed ({reason or 'it was killed'}). Try `twice lab`.")
    return msgspec.msgpack.decode(done.stdout, type=list[Trial])
