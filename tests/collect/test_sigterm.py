"""A deployment's SIGTERM sends the rest of the journal, and ends the app as it would have."""

import asyncio
import os
import signal
import socket
import threading
import time

import pytest
import uvicorn

import twice
from tests.bench import in_child
from tests.collect.collecting import contents
from twice import _forward

KILLED = -signal.SIGTERM


def terminate():
    with twice.effect("refund", "order-1"):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def default(instrument):
    instrument()
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    terminate()
    time.sleep(30)


def handler_before(instrument):
    signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
    instrument()
    terminate()
    time.sleep(30)


def handler_after_that_calls_the_one_before(instrument):
    def handle(*details):
        if callable(before):
            before(*details)
        os._exit(7)

    instrument()
    before = signal.signal(signal.SIGTERM, handle)
    terminate()
    time.sleep(30)


def ignored(instrument):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    instrument()
    terminate()


def asyncio_handler_then_the_default(instrument):
    async def main():
        loop, heard = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, heard.set)
        terminate()
        await heard.wait()
        loop.remove_signal_handler(signal.SIGTERM)
        terminate()
        await asyncio.sleep(30)

    instrument()
    asyncio.run(main())


def under_uvicorn_from_another_thread(instrument):
    async def app(scope, receive, send):
        await receive()
        await asyncio.to_thread(instrument)
        await send({"type": "lifespan.startup.complete"})
        asyncio.get_running_loop().call_later(0.05, terminate)
        await receive()
        await send({"type": "lifespan.shutdown.complete"})

    with socket.create_server(("127.0.0.1", 0)) as listener:
        uvicorn.Server(uvicorn.Config(app, lifespan="on", log_level="error")).run([listener])


def a_child_terminated_as_it_starts(instrument):
    instrument()
    with twice.effect("refund", "order-1"):
        pass
    if not (child := os.fork()):
        threading.Event().wait(30)
        os._exit(0)
    os.kill(child, signal.SIGTERM)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == KILLED


@pytest.mark.parametrize(
    ("app", "status"),
    [
        (default, KILLED),
        (handler_before, 7),
        (handler_after_that_calls_the_one_before, 7),
        (ignored, 0),
        (asyncio_handler_then_the_default, KILLED),
        (under_uvicorn_from_another_thread, KILLED),
        (a_child_terminated_as_it_starts, 0),
    ],
)
def test_the_rest_is_sent_and_the_status_is_the_apps(collector, tmp_path, monkeypatch, app, status):
    journal = tmp_path / "journal"
    monkeypatch.setattr(_forward, "POLL_SECONDS", 60)
    assert in_child(lambda: app(lambda: twice.instrument(journal, forward=collector.url))) == status
    assert collector.files("[!.]*") == contents(journal) != {}


def test_a_child_that_exits_does_not_wait_out_an_outage(collector, tmp_path, monkeypatch):
    def job():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        twice.instrument(tmp_path / "journal", forward=collector.url)
        with twice.effect("refund", "order-1"):
            pass

    monkeypatch.setattr(_forward, "FLUSH_SECONDS", 600)
    collector.stop()
    assert in_child(job) == 0
    collector.start()
