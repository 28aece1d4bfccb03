"""The benchmarks' figures mean something only if their cases are what real runs would leave."""

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from msgspec.structs import replace

from benchmarks import postgres as fleet
from benchmarks.seed import paid_twice
from benchmarks.workload import Workload
from twice_audit._sources.checkpoints import open_store
from twice_samples.client import Client
from twice_samples.refund_desk import RefundDesk


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    workload = Workload.build(tmp_path_factory.mktemp("workload") / "case", 100)
    workload = Workload.open(workload.folder)
    workload.grow(100)
    return workload


def test_each_copy_has_the_seeds_findings(workload):
    totals = workload.check()
    assert totals["verdicts"] == {"incident": 4, "at-risk": 14, "inconclusive": 0, "clean": 182}
    assert totals["excess"]["USD"] == {"confirmed": "84.00", "possible": "0.00"}


def test_langgraph_finds_the_output_of_a_copys_tasks(workload):
    graph = RefundDesk(Client("127.0.0.1", 0), lambda _: "low", guards=False).graph()
    with SqliteSaver.from_conn_string(str(workload.folder / "checkpoints.sqlite")) as saver:
        config = {"configurable": {"thread_id": paid_twice(copy=1).thread}}
        tasks = [t for step in graph.compile(saver).get_state_history(config) for t in step.tasks]
    assert {task.name for task in tasks if task.result} >= {"triage", "execute", "done"}


def test_postgres_holds_the_same_threads_and_the_check_misses_none(workload, postgres):
    import psycopg

    fleet.load(workload.seed, postgres.owner, workload.threads)
    evidence = workload.path, f"--checkpoints={postgres.reader}"
    assert workload.check(*evidence)["threads"] == 200

    with psycopg.connect(postgres.owner) as database:
        database.execute("DELETE FROM checkpoints WHERE thread_id = %s", [paid_twice(1).thread])
    with pytest.raises(AssertionError, match="checkpoints: expected 1280"):
        workload.check(*evidence)


def test_postgres_goes_on_copying_from_where_it_was_stopped(workload, postgres):
    fleet.load(workload.seed, postgres.owner, 100)
    assert next(fleet.multiply(postgres.owner, 100, 300)) == 200
    assert list(fleet.multiply(postgres.owner, 100, 300)) == [300]
    with open_store(postgres.reader) as store:
        threads = list(store.read_many(list(store.threads())))
    assert len(threads) == 300
    for original, copy in zip(threads, threads[200:], strict=False):
        assert copy == replace(original, thread=copy.thread)
