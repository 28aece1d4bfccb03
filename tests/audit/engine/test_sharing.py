"""Other processes, and a Dask cluster, give what one process gives."""

import json
import multiprocessing
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace

import distributed
import pytest
from langgraph.checkpoint.postgres import PostgresSaver

from tests.audit.engine.contents import contents
from tests.bench import RETRY, chain, config
from tests.postgres import PASSWORD
from twice_audit import AuditError
from twice_audit._case import find_case
from twice_audit._engine import pipeline, span_files, workers
from twice_audit._index import cache
from twice_samples.client import RequestRefused

THREADS = 24


def run_threads(bench, invoke):
    """Each order is paid by two threads that are far apart, and every third under one key."""
    for number in range(THREADS):
        order = f"order-{number % (THREADS // 2)}"

        def pay(state, order=order, key="shared" if number % 3 == 0 else None):
            bench.pay(order, key)

        if number % 5 == 0:
            bench.provider.fail(order, "lost-response")
        with suppress(RequestRefused):
            invoke(chain(pay, retry_policy=RETRY), f"t{number:02}")


@pytest.fixture
def small_jobs(monkeypatch):
    monkeypatch.setattr(span_files, "PART_BYTES", 10_000)
    monkeypatch.setattr(workers, "BATCH", 2)
    monkeypatch.setattr(cache, "THREADS", replace(cache.THREADS, many=2))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)


@pytest.fixture
def case(bench):
    run_threads(bench, lambda builder, thread: bench.invoke(builder, {}, thread))
    return find_case(bench.folder, provider_logs=[bench.log])


@pytest.fixture
def alone(tmp_path):
    def audit(case):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(workers.Workers, "start_if_large", lambda *_: None)
            pipeline.refresh(case, tmp_path / "alone")
        return contents(tmp_path / "alone")

    return audit


def local_cluster(size):
    loopback = "127.0.0.1:0"
    return distributed.LocalCluster(
        n_workers=size,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=loopback,
        worker_dashboard_address=loopback,
    )


@pytest.fixture(scope="module")
def fleet():
    with local_cluster(2) as made:
        yield made


def test_every_core_gives_what_one_gives(case, tmp_path, small_jobs, alone):
    helpers = set()
    before = set(multiprocessing.active_children())
    pipeline.refresh(
        case, tmp_path / "shared", lambda *_: helpers.update(multiprocessing.active_children())
    )
    assert len(helpers - before) == 2
    assert not [helper for helper in helpers - before if helper.is_alive()]
    assert contents(tmp_path / "shared") == alone(case)


def test_a_killed_process_fails_the_audit_rather_than_shorten_it(case, tmp_path, small_jobs):
    before = set(multiprocessing.active_children())

    def kill(stage, *_):
        if stage == "Auditing threads":
            for helper in set(multiprocessing.active_children()) - before:
                helper.kill()

    with pytest.raises(AuditError, match="was killed"):
        pipeline.refresh(case, tmp_path / "index", kill)


@pytest.mark.parametrize("stage", ["Reading spans", "Auditing threads", "Counting effects"])
def test_a_cluster_that_loses_a_worker_gives_what_one_machine_gives(
    bench, postgres, fleet, tmp_path, small_jobs, alone, monkeypatch, stage
):
    with PostgresSaver.from_conn_string(postgres.owner) as saver:
        saver.setup()
        run_threads(
            bench, lambda builder, thread: builder.compile(saver).invoke({}, config(thread))
        )
    case = find_case(bench.folder, checkpoints=postgres.reader, provider_logs=[bench.log])
    expected = alone(case)
    assert expected["totals"].verdicts["incident"] > THREADS // 2
    with distributed.Client(fleet, set_as_default=False) as client:
        client.wait_for_workers(2)
        victims = list(client.run(os.getpid).values())[:1]
    now, mapped = [None], workers.Workers.map

    def killing(self, work, jobs):
        """After a stage's first result, with its next jobs under way."""
        for result in mapped(self, work, jobs):
            yield result
            if now[0] == stage and victims:
                os.kill(victims.pop(), signal.SIGKILL)

    monkeypatch.setattr(workers.Workers, "map", killing)
    path = tmp_path / "shared"
    pipeline.refresh(case, path, lambda at, *_: now.insert(0, at), fleet.scheduler_address)
    assert not victims
    assert contents(path) == expected
    assert PASSWORD.encode() not in path.read_bytes()


def twice_audit(*arguments):
    command = [sys.executable, "-m", "twice_cli", "audit", "--format=json", *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def test_the_command_prints_the_same_with_a_cluster(case, bench, fleet):
    evidence = (bench.folder, "--provider-log", bench.log)
    one, many = twice_audit(*evidence), twice_audit(*evidence, "--cluster", fleet.scheduler_address)
    assert (many.returncode, many.stdout) == (1, one.stdout)
    assert json.loads(many.stdout)["totals"]["threads"] == THREADS


_FORKING = """
import os, sys
from twice_audit._engine import workers
from twice_cli import script
os.sched_getaffinity = lambda _: {0, 1}
workers._BYTES_TO_FORK_FOR, workers.BATCH = 0, 2
start, pool = workers.Workers.start_if_large, workers.Workers._pool
workers.Workers.start_if_large = lambda self, _: start(self, True)
workers.Workers._pool = lambda self, how: print(how, file=sys.stderr) or pool(self, how)
script()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")
def test_forked_processes_give_the_same_and_leave_no_copy_of_a_killed_database(bench, tmp_path):
    run_threads(bench, lambda builder, thread: bench.invoke(builder, {}, thread))
    killed, temporary = tmp_path / "killed.sqlite", tmp_path / "temporary"
    temporary.mkdir()
    with closing(sqlite3.connect(database := bench.folder / "checkpoints.sqlite")) as db:
        db.execute("CREATE TABLE only_in_the_log (x)")
        for suffix in ("", "-wal"):
            shutil.copyfile(f"{database}{suffix}", f"{killed}{suffix}")
    evidence = (bench.folder, "--checkpoints", killed, "--provider-log", bench.log)
    forked = subprocess.run(
        [sys.executable, "-c", _FORKING, "audit", "--format=json", *evidence],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(temporary)},
    )
    assert "fork" in forked.stderr.split()
    assert json.loads(forked.stdout) == json.loads(twice_audit(*evidence).stdout)
    assert not list(temporary.iterdir())


class TestRefusals:
    @pytest.fixture
    def case(self, bench):
        bench.invoke(chain(lambda state: None), {})
        return find_case(bench.folder)

    @pytest.fixture(autouse=True)
    def impatient(self, monkeypatch):
        monkeypatch.setattr(workers, "_PATIENCE_SECONDS", 1)

    def test_no_scheduler(self, case, tmp_path):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
            with pytest.raises(AuditError, match="No Dask scheduler answers"):
                pipeline.refresh(case, tmp_path / "index", cluster=address)

    @pytest.mark.parametrize("address", ["", " ", "nonsense://", "tcp://127.0.0.1:port"])
    def test_no_address(self, case, tmp_path, address):
        with pytest.raises(AuditError, match="scheduler"):
            pipeline.refresh(case, tmp_path / "index", cluster=address)

    def test_no_workers(self, case, tmp_path):
        with local_cluster(0) as empty, pytest.raises(AuditError, match="has no workers"):
            pipeline.refresh(case, tmp_path / "index", cluster=empty.scheduler_address)

    def test_workers_with_another_twice(self, case, fleet, tmp_path, monkeypatch):
        monkeypatch.setattr(workers, "_PATIENCE_SECONDS", 30)
        monkeypatch.setattr(workers, "code_version", lambda: str(time.time_ns()))
        with pytest.raises(AuditError, match="another Twice"):
            pipeline.refresh(case, tmp_path / "index", cluster=fleet.scheduler_address)
