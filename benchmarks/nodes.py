"""The CPU time that each tracer adds to a node."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import environments
from benchmarks.cases import Cases
from benchmarks.peers.traced_graph import NODES, RUNS
from benchmarks.results import Row
from benchmarks.workload import audit_json

ROUNDS = 40
PEERS = ("OpenInference", "OpenLLMetry")
BARE, TWICE, MIRRORED = "nothing", "Twice", "Twice with an SDK"


def nodes(cases: Cases) -> Iterator[Row]:
    script = Path(__file__).with_name("peers") / "traced_graph.py"
    settings = {"PYTHONPATH": str(environments.ROOT / "instrumentation"), "PYTHONHASHSEED": "0"}
    with ExitStack() as running:
        workers = {
            tracer: running.enter_context(
                subprocess.Popen(
                    [environments.tracers(), script, tracer, cases.folder / tracer],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    # None of the user's settings, which could turn on a tracer that reports home.
                    env=settings,
                )
            )
            for tracer in (BARE, TWICE, MIRRORED, *PEERS)
        }
        for state in ("tiny", "50 KB"):
            # Tracers take turns, so that a busy spell of the machine falls on all alike.
            rounds = [
                {tracer: _round(tracer, worker, state) for tracer, worker in workers.items()}
                for _ in range(ROUNDS)
            ]
            added = {
                tracer: median(took[tracer] - took[BARE] for took in rounds) * 1e6
                for tracer in workers
            }
            yield Row(
                f"CPU added to a node, {state} state",
                f"{added[TWICE]:.0f} µs ({added[MIRRORED]:.0f} µs with an SDK)",
                ", ".join(f"{peer} {added[peer]:,.0f} µs" for peer in PEERS),
                added[TWICE] / min(added[peer] for peer in PEERS),
                "{:.2f} of the cheaper",
                required=0.5,
                aim=0.25,
            )
            if state == "tiny":
                yield Row(
                    "The same, against OpenInference alone",
                    f"{added[TWICE]:.0f} µs",
                    f"OpenInference {added['OpenInference']:,.0f} µs",
                    added[TWICE] / added["OpenInference"],
                    "{:.2f} of it",
                    required=0.33,
                    aim=0.2,
                )
    _check_journal(cases.folder / TWICE)


def _round(tracer: str, worker: subprocess.Popen[str], state: str) -> float:
    assert worker.stdin
    assert worker.stdout
    print(state, file=worker.stdin, flush=True)
    seconds, ran, exported = json.loads(worker.stdout.readline())
    assert tracer in (BARE, TWICE) or exported >= ran, f"{tracer} missed some nodes"
    return seconds


def _check_journal(journal: Path) -> None:
    """Every run is there, whole, and none is taken for a re-run."""
    audit = audit_json(f"--spans={journal}")
    runs = 2 * ROUNDS * RUNS
    assert (audit["totals"]["threads"], audit["totals"]["spans"]) == (runs, runs * (NODES + 1))
    assert {finding["rule"] for finding in audit["findings"]} <= {"evidence-gap"}
