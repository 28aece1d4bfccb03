"""A worker's write outside any node is a gap if it did one job twice for repeated work."""

import asyncio
import sqlite3
import threading
from collections import deque
from contextlib import closing

import pytest
import redis
from celery import Celery
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.bench import chain
from tests.instrumentation.capture.repeats import gaps
from tests.instrumentation.capture.undeclared import judged


@pytest.fixture(params=["sql", "redis", "celery"])
def write(request):
    if request.param == "sql":
        with closing(sqlite3.connect(":memory:", check_same_thread=False)) as db:
            db.execute("CREATE TABLE refunds (order_id)")
            yield lambda job: db.execute("INSERT INTO refunds VALUES (?)", [job["order"]])
        return
    url = f"redis://127.0.0.1:{request.getfixturevalue('redis_port')}/9"
    with redis.Redis.from_url(url) as client, Celery(broker=url, set_as_current=False) as celery:
        if request.param == "redis":
            yield lambda job: client.rpush("refunds", job["order"])
        else:
            yield lambda job: celery.send_task("refund", kwargs=job)


@pytest.fixture
def hand_over(write):
    jobs, waiting, done = deque(), threading.Semaphore(0), threading.Semaphore(0)

    def serve():
        while waiting.acquire() and jobs:
            job = jobs.popleft()
            write(job)
            done.release()

    def hand_over(order, **more):
        jobs.append({"order": order, **more})
        waiting.release()
        assert done.acquire(timeout=30)

    (worker := threading.Thread(target=serve)).start()
    yield hand_over
    waiting.release()
    worker.join()


def test_each_gap_beside_its_twin(app, hand_over, write):
    def above(order, *handed):
        return lambda app: app.gated(lambda _: hand_over(*handed or [order]), {"order": order})

    def on_two_threads(app):
        for thread in "ab":
            app.run(lambda state: hand_over(state["order"]), {"order": "A-3"}, thread)

    def two_lines_below(app):
        def node(state):
            interrupt("ok?")
            for line in (1, 2):
                hand_over("A-4", line=line)

        for given in ({"order": "A-4"}, Command(resume=True)):
            app.run(node, given)

    def the_callers_own_books(app):
        job, inputs = {"order": "A-5"}, [Command(resume=True), {"order": "A-5"}]
        while inputs:
            app.run(lambda _: interrupt("ok?") and None, inputs.pop())
            write(job)

    stories = {
        "above a gate": ("inconclusive", above("A-1")),
        "another order's job": ("clean", above("A-2", "B-9")),
        "on two threads": ("inconclusive", on_two_threads),
        "two lines below a gate": ("clean", two_lines_below),
        "the caller's own books": ("clean", the_callers_own_books),
    }
    found = judged(app, {name: story for name, (_, story) in stories.items()})
    assert found == {name: expected for name, (expected, _) in stories.items()}


@pytest.mark.parametrize("write", ["sql"], indirect=True)
def test_a_task_that_serves_an_asyncio_queue(bench, write):
    async def serve(jobs):
        while True:
            job = await jobs.get()
            write(job)
            jobs.task_done()

    async def main():
        async def gate(state):
            jobs.put_nowait({"order": state["item"]})
            await jobs.join()
            interrupt("ok?")

        worker = asyncio.create_task(serve(jobs := asyncio.Queue()))
        graph = chain(gate).compile(InMemorySaver())
        for given in ({"item": "A-17"}, Command(resume=True)):
            await graph.ainvoke(given, {"configurable": {"thread_id": "t"}})
        worker.cancel()

    asyncio.run(main())
    assert gaps(bench.audit(evidence="spans")) == ["unread"]
