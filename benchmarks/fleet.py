"""An audit of PostgreSQL on a Dask cluster: `python -m benchmarks.fleet DIR THREADS`.

DIR keeps the database, the index and the figures, so a run that is stopped goes on in the next.
"""

import argparse
import os
import signal
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec
import psycopg
from distributed import Client, LocalCluster

from benchmarks import postgres
from benchmarks.commands import Cost, cost, peaks
from benchmarks.seed import THREADS, record_seed
from benchmarks.workload import TWICE
from tests.postgres import PASSWORD, running_server
from twice_audit.cases import FILE_NAME, Index, find_case, open_case
from twice_samples.recording import CHECKPOINTS

_LOOPBACK = "127.0.0.1:0"
# So many threads are made one by one, and PostgreSQL copies them.
_LOADED = 10_000
_UNFINISHED = 3


class _Turn(msgspec.Struct):
    command: Cost
    # The largest of Dask's.
    worker_megabytes: float


def measure(folder: Path, threads: int, deadline: float) -> bool:
    """Whether it is finished."""
    (folder / "postgres").mkdir(parents=True, exist_ok=True)
    if not (folder / "seed").exists():
        record_seed(folder / "seed")
    with running_server(folder / "postgres") as server:
        url = f"postgresql://owner:{PASSWORD}@{server}/postgres"
        if not (folder / FILE_NAME).exists():
            postgres.load(folder / "seed", url, min(threads, _LOADED))
            (folder / FILE_NAME).write_text(f'[evidence]\ncheckpoints = ["{url}"]\n')
        done = None
        for done in postgres.multiply(url, min(threads, _LOADED), threads):
            print(f"PostgreSQL holds {done:,} threads.", flush=True)
            if time.monotonic() > deadline:
                break
        # The audit has a run to itself.
        return not done and _audit(folder, url, threads, deadline)


def _audit(folder: Path, url: str, threads: int, deadline: float) -> bool:
    figures, index = folder / "turns.json", folder / "index" / "index.sqlite"
    turns = msgspec.json.decode(figures.read_bytes(), type=list[_Turn]) if index.exists() else []
    if not turns or turns[-1].command.was_killed:
        figures.write_bytes(msgspec.json.encode(turns))
        os.sync()
        turns.append(_turn(folder, max(deadline - time.monotonic(), 1)))
        figures.write_bytes(msgspec.json.encode(turns))
    for turn in turns:
        spent = turn.command
        print(
            f"{'Killed' if spent.was_killed else 'Finished'} after {spent.seconds:.0f} s. "
            f"The command took {spent.own_cpu:.0f} s of CPU and {max(spent.megabytes):.0f} MB, "
            f"and a worker at most {turn.worker_megabytes:.0f} MB."
        )
    if turns[-1].command.was_killed:
        return False
    with psycopg.connect(url) as connection:
        [(stored,)] = connection.execute("SELECT pg_database_size(current_database())")
    print(f"PostgreSQL holds {stored / 1e9:.1f} GB, and the index {index.stat().st_size / 1e9:.1f}")
    with open_case(find_case(checkpoints=folder / "seed" / CHECKPOINTS)) as seed:
        expected = {name: count * threads // THREADS for name, count in _counts(seed).items()}
    with closing(Index(index)) as audited:
        found = _counts(audited)
    assert found == expected, (found, expected)
    print("The audit is right:", dict(found))
    return True


def _turn(folder: Path, seconds: float) -> _Turn:
    with (
        LocalCluster(
            n_workers=os.cpu_count(),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=_LOOPBACK,
            worker_dashboard_address=_LOOPBACK,
        ) as cluster,
        Client(cluster) as client,
    ):
        flags = "--fail-on=never", f"--cluster={cluster.scheduler_address}"
        spent = cost(TWICE, "audit", folder, *flags, limit=seconds)
        pids = client.run(os.getpid).values()
        return _Turn(spent, max(size for pid in pids for _, size in peaks(str(pid))))


def _counts(index: Index) -> Counter[str]:
    totals = index.totals()
    counts = Counter(threads=totals.threads, checkpoints=totals.checkpoints, **totals.verdicts)
    for group in index.summary().groups:
        counts[" ".join(filter(None, (group.rule, group.node, group.cause)))] = group.count
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=f"Exits with {_UNFINISHED} while there is more.")
    parser.add_argument("folder", type=Path, help="one that the user `nobody` can reach, if root")
    parser.add_argument("threads", type=int, help=f"above {_LOADED:,}, a multiple of that")
    parser.add_argument(
        "--minutes", type=float, default=24 * 60, help="then stop, or kill the audit"
    )
    given = parser.parse_args()
    # So that PostgreSQL is stopped in order.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ended = measure(given.folder.resolve(), given.threads, time.monotonic() + given.minutes * 60)
    sys.exit(0 if ended else _UNFINISHED)
