"""Missing evidence is reported, and never taken as clean."""

import asyncio
import contextvars
import functools
import operator
import os
import queue
import shutil
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import twice
from tests.bench import RETRY, Bench, chain, config, die, in_child
from twice.formats import attributes as names


def gate(state):
    interrupt("approve?")


def done(state):
    pass


def gaps(result):
    return [gap.name.partition(":")[0] for gap in result.report.run.gaps]


def test_either_kind_of_evidence_alone_is_inconclusive(bench):
    bench.invoke(chain(done), {})
    assert bench.audit().verdict == "clean"
    for evidence, gap in (("spans", "no-history"), ("history", "no-spans")):
        result = bench.audit(evidence=evidence)
        assert (result.verdict, gaps(result)) == ("inconclusive", [gap])


def test_a_run_from_before_instrumentation_is_counted_and_is_a_gap(bench):
    twice.uninstrument()
    bench.invoke(chain(gate, done), {})
    bench.instrument()
    bench.invoke(chain(gate, done), Command(resume="yes"))
    result = bench.audit()
    assert (result.reruns, gaps(result)) == ({"gate": ["interrupt-resume"]}, ["no-spans"])
    assert result.finding("node-reran").at_least


def test_an_unrecorded_worker_that_saves_only_on_exit(bench):
    bench.invoke(chain(done), {"item": "a"}, durability="exit")
    assert bench.audit().verdict == "clean"
    twice.uninstrument()
    bench.invoke(chain(done), {"item": "b"}, durability="exit")
    assert "no-spans" in gaps(bench.audit())


def test_an_old_copy_of_the_database(bench):
    bench.invoke(chain(gate, done), {})
    old = bench.database.read_bytes()
    bench.invoke(chain(gate, done), Command(resume="yes"))
    bench.database.write_bytes(old)
    assert gaps(bench.audit()) == ["no-history"]


def test_a_moved_case_reads_its_own_database(bench, tmp_path):
    bench.invoke(chain(done), {})
    moved = Bench(shutil.copytree(bench.folder, tmp_path / "moved"), None)
    bench.database.write_text("no longer a database")
    assert moved.audit().verdict == "clean"
    assert bench.audit().verdict == "inconclusive"


def test_a_failed_node_with_no_call_beneath_it(bench):
    runs = Counter()

    def store(state):
        runs["store"] += 1
        assert runs["store"] > 1

    bench.invoke(chain(store, retry_policy=RETRY), {})
    gap = bench.audit().finding("evidence-gap")
    assert (gap.node, "ODBC" in gap.message, "database" in gap.message) == ("store", True, False)


def test_a_write_from_a_thread_that_no_node_handed_it_to(bench):
    def run(start, item):
        jobs = queue.SimpleQueue()
        worker = threading.Thread(target=lambda: jobs.get()())

        def pay(state):
            jobs.put(functools.partial(start(), bench.pay, item, item))
            worker.join()

        worker.start()
        return chain(pay)

    bench.invoke(run(lambda: operator.call, "a"), {}, "lost")
    bench.invoke(run(lambda: contextvars.copy_context().run, "b"), {}, "carried")
    lost = bench.audit("lost")
    assert (set(gaps(lost)), lost.delivered) == ({"outside"}, {"a": (1, 1)})
    assert bench.audit("carried").verdict == "clean"


def test_an_older_recorder_cannot_vouch_for_a_replay_but_a_gate_stays_clean(bench, monkeypatch):
    monkeypatch.setattr(names, "NOTICES", "twice.unheard_of")
    for given in ({}, Command(resume="yes")):
        bench.invoke(chain(gate), given, "gate")
    bench.invoke(chain(done), {})
    with bench.graph(chain(done)) as graph:
        before = next(each for each in graph.get_state_history(config()) if each.next == ("done",))
        graph.invoke(None, before.config)
    assert (gaps(bench.audit()), bench.audit("gate").verdict) == (["older-recorder"], "clean")


def test_a_shared_pool_works_for_each_node_in_turn(bench):
    def notify(state):
        pool.submit(bench.send, state["item"]).result()
        interrupt("approve?")

    async def pay(state):
        await asyncio.get_running_loop().run_in_executor(pool, bench.pay, "b", "refund:b")

    with ThreadPoolExecutor(1) as pool:
        bench.invoke(chain(notify), {"item": "a"}, "sync")
        bench.ainvoke(chain(pay), {}, "async")
        bench.invoke(chain(notify), Command(resume="yes"), "sync")
    notified, paid = bench.audit("sync"), bench.audit("async")
    assert (gaps(notified), list(notified.delivered.values())) == ([], [(2, 2)])
    assert (paid.verdict, paid.delivered) == ("clean", {"b": (1, 1)})


@pytest.mark.parametrize("runs", [1, 2])
def test_graphs_that_a_node_runs_in_a_pool_are_its_own(bench, runs):
    def pay(state):
        bench.send(state["item"])

    inner = chain(pay).compile()

    def delegate(state):
        with ThreadPoolExecutor() as pool:
            list(pool.map(inner.invoke, [{"item": item} for item in "abc"]))
        interrupt("approve?")

    for input in ({}, Command(resume="yes"))[:runs]:
        bench.invoke(chain(delegate), input)
    result = bench.audit()
    assert [effect.delivered.max for effect in result.report.effects] == [runs] * 3
    assert bool(result.reruns) == (runs == 2)


def test_a_pooled_loop_that_outlives_its_node_is_not_charged_to_it(bench):
    ended = threading.Event()

    def serve():
        while not ended.wait(0.01):
            pass
        bench.pay()

    def start(state):
        pool.submit(serve)

    with ThreadPoolExecutor() as pool:
        bench.invoke(chain(start), {})
        ended.set()
    assert bench.audit().delivered == {}
    with bench.index() as index:
        assert index.totals().case_gaps


def test_an_effect_outside_any_graph_still_counts(bench):
    def pay(state):
        bench.pay()

    bench.pay()
    bench.invoke(chain(pay), {})
    assert bench.audit().delivered == {"order-1": (2, 2)}
    with bench.index() as index:
        assert index.totals().case_gaps


def test_a_rerun_that_starts_a_new_thread_each_time(bench):
    def pay(state):
        bench.send("order-1")

    inner = chain(pay).compile(InMemorySaver())

    def delegate(state):
        inner.invoke({}, config(str(uuid.uuid4())))
        interrupt("approve?")

    for input in ({}, Command(resume="yes")):
        bench.invoke(chain(delegate), input)
    result = bench.audit()
    assert "other-threads" in gaps(result) or "duplicate-effect" in result.rules


@pytest.mark.parametrize("is_withheld", [False, True])
@pytest.mark.parametrize("again", [None, Command(resume="yes")])
def test_an_answer_that_a_worker_with_no_journal_took_is_a_gap(bench, again, is_withheld):
    def pay(state):
        interrupt("approve?")
        bench.pay(key="refund:order-1")
        if os.getpid() != parent:
            die()

    def worker():
        twice.instrument(bench.folder / ("elsewhere" if is_withheld else "journal"))
        bench.invoke(chain(pay), Command(resume="yes"), durability="sync")

    parent = os.getpid()
    bench.invoke(chain(pay), {})
    in_child(worker)
    bench.invoke(chain(pay), again)
    gaps = [gap.name for gap in bench.audit().report.run.gaps]
    assert gaps == ["unrecorded-call"] * is_withheld


def test_an_input_that_a_worker_with_no_journal_took_is_a_gap(bench):
    twice.uninstrument()
    bench.invoke(chain(done), {}, interrupt_before=["done"])
    with bench.graph(chain(done)) as graph, graph.checkpointer.conn as rows:
        rows.execute("DELETE FROM checkpoints WHERE parent_checkpoint_id NOT NULL")
    bench.instrument()
    bench.invoke(chain(done), None)
    assert [gap.name for gap in bench.audit().report.run.gaps] == ["unrecorded-call"]
