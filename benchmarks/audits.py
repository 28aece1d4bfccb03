"""The `twice` command, timed from outside."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks import environments
from benchmarks.cases import Cases, audit
from benchmarks.commands import seconds
from benchmarks.results import Row
from benchmarks.workload import TWICE, Workload
from twice_samples.client import Client
from twice_samples.recording import CHECKPOINTS
from twice_samples.refund_desk import RefundDesk

CHANGED_THREADS = 100
HISTORY_TURNS = 5
PHOENIX_THREADS = 300


def history(cases: Cases) -> Iterator[Row]:
    case = cases.audited(0.2, spans=False, provider_log=False)
    turns = [(_list_history(case.workload), _rebuild(case.workload)) for _ in range(HISTORY_TURNS)]
    listing, ours = map(statistics.median, zip(*turns, strict=True))
    yield Row(
        f"A history-only audit of {case.threads:,} threads",
        f"{ours:.1f} s",
        f"`get_state_history` {listing:.1f} s",
        listing / ours,
        "{:.1f} times as fast",
        required=3,
        aim=6,
        more_is_better=True,
    )


def _rebuild(workload: Workload) -> float:
    shutil.rmtree(workload.folder / "index")
    took = audit(workload).seconds
    workload.check()
    return took


def _list_history(workload: Workload) -> float:
    # The guarded desk has every node of the other. Listing runs none of them.
    desk = RefundDesk(Client("127.0.0.1", 0), model=lambda _: "low", guards=True)
    with SqliteSaver.from_conn_string(str(workload.folder / CHECKPOINTS)) as saver:
        graph = desk.graph().compile(saver)
        query = "SELECT thread_id, count(*) FROM checkpoints GROUP BY 1"
        threads = saver.conn.execute(query).fetchall()
        began = time.perf_counter()
        for thread, checkpoints in threads:
            listed = list(graph.get_state_history({"configurable": {"thread_id": thread}}))
            assert len(listed) == checkpoints
        return time.perf_counter() - began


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
    case.workload.grow(CHANGED_THREADS)
    again = audit(case.workload).seconds
    case.workload.check()
    yield Row(
        f"An audit after {CHANGED_THREADS} threads were added to {case.threads:,}",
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
