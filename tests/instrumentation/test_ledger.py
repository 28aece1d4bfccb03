import asyncio
import multiprocessing
import os
import pickle
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import twice
from tests.bench import chain, config, die, in_child
from twice._ledger.store import Store

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(params=["sqlite", "postgres"])
def ledger(request, tmp_path):
    if request.param == "postgres":
        return twice.Ledger(request.getfixturevalue("postgres").owner)
    return twice.Ledger(tmp_path / "new" / "ledger.sqlite")


class Mailbox:
    """Counts its runs in a file, so that a killed process is counted too."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def __call__(self):
        with self.path.open("a") as file:
            file.write("x")
        return {"id": "mail-1"}

    @property
    def runs(self):
        return len(self.path.read_text())


@pytest.fixture
def send(tmp_path):
    return Mailbox(tmp_path / "sent")


def fail():
    raise ConnectionError("a secret")


def test_a_second_call_is_skipped_and_gets_the_stored_result(ledger):
    refunded = []

    def refund():
        refunded.append(Decimal("42.00"))
        return {"refunded": "42.00", "currency": "USD"}

    results = [ledger.once("refund:order-99:v1", refund) for _ in range(2)]
    assert results == [{"refunded": "42.00", "currency": "USD"}] * 2
    assert refunded == [Decimal("42.00")]
    assert ledger.open_claims() == []


@pytest.mark.parametrize(
    ("returned", "stored"), [(None, None), ((1, "\0é"), [1, "\0é"]), ({7: 2**80}, {"7": 2**80})]
)
def test_the_first_call_returns_what_later_ones_will(ledger, returned, stored):
    assert [ledger.once("k?%s", lambda: returned), ledger.once("k?%s", fail)] == [stored, stored]


def test_an_action_that_raised_is_not_run_again(ledger, send):
    with pytest.raises(ConnectionError):
        ledger.once("k", fail)
    with pytest.raises(twice.OutcomeUnknown, match=r"'k'.*raised ConnectionError\.") as raised:
        ledger.once("k", send)
    assert send.runs == 0
    assert ledger.open_claims() == [pickle.loads(pickle.dumps(raised.value)).claim]
    assert raised.value.claim.claimed_by.endswith(f":{os.getpid()}")


def test_only_an_open_claim_can_be_settled_or_released(ledger, send):
    for key in ("settled", "released"):
        with suppress(ConnectionError):
            ledger.once(key, fail)
    ledger.settle("settled", "by hand")
    ledger.release("released")
    assert (ledger.once("settled", send), send.runs) == ("by hand", 0)
    assert (ledger.once("released", send), send.runs) == ({"id": "mail-1"}, 1)
    for change in (ledger.settle, ledger.release):
        for key in ("released", "never claimed"):
            with pytest.raises(KeyError, match="no open claim"):
                change(key)


def test_an_action_that_outlives_a_release_still_stores_its_result(ledger):
    ledger.once("k", lambda: ledger.release("k") or "done")
    assert ledger.once("k", fail) == "done"


@pytest.mark.parametrize("result", [Decimal(1), float("nan"), object()])
def test_a_result_that_is_not_json_leaves_the_claim_open(ledger, result):
    with pytest.raises(TypeError, match="not JSON"):
        ledger.once("k", lambda: result)
    with pytest.raises(twice.OutcomeUnknown):
        ledger.once("k", fail)


@pytest.mark.parametrize(
    ("key", "action"),
    [
        (None, int),
        (" ", int),
        ("a\x00", int),
        ("k" * 1025, int),
        ("k", 7),
        ("k", lambda: asyncio.sleep(0)),
    ],
)
def test_a_wrong_call_leaves_no_claim(tmp_path, key, action):
    ledger = twice.Ledger(tmp_path / "ledger.sqlite")
    with pytest.raises((TypeError, ValueError)):
        ledger.once(key, action)
    assert ledger.open_claims() == []


@pytest.mark.parametrize("location", ["", ":memory:", "mysql://user:secret@db/app"])
def test_a_place_that_cannot_hold_a_ledger_is_refused(location):
    with pytest.raises(ValueError, match="needs the path of a SQLite file"):
        twice.Ledger(location)


def test_a_row_in_a_later_format_is_refused(tmp_path):
    ledger = twice.Ledger(tmp_path / "ledger.sqlite")
    ledger.once("k", int)
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as db, db:
        db.execute("UPDATE twice_ledger SET format = 2")
    with pytest.raises(RuntimeError, match="format 2"):
        ledger.once("k", fail)


def test_a_racer_is_told_at_once_that_the_winner_is_at_work(ledger, send):
    def winner():
        with pytest.raises(twice.OutcomeUnknown, match="still at work"):
            ledger.once("k", send)
        return "won"

    assert (ledger.once("k", winner), send.runs) == ("won", 0)


def race(ledger, send, barrier):
    for key in range(5):
        barrier.wait(30)
        with suppress(twice.OutcomeUnknown):
            assert ledger.once(f"key-{key}", send) == {"id": "mail-1"}


def test_eight_racing_processes_run_each_action_once(ledger, send):
    forks = multiprocessing.get_context("fork")
    given = (ledger, send, forks.Barrier(8))
    racers = [forks.Process(target=race, args=given) for _ in range(8)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert ([racer.exitcode for racer in racers], send.runs) == ([0] * 8, 5)


def test_eight_racing_threads_run_each_action_once(ledger, send):
    barrier = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: race(ledger, send, barrier), range(8)))
    assert send.runs == 5


def test_racing_tasks_run_an_async_action_once(ledger, send):
    async def action():
        await asyncio.sleep(0)
        return send()

    async def main():
        racers = (ledger.aonce("k", action) for _ in range(8))
        await asyncio.gather(*racers, return_exceptions=True)
        return await ledger.aonce("k", action)

    assert (asyncio.run(main()), send.runs) == ({"id": "mail-1"}, 1)


def test_a_child_forked_beside_a_busy_thread_can_use_the_ledger(tmp_path):
    ledger, stop = twice.Ledger(tmp_path / "ledger.sqlite"), threading.Event()

    def keep_busy():
        while not stop.wait(0.001):
            ledger.once(os.urandom(8).hex(), int)

    with ThreadPoolExecutor() as pool:
        busy = pool.submit(keep_busy)
        statuses = [in_child(lambda n=n: ledger.once(f"child-{n}", int)) for n in range(5)]
        stop.set()
        busy.result()
    assert statuses == [0] * 5


@pytest.mark.parametrize(
    ("step", "when", "runs", "answered"),
    [
        ("claim", "before", 1, True),
        ("claim", "after", 0, False),
        ("action", "before", 0, False),
        ("action", "after", 1, False),
        ("finish", "before", 1, False),
        ("finish", "after", 1, True),
    ],
)
def test_no_kill_leads_to_a_second_run(ledger, send, step, when, runs, answered):
    def fatal(function):
        def call(*args):
            if when == "after":
                function(*args)
            die()

        return call

    def killed():
        if step != "action":
            setattr(Store, step, fatal(getattr(Store, step)))
        ledger.once("k", fatal(send) if step == "action" else send)

    assert in_child(killed) == -9
    if answered:
        assert ledger.once("k", send) == {"id": "mail-1"}
    else:
        with pytest.raises(twice.OutcomeUnknown, match="its process died"):
            ledger.once("k", send)
    assert send.runs == runs


def test_an_interrupt_inside_the_action_pauses_and_leaves_the_claim_open(ledger, send):
    def gate(state):
        ledger.once("k", lambda: [send(), interrupt("ok?")])

    graph = chain(gate).compile(InMemorySaver())
    assert "__interrupt__" in graph.invoke({}, config())
    with pytest.raises(twice.OutcomeUnknown, match="raised GraphInterrupt"):
        graph.invoke(Command(resume="yes"), config())
    assert send.runs == 1
