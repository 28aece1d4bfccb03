"""The `twice` command, timed from outside."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import environments
from benchmarks.cases import Cases, audit
from benchmarks.commands import seconds
from benchmarks.results import Row
from benchmarks.workload import TWICE, Workload

CHANGED_THREADS = 100
PHOENIX_THREADS = 300


def parsing(cases: Cases) -> Iterator[Row]:
    case = cases.audited(0.2, checkpoints=False, provider_log=False)
    began = time.perf_counter()
    for path in case.workload.journal.glob("*.jsonl"):
        with path.open("rb") as journal:
            for line in journal:
                json.loads(line)
    parsed = time.perf_counter() - began
    yield Row(
        f"{case.spans:,} spans, from file to a finished audit",
        f"{case.first.seconds:.1f} s",
        f"`json.loads` {parsed:.1f} s",
        case.first.seconds / parsed,
        "{:.1f} times as long",
        required=5,
        aim=3,
    )


def spans(cases: Cases) -> Iterator[Row]:
    python = environments.phoenix()
    case = cases.audited(0.2, checkpoints=False, provider_log=False)
    few = Workload.build(
        cases.folder / "phoenix",
        min(PHOENIX_THREADS, case.threads),
        checkpoints=False,
        provider_log=False,
        seed=cases.seed,
    )
    # Phoenix's gRPC port binds every address, so it gets a network with nothing but loopback.
    isolated = ["unshare", "--map-root-user", "--net"]
    script = Path(__file__).with_name("peers") / "phoenix_ingest.py"
    command = [*isolated, python, script, few.journal, few.folder]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert theirs["spans"] == case.spans // case.workload.copies * few.copies
    our_rate, their_rate = case.spans / case.first.seconds, theirs["spans"] / theirs["seconds"]
    yield Row(
        f"{case.spans:,} spans, from file to a finished audit",
        f"{our_rate:,.0f} spans/s",
        f"Phoenix {theirs['version']}, {their_rate:,.0f} spans/s",
        our_rate / their_rate,
        "{:.0f} times its rate",
        required=200,
        aim=500,
        more_is_better=True,
    )


def growth(cases: Cases) -> Iterator[Row]:
    small, large = cases.audited(0.1), cases.audited(1)
    beside = f"at {small.threads:,}"
    yield Row(
        f"A first audit of {large.threads:,} threads",
        f"{large.first.seconds:.1f} s",
        f"{beside}, {small.first.seconds:.1f} s",
        large.first.seconds / small.first.seconds,
        "{:.1f} times as long",
        required=12,
    )
    peak, small_peak = max(large.first.megabytes), max(small.first.megabytes)
    each = ", ".join(f"{megabytes:.0f}" for megabytes in large.first.megabytes)
    yield Row("Its peak memory, by process", f"{each} MB", "", peak, "{:.0f} MB", required=500)
    yield Row(
        "Its largest process",
        f"{peak:.0f} MB",
        f"{beside}, {small_peak:.0f} MB",
        peak / small_peak,
        "{:.2f} times as large",
        aim=1.1,
    )


def refresh(cases: Cases) -> Iterator[Row]:
    case = cases.audited(1)
    case.workload.edit(CHANGED_THREADS)
    case.workload.grow(CHANGED_THREADS)
    again = audit(case.workload.folder).seconds
    case.workload.check()
    yield Row(
        f"An audit after {CHANGED_THREADS} threads were added to {case.threads:,}, "
        f"and {CHANGED_THREADS} changed in place",
        f"{again:.1f} s",
        f"the first audit, {case.first.seconds:.1f} s",
        case.first.seconds / again,
        "{:.1f} times as fast",
        required=10,
        aim=30,
        more_is_better=True,
    )


def start_up(_: Cases) -> Iterator[Row]:
    commands = (TWICE, "--help"), (sys.executable, "-c", "import typer")
    rounds = [[seconds(*command) for command in commands] for _ in range(21)]
    ours, floor = map(statistics.median, zip(*rounds, strict=True))
    yield Row(
        "`twice --help`",
        f"{ours * 1000:.0f} ms",
        f"`import typer` {floor * 1000:.0f} ms",
        ours / floor,
        "{:.2f} times as long",
        required=3,
        aim=1.5,
    )
