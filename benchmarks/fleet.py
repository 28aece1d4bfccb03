"""One audit on a Dask cluster: `python -m benchmarks.fleet DIR URL`.

DIR is a workload, and URL a database that `benchmarks.postgres` has filled from it.
"""

import os
import shutil
import sys
import tomllib
from pathlib import Path

import psycopg
import tomlkit
from distributed import Client, LocalCluster
from msgspec.structs import replace

from benchmarks.commands import cost, peaks
from benchmarks.workload import TWICE, Workload
from twice_samples.recording import SETTINGS

_LOOPBACK = "127.0.0.1:0"


def measure(folder: Path, url: str) -> None:
    workload = replace(Workload.open(folder), checkpoints=True)
    settings = tomllib.loads((folder / SETTINGS).read_text())
    settings["evidence"]["checkpoints"] = [url]
    (folder / SETTINGS).write_text(tomlkit.dumps(settings))
    shutil.rmtree(folder / "index", ignore_errors=True)
    os.sync()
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
        command = (TWICE, "audit", folder, "--fail-on=never")
        first = cost(*command, "--cluster", cluster.scheduler_address)
        workers = [size for pid in client.run(os.getpid).values() for _, size in peaks(str(pid))]
    with psycopg.connect(url) as connection:
        [(stored,)] = connection.execute("SELECT pg_database_size(current_database())")
    index = (folder / "index" / "index.sqlite").stat().st_size
    print(f"PostgreSQL holds {stored / 1e9:.1f} GB, and the index {index / 1e9:.1f} GB")
    print(f"First audit: {first.seconds:.0f} s, {first.own_cpu:.0f} s of CPU in the command itself")
    print(f"Memory: {max(first.megabytes):.0f} MB, and at most {max(workers):.0f} MB a worker")
    print(f"An audit with nothing changed: {cost(*command).seconds:.1f} s", flush=True)
    print("The audit is right:", workload.check())


if __name__ == "__main__":
    measure(Path(sys.argv[1]), sys.argv[2])
