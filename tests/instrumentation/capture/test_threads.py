"""Work on another thread belongs to the node that handed it over, and to no other."""

import queue
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing.pool import ThreadPool

import pytest
from langgraph.types import Command, interrupt

from tests.bench import chain
from tests.instrumentation.capture.repeats import counts, gaps, gated
from twice import _spans


def test_a_thread_or_a_pool_that_the_node_waits_for(bench):
    def by_thread():
        worker = threading.Thread(target=bench.send, args=["a"])
        worker.start()
        worker.join()
        assert "run" not in vars(worker)

    class Own(ThreadPoolExecutor):
        pass

    with ThreadPool(1) as pool, Own(1) as own:
        pooled = gated(bench, lambda: pool.map(bench.send, ["b"]), "pooled")
        subclassed = gated(bench, lambda: own.submit(bench.send, "c").result(), "own")
    for result, order in ((gated(bench, by_thread), "a"), (pooled, "b"), (subclassed, "c")):
        assert (bench.paid(order), counts(result), gaps(result)) == (2, [(2, 2)], [])


@pytest.mark.parametrize("pooled", [False, True])
def test_work_that_outlives_its_node(bench, pooled):
    go, threads = threading.Event(), []

    def late():
        go.wait(10)
        bench.send("a")

    def gate(state):
        if pooled:
            pool.submit(late)
        else:
            threads.append(threading.Thread(target=late))
            threads[-1].start()
        interrupt("approve?")

    with ThreadPoolExecutor(1) as pool:
        for given in ({}, Command(resume="yes")):
            bench.invoke(chain(gate), given)
        go.set()
        for thread in threads:
            thread.join()
    result = bench.audit()
    assert (bench.paid("a"), counts(result), gaps(result)) == (2, [(2, 2)], [])


@pytest.mark.parametrize("below", [False, True])
def test_a_simple_queue_hands_a_write_to_its_worker(bench, below):
    jobs, done = queue.SimpleQueue(), queue.SimpleQueue()

    def serve():
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE TABLE refunds (order_id)")
            while order := jobs.get():
                with database:
                    database.execute("INSERT INTO refunds VALUES (?)", [order])
                done.put(order)

    worker = threading.Thread(target=serve)
    worker.start()
    result = gated(bench, lambda: (jobs.put_nowait("a"), done.get(timeout=30)), below=below)
    jobs.put(None)
    worker.join()
    assert (counts(result), gaps(result)) == ([(1, 1) if below else (2, 2)], [])
    with pytest.raises(queue.Empty):
        jobs.get_nowait()


def test_a_worker_serves_whoever_queued_the_job(bench):
    jobs = queue.Queue()

    def serve():
        while order := jobs.get():
            bench.send(order)
            jobs.task_done()

    worker = threading.Thread(target=serve)

    def pay(state):
        if not worker.ident:
            worker.start()
        jobs.put(state["item"])

    for order in "ab":
        bench.invoke(chain(pay), {"item": order}, order)
        jobs.join()
    twice = gated(bench, lambda: (jobs.put("c"), jobs.join()), "c")
    jobs.put("nobody's")
    jobs.put(None)
    worker.join()
    assert [counts(bench.audit(order)) for order in "ab"] == [[(1, 1)]] * 2
    assert (bench.paid("c"), counts(twice), counts(bench.audit("c"))) == (2, [(2, 2)], [(2, 2)])


def test_a_worker_that_polls_is_not_its_starters_for_ever(bench):
    jobs, stop = [], threading.Event()

    def serve():
        while jobs or not stop.is_set():
            bench.send(jobs.pop()) if jobs else time.sleep(0.005)

    worker = threading.Thread(target=serve)
    bench.invoke(chain(lambda state: worker.start()), {})
    jobs.append("later")
    stop.set()
    worker.join()
    result = bench.audit()
    assert (bench.paid("later"), counts(result), result.verdict) == (1, [], "clean")


def test_a_loop_that_each_run_leaves_behind_is_a_gap(bench):
    stop = threading.Event()

    def keep_trying():
        while not stop.wait(0.01):
            pass

    result = gated(bench, lambda: threading.Thread(target=keep_trying).start())
    stop.set()
    assert gaps(result) == ["unread"]


@pytest.mark.parametrize("below", [False, True])
def test_a_write_too_late_to_be_credited_is_a_gap_if_repeated(bench, monkeypatch, below):
    monkeypatch.setattr(_spans, "_LONGEST_LOAN", 0)
    due, threads = threading.Event(), []

    def write_later():
        due.wait()
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1)")

    def start():
        threads.append(threading.Thread(target=write_later))
        threads[-1].start()

    gated(bench, start, below=below)
    due.set()
    for thread in threads:
        thread.join()
    assert gaps(bench.audit()) == ([] if below else ["unread"])
