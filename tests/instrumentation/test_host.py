"""Recording neither stalls the app's event loop nor lets an error reach it."""

import asyncio
import http.client
import logging
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import httpx
import pytest
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

import twice
from tests.bench import chain, config
from tests.instrumentation.capture.wire import Http, Server
from tests.instrumentation.journals import ended, records
from twice import _journal
from twice._capture.http import http_client
from twice._langgraph import executions

TWICE = str(Path(twice.__file__).parent)
STANDARD = str(Path(threading.__file__).parent)
WAITS = {
    *("open", "mkdir", "stat", "lstat", "readlink", "getcwd", "listdir", "fsync", "fdatasync"),
    *("flock", "connect", "execute", "wait", "_find_and_load"),
}


@contextmanager
def waits_of_twice():
    """Each call in this thread that may wait, and that Twice's own code has made."""

    def watch(frame, event, called):
        name = called.__name__ if event == "c_call" else event == "call" and frame.f_code.co_name
        if name in WAITS:
            while frame and is_standard(frame.f_code.co_filename):
                frame = frame.f_back
            if frame and frame.f_code.co_filename.startswith(TWICE) and not is_a_hook(frame):
                found.append((name, frame.f_code.co_qualname))

    def is_standard(file):
        return file.startswith((STANDARD, "<frozen")) and "site-packages" not in file

    def is_a_hook(frame):
        """It only passes on the app's own call, or starts a worker, which waits for no disk."""
        return frame.f_code.co_qualname in ("_Original.call", "_Original.acall", "_started")

    found = []
    sys.setprofile(watch)
    try:
        yield found
    finally:
        sys.setprofile(None)


@pytest.fixture
def server():
    with Server(Http) as server:
        yield server


async def with_httpx(url):
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        return (await client.post(url, json={"order": 7})).status_code


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.post(url, json={"order": 7}) as reply:
        return reply.status


CLIENTS = pytest.mark.parametrize("post", [with_httpx, with_aiohttp])


@CLIENTS
def test_a_first_run_waits_for_nothing_on_its_loop(tmp_path, server, post):
    ledger = twice.Ledger(tmp_path / "ledger.sqlite")

    async def fail():
        raise KeyError

    async def pay(state):
        await post(server.url)
        with twice.effect("refund", "a"):
            await post(server.url)
        async with twice.effect("refund", "b"):
            await ledger.aonce("b", lambda: post(server.url))
        await ledger.aonce("c", lambda: post(f"{server.url}/c"))
        with pytest.raises(KeyError):
            await ledger.aonce("d", fail)

    async def main():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "app.sqlite")) as saver:
            graph = chain(pay).compile(checkpointer=saver)
            with waits_of_twice() as found:
                await graph.ainvoke({}, config())
        return found

    twice.instrument(tmp_path / "new" / "journal")
    assert asyncio.run(main()) == []
    spans = [span["attributes"] for span in ended(tmp_path / "new" / "journal")]
    assert [span["twice.type"] for span in spans].count("request") == 4
    assert spans[-1]["twice.checkpointer.path"] == str(tmp_path / "app.sqlite")
    assert [claim.error for claim in ledger.open_claims()] == ["KeyError"]


@CLIENTS
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_request_waits_for_a_slow_disk_and_its_loop_does_not(
    tmp_path, server, monkeypatch, post, is_cancelled
):
    def sync(descriptor):
        syncing.set()
        assert synced.wait(30)

    async def main():
        sending = asyncio.create_task(post(server.url))
        await asyncio.to_thread(syncing.wait, 30)
        await asyncio.sleep(0.05)
        assert (len(records(tmp_path)), server.received, sending.done()) == (1, [], False)
        if is_cancelled:
            sending.cancel()
        synced.set()
        await asyncio.wait([sending])

    syncing, synced = threading.Event(), threading.Event()
    monkeypatch.setattr(_journal, "_sync", sync)
    twice.instrument(tmp_path)
    asyncio.run(main())
    (span,) = ended(tmp_path)
    expected = ("refused", 0) if is_cancelled else ("applied", 1)
    assert (span["attributes"]["twice.outcome"], len(server.received)) == expected


def test_loops_and_threads_that_meet_at_the_lock_lose_no_record(tmp_path):
    async def declare(subject):
        async with twice.effect("notice", subject):
            pass

    async def many():
        await asyncio.gather(*map(declare, range(100)))

    twice.instrument(tmp_path)
    threads = [threading.Thread(target=lambda: asyncio.run(many())) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    twice.uninstrument()
    assert (len(records(tmp_path)), len(ended(tmp_path))) == (800, 400)


def broken(*_):
    raise RuntimeError("a bug in Twice")


@pytest.mark.usefixtures("expects_twice_errors")
@pytest.mark.parametrize("part", ["argument", "_Exchange", "_watch"])
def test_a_hook_that_fails_leaves_a_gap_and_sends_once(tmp_path, server, monkeypatch, part):
    twice.instrument(tmp_path)
    monkeypatch.setattr(http_client, part, broken)
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    connection.request("POST", "/refunds", b"{}")
    assert (connection.getresponse().status, len(server.received)) == (200, 1)
    connection.close()
    assert any(tmp_path.glob("*.lost"))


@pytest.mark.usefixtures("expects_twice_errors")
def test_a_failure_that_cannot_even_be_reported_spares_the_graph(bench, monkeypatch):
    def note(state):
        return {"item": "done"}

    monkeypatch.setattr(executions, "_task_span", broken)
    monkeypatch.setattr(logging.getLogger("twice"), "handle", broken)
    monkeypatch.setattr(_journal.private_files, "touch", broken)
    assert bench.invoke(chain(note), {})["item"] == bench.ainvoke(chain(note), {})["item"] == "done"


def test_a_claim_cancelled_while_its_record_is_synced_is_released(tmp_path, monkeypatch):
    def sync(descriptor):
        syncing.set()
        assert synced.wait(30)

    async def main():
        call = asyncio.create_task(ledger.aonce("k", broken))
        await asyncio.to_thread(syncing.wait, 30)
        call.cancel()
        await asyncio.wait([call])
        synced.set()

    syncing, synced = threading.Event(), threading.Event()
    ledger = twice.Ledger(tmp_path / "ledger.sqlite")
    monkeypatch.setattr(_journal, "_sync", sync)
    twice.instrument(tmp_path)
    asyncio.run(main())
    assert ledger.open_claims() == []
    assert [span["attributes"]["twice.outcome"] for span in ended(tmp_path)] == ["refused"]
