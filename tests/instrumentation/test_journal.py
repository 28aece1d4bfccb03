"""The journal under kills, forks, threads, signals and a full disk."""

import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import twice
from tests.bench import chain, config, die, in_child
from tests.instrumentation.journals import ended, records
from twice import _journal
from twice_audit._sources.journal import Damage, JournalFile


def declare(subject="s"):
    with twice.effect("notice", subject):
        pass


def damage(folder):
    files = folder.glob("*.jsonl")
    return [
        item for f in files for item in JournalFile(f, [], named=False) if isinstance(item, Damage)
    ]


def test_a_request_is_synced_before_it_leaves_and_a_node_is_not(bench, monkeypatch):
    synced = []
    monkeypatch.setattr(_journal, "_sync", lambda fd: synced.append(len(bench.provider.received)))

    def pay(state):
        assert not synced
        bench.pay()

    bench.invoke(chain(pay), {})
    assert set(synced) == {0}


def test_a_kill_leaves_the_start_record(tmp_path):
    def killed():
        with twice.effect("refund", "order-1"):
            die()

    twice.instrument(tmp_path)
    assert in_child(killed) == -signal.SIGKILL
    assert ([r["name"] for r in records(tmp_path)], ended(tmp_path)) == (["effect refund"], [])


def test_many_threads_keep_one_chain(tmp_path):
    twice.instrument(tmp_path)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(declare, range(400)))
    assert (len(ended(tmp_path)), len(list(tmp_path.iterdir())), damage(tmp_path)) == (400, 1, [])


def test_children_forked_beside_a_busy_thread_get_their_own_files(tmp_path):
    twice.instrument(tmp_path)
    declare()
    stop = threading.Event()

    def busy():
        while not stop.is_set():
            declare()

    def child():
        signal.alarm(20)
        declare("child")

    thread = threading.Thread(target=busy)
    thread.start()
    try:
        statuses = [in_child(child) for _ in range(10)]
    finally:
        stop.set()
        thread.join()
    spans = ended(tmp_path)
    assert (statuses, len(list(tmp_path.iterdir())), damage(tmp_path)) == ([0] * 10, 11, [])
    assert len({span["spanId"] for span in spans}) == len(spans)


def test_a_signal_handler_may_record_in_the_middle_of_a_write(tmp_path, monkeypatch):
    twice.instrument(tmp_path)
    hash_line = _journal.chain

    def interrupted(*parts):
        monkeypatch.setattr(_journal, "chain", hash_line)
        os.kill(os.getpid(), signal.SIGUSR1)
        return hash_line(*parts)

    monkeypatch.setattr(_journal, "chain", interrupted)
    before = signal.signal(signal.SIGUSR1, lambda *_: declare("handler"))
    try:
        declare()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (len(ended(tmp_path)), damage(tmp_path)) == (2, [])


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def test_a_disk_that_fills_in_mid_node_spares_the_graph_and_leaves_a_gap(bench):
    def pay(state):
        limit_files(0)
        bench.pay(key="k")
        limit_files(resource.RLIM_INFINITY)

    assert in_child(lambda: chain(pay).compile().invoke({}, config())) == 0
    assert bench.paid() == 1
    assert bench.audit().verdict == "inconclusive"


def test_a_short_write_goes_again_into_a_new_file(tmp_path):
    def run():
        limit_files(3000)
        for number in range(5):
            declare(number)

    twice.instrument(tmp_path)
    assert in_child(run) == 0
    spans = [s for f in tmp_path.iterdir() for s in JournalFile(f, [], named=False)]
    assert len([span for span in spans if not isinstance(span, Damage)]) == 10


def test_a_journal_that_cannot_be_made_costs_one_warning(tmp_path, caplog):
    (tmp_path / "file").touch()
    twice.instrument(tmp_path / "file" / "journal")
    for _ in range(3):
        declare()
    assert [record.levelname for record in caplog.records] == ["WARNING"]
