"""A worker's journal, on its way to the collector."""

import json
import shutil
import socket
import threading
import time
from contextlib import closing

import pytest
from langgraph.types import Command, interrupt

import twice
import twice_audit
from tests.bench import RETRY, Result, chain, die, in_child
from tests.collect.collecting import contents, until
from twice import _forward
from twice._forward import backlog
from twice.formats import forwarding as protocol
from twice_audit._sources.spans import folder, silent_workers

NAME = "20260101T000000Z-1-0a0b0c0d.jsonl"


@pytest.fixture
def worker(collector, bench):
    bench.journal = bench.folder / "journal"
    twice.instrument(bench.journal, forward=collector.url)
    return bench


def paying(bench, then=lambda: None):
    def pay(state):
        bench.pay(state.get("item", "order-1"))
        then()

    return chain(pay, retry_policy=RETRY)


def caught_up(collector, worker):
    until(lambda: collector.files() == contents(worker.journal))


def gaps(collector, bench):
    """By the case's own index, which is refreshed and not built anew."""
    (collector.case / "twice.toml").write_text(f"[evidence]\ncheckpoints = ['{bench.database}']")
    with collector.index() as index:
        return sum(thread.gaps for thread in index.threads()), index.totals().case_gaps


def test_the_collector_gets_the_same_bytes_and_so_the_same_audit(collector, worker):
    worker.provider.fail("order-1", "lost-response")
    worker.invoke(paying(worker), {})
    twice.uninstrument()
    assert collector.files("[!.]*") == contents(worker.journal)
    assert b"/v1/journals" not in b"".join(collector.files().values())
    assert not any(thread.name == "twice-forward" for thread in threading.enumerate())
    with collector.index(worker.database) as index:
        assert Result(index.thread("t")).report == worker.audit().report


def test_a_start_record_arrives_while_its_node_is_still_at_work(collector, worker):
    def look():
        caught_up(collector, worker)
        seen.extend(span for span in collector.spans() if span["name"] == "pay")

    seen = []
    worker.invoke(paying(worker, look), {})
    assert ["endTimeUnixNano" in span for span in seen] == [False]


def test_a_change_to_the_collectors_copy_breaks_its_chain(collector, worker):
    worker.invoke(paying(worker), {})
    twice.uninstrument()
    (copy,) = collector.received.glob("*.jsonl")
    copy.write_bytes(copy.read_bytes().replace(b"42.00", b"24.00", 1))
    with collector.index(worker.database) as index:
        assert "hash chain breaks" in Result(index.thread("t")).finding("evidence-gap").message


@pytest.mark.parametrize("left", ["all", "a torn line", "nothing"])
def test_it_catches_up_after_an_outage_in_bounded_batches(collector, worker, monkeypatch, left):
    monkeypatch.setattr(backlog, "BATCH_BYTES", 1000)
    worker.invoke(paying(worker), {})
    caught_up(collector, worker)
    collector.stop()
    (copy,) = collector.received.glob("*.jsonl")
    if left == "nothing":
        copy.unlink()
    elif left == "a torn line":
        copy.write_bytes(copy.read_bytes()[:-100])
    for thread in "abc":
        worker.invoke(paying(worker), {"item": thread}, thread)
    collector.start()
    caught_up(collector, worker)
    until(lambda: gaps(collector, worker) == (0, 0))


def test_a_collector_that_hangs_stops_no_node_and_no_exit(bench, collector, monkeypatch, caplog):
    monkeypatch.setattr(_forward, "CATCH_UP_SECONDS", 0.1)
    monkeypatch.setattr(_forward, "FLUSH_SECONDS", 0.1)
    journal = bench.folder / "journal"
    with socket.create_server(("127.0.0.1", 0)) as mute:
        twice.instrument(journal, forward=f"http://127.0.0.1:{mute.getsockname()[1]}")
        bench.invoke(paying(bench), {})
        with closing(mute.accept()[0]):
            bench.invoke(paying(bench), {"item": "order-2"}, "other")
            twice.uninstrument()
            (stuck,) = (t for t in threading.enumerate() if t.name == "twice-forward")
    stuck.join()
    assert "could not forward all" in caplog.text
    twice.instrument(journal, forward=collector.url)
    until(lambda: any(journal.glob("*.sent")))
    assert collector.files("[!.]*") == contents(journal)


def test_a_forked_child_forwards_its_own_file_and_its_end_is_sent_for_it(collector, worker):
    def child():
        def wait_and_die():
            caught_up(collector, worker)
            die()

        worker.invoke(paying(worker, wait_and_die), {"item": "order-2"}, "killed")

    worker.invoke(paying(worker), {})
    assert in_child(child) == -9
    assert len(collector.files("*.open")) == 2
    # It may have done more than it had the time to send.
    assert gaps(collector, worker)[0] == 1
    twice.uninstrument()
    assert collector.files("[!.]*") == contents(worker.journal)
    assert gaps(collector, worker) == (0, 0)


def test_a_live_neighbours_file_is_left_to_it(collector, bench):
    bench.invoke(paying(bench), {})

    def neighbour():
        twice.instrument(bench.folder / "journal", forward=collector.url)
        twice.uninstrument()

    assert in_child(neighbour) == 0
    assert collector.files() == {}


def test_a_worker_is_a_gap_once_it_falls_silent(collector, worker, monkeypatch):
    def wait(state):
        interrupt("?")

    monkeypatch.setattr(protocol, "HEARTBEAT_SECONDS", 0)
    worker.invoke(chain(wait), {})
    caught_up(collector, worker)
    time.sleep(0.1)
    (mark,) = collector.received.glob("*.open")
    mark.write_text("1")
    until(lambda: mark.read_text() != "1")
    assert gaps(collector, worker) == (0, 0)
    collector.stop()
    monkeypatch.setattr(folder, "SILENCE_SECONDS", -1)
    assert gaps(collector, worker) == (1, 1)
    collector.start()


def test_a_request_is_at_the_collector_before_it_leaves(collector, worker, monkeypatch):
    def pay(state):
        with twice.effect("refund", "order-1"):
            seen.extend(span["name"] for span in collector.spans())

    monkeypatch.setattr(_forward, "POLL_SECONDS", 60)
    monkeypatch.setattr(_forward, "CATCH_UP_SECONDS", 60)
    seen = []
    worker.invoke(chain(pay), {})
    assert "effect refund" in seen


def test_a_thread_that_a_dead_worker_may_have_paid_is_not_clean(collector, bench, monkeypatch):
    def gate(state):
        interrupt("?")

    def pay(state):
        bench.pay(state["item"], key=state["item"])

    def doomed():
        twice.instrument(bench.folder / "lost-disk", forward=collector.url)
        bench.invoke(chain(gate, pay), {"item": "a"}, "handed-over")
        until(lambda: contents(bench.folder / "lost-disk").items() <= collector.files().items())
        die()

    def verdicts():
        with collector.index(bench.database) as index:
            return {row.thread: row.verdict for row in index.threads()}

    def work(thread, builder, input):
        twice.instrument(bench.folder / "journal", forward=collector.url)
        bench.invoke(builder, input, thread)
        twice.uninstrument()

    work("earlier", chain(pay), {"item": "b"})
    heard = time.time()
    assert in_child(doomed) == -9
    shutil.rmtree(bench.folder / "lost-disk")
    work("handed-over", chain(gate, pay), Command(resume="yes"))
    work("later", chain(pay), {"item": "c"})
    (mark,) = collector.received.glob("*.open")
    mark.write_text(str(heard))
    monkeypatch.setattr(folder, "SILENCE_SECONDS", 0)
    assert verdicts() == {
        "earlier": "clean",
        "handed-over": "inconclusive",
        "later": "inconclusive",
    }
    monkeypatch.setattr(silent_workers, "HANDOVER_SECONDS", 0)
    assert verdicts() == {"earlier": "clean", "handed-over": "inconclusive", "later": "clean"}
    mark.unlink()
    assert set(verdicts().values()) == {"clean"}


def test_records_that_a_worker_could_not_write_are_a_gap_at_the_collector(collector, bench):
    (bench.folder / "file").touch()
    twice.instrument(bench.folder / "file" / "journal", forward=collector.url)
    bench.invoke(paying(bench), {})
    twice.uninstrument()
    assert len(collector.files("*.lost")) == 1
    assert gaps(collector, bench) == (1, 1)


def test_a_drill_under_twice_run_forwards_none_of_its_trials(collector, tmp_path, monkeypatch):
    def pay(state):
        with twice.effect("refund", "order-1"):
            pass

    monkeypatch.setenv(protocol.RUN_VARIABLE, collector.url)
    twice_audit.drill(chain(pay).compile, {}, case=tmp_path / "drill")
    assert contents(tmp_path / "drill", "**/*.jsonl")
    assert collector.files() == {}


def test_a_wrong_token_is_named_and_never_shown(token, collector, bench, monkeypatch, caplog):
    monkeypatch.setenv("TWICE_COLLECT_TOKEN", "wrong-secret")
    twice.instrument(bench.folder / "journal", forward=collector.url)
    bench.invoke(paying(bench), {})
    twice.uninstrument()
    assert collector.files() == {}
    assert "check TWICE_COLLECT_TOKEN" in caplog.text
    assert "wrong-secret" not in caplog.text + repr(contents(bench.folder / "journal"))


@pytest.mark.parametrize(
    "url", ["127.0.0.1:4318", "ftp://127.0.0.1", "http://127.0.0.1:x", "http://127.0.0.1?key=k"]
)
def test_an_address_that_cannot_work_is_refused_at_once(tmp_path, url):
    with pytest.raises(ValueError, match="must look like"):
        twice.instrument(tmp_path, forward=url)


def test_a_copy_only_ever_grows(collector, bench):
    def send(lines, offset=0, progress="current", name=NAME):
        reply = collector.post(lines, f"/v1/journals/{name}?offset={offset}&progress={progress}")
        return json.loads(reply.body).get("size", reply.status)

    bench.invoke(paying(bench), {})
    (whole,) = contents(bench.folder / "journal").values()
    first = whole.splitlines(keepends=True)[0]
    assert send(whole[len(first) :], len(first)) == 0
    assert send(first, progress="behind") == send(first, progress="behind") == len(first)
    assert gaps(collector, bench)[1] == 1
    assert send(whole, progress="ended") == send(first) == len(whole)
    assert send(whole.replace(b"42.00", b"24.00")) == 409
    later = first.replace(b'format","value":{"intValue":"1"', b'format","value":{"intValue":"3"')
    for unreadable in (later, b'{"x":' * 9999 + b"\n", first[:-9]):
        assert send(unreadable, len(whole)) == 400
    assert send(b"\x1f\x8b\n", name="1.jsonl") == send(first, offset=-1) == 400
    for name in ("..%2F..%2Ftwice.toml", "1%2F..%2F..%2Fx.jsonl", "otlp-1.jsonl", ".lock", ""):
        assert send(first, name=name) == 400
    assert collector.files("[!.]*") == {NAME: whole}
