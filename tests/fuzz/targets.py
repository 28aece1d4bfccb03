"""Running a seed's inputs in a child process, under caps on time and memory."""

import json
import logging
import os
import resource
import signal
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import twice
from tests.bench import in_child
from tests.closing import succeeds
from tests.fuzz import evidence, traffic
from tests.fuzz.mutations import PACKERS, bomb
from tests.fuzz.samples import in_postgres, samples
from twice import _journal

MORE_BYTES = 2**30


class Target(NamedTuple):
    # Takes a generator and an empty folder, and says "result" or "refusal".
    run: Callable[[Random, Path], str]
    # In a seed, and the seconds of CPU that one may take.
    inputs: int
    seconds: float
    is_recorded: bool = False
    # Whether it takes the URL of a database first.
    needs_postgres: bool = False


TARGETS = {
    "checkpoints": Target(evidence.checkpoints, 5, 5),
    "postgres": Target(evidence.postgres, 5, 5, needs_postgres=True),
    "journals": Target(evidence.journals, 5, 5),
    "spans": Target(evidence.spans, 5, 5),
    "exports": Target(evidence.exports, 5, 5),
    "packs": Target(evidence.packs, 5, 5),
    "collector": Target(evidence.collector, 5, 5),
    "sql": Target(traffic.sql, 100, 3, is_recorded=True),
    "bodies": Target(traffic.bodies, 50, 3, is_recorded=True),
}


class TooSlow(BaseException):
    """No `except Exception` hides it."""


def fuzz(name, seed, folder, services=None):
    """Counts of the outcomes, and the kind and words of each fault."""
    _warm_up()
    report, target = folder / "report.json", TARGETS[name]
    if target.needs_postgres:
        target = target._replace(run=partial(target.run, in_postgres(services.postgres_url)))
    status = in_child(lambda: report.write_text(json.dumps(_capped(name, target, seed, folder))))
    return json.loads(report.read_text()) if status == 0 else ({}, [("death", f"status {status}")])


@cache
def _warm_up():
    """Or each child would import the whole audit."""
    succeeds("verify", evidence.STORED / "format-2/pack.zip")
    samples(), bomb(), *map(bomb, PACKERS)


def _capped(name, target, seed, folder):
    counts, faults = Counter(), []
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + MORE_BYTES,) * 2)
    # For a loop in C, which no handler interrupts.
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    signal.signal(signal.SIGPROF, _too_slow)
    sys.addaudithook(_refuse_connections)
    tempfile.tempdir = str(folder)
    os.fsync = _journal._sync = lambda _: None
    if target.is_recorded:
        twice.instrument(folder / "journal")
    # The recorder logs a failure of its own, and loses the record.
    logging.getLogger("twice").handlers = [failures := _Failures(logging.ERROR)]
    logging.getLogger("twice").propagate = False
    for number in range(target.inputs):
        (own := folder / str(number)).mkdir()
        failures.errors = []
        signal.setitimer(signal.ITIMER_PROF, target.seconds)
        try:
            counts[target.run(Random(f"{name} {seed} {number}"), own)] += 1
        except (Exception, TooSlow) as error:
            failures.errors.append(error)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        for error in failures.errors[:1]:
            told = "".join(traceback.format_exception(error, limit=-6))
            words = told.encode(errors="backslashreplace").decode()
            faults.append((type(error).__name__, f"input {number}: {words[-1800:]}"))
    return counts, faults


class _Failures(logging.Handler):
    def emit(self, record):
        self.errors.append(record.exc_info[1])


def _too_slow(*_):
    raise TooSlow


def _refuse_connections(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo"), "evidence led to the network"
