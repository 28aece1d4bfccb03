"""Each channel's own count against the drill's, with no guard and with the right one."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from time import sleep

import pytest
import redis
from celery import Celery
from langgraph.config import get_config
from mcp import Client, StdioServerParameters
from redis.backoff import NoBackoff
from redis.retry import Retry

import twice
from tests.audit.drill.tables import UNGUARDED, table
from tests.bench import chain
from tests.instrumentation.capture.test_hosted import ask, of_openai
from tests.instrumentation.capture.test_mcp import BANK
from twice_audit._drill.isolation import with_fresh_ids
from twice_report.drill import conditions, drill_checks

ORDER = {"item": "A-17"}
BOOKS = """
import os, sqlite3
from _sqlite3 import connect as as_another_program
from tests.bench import chain

kept = {is_kept_open} and sqlite3.connect({file!r}, check_same_thread=False)

def pay(state):
    with kept or sqlite3.connect({file!r}) as books:
        books.execute(
            "UPDATE orders SET refunded = 1 WHERE order_id = ? AND NOT refunded", [state["item"]]
        )

def another_program():
    with as_another_program({file!r}) as books:
        books.execute("INSERT INTO refunds VALUES (NULL, 1)")
    with open(os.path.dirname({file!r}) + "/written", "a") as written:
        written.write(".")

build = chain(pay).compile
"""


def in_all_trials(result):
    """Two have no fault, and two have a second delivery."""
    (effect,) = result.effects
    return 1 + sum(effect.reached.values()) + effect.reached.get("redelivered", 0)


@pytest.fixture
def books(tmp_path):
    def execute(sql, *values):
        with closing(sqlite3.connect(tmp_path / "books.db")) as connection, connection:
            cursor = connection.execute(sql, values)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    execute("CREATE TABLE refunds (order_id TEXT UNIQUE, amount)")
    execute("CREATE TABLE orders (order_id TEXT, refunded)")
    execute("INSERT INTO orders VALUES ('A-17', 0)")
    return execute


def test_a_constraint_passes_drill_after_drill_since_each_trial_has_its_own_ids(drill, books):
    def pay(state):
        books("INSERT INTO refunds VALUES (?, 42.5) ON CONFLICT DO NOTHING", state["item"])

    for _ in range(2):
        result = drill(chain(pay), ORDER)
        assert (result.verdict, result.fresh_ids, result.copied) == ("passed", True, ())
        assert result.effects[0].subject == "A-17"


@pytest.mark.parametrize("is_kept_open", [False, True])
def test_each_trial_has_a_copy_where_the_order_must_exist(drill, books, tmp_path, is_kept_open):
    """Another program writes to the file meanwhile, and loses nothing."""
    file = tmp_path / "books.db"
    (tmp_path / "app.py").write_text(BOOKS.format(file=str(file), is_kept_open=is_kept_open))
    result = drill(f"{tmp_path / 'app.py'}:build", ORDER, reset="another_program")
    assert (result.verdict, result.copied) == ("passed", (str(file),))
    assert len(books("SELECT * FROM refunds")) == len((tmp_path / "written").read_text())


def test_a_row_that_is_claimed_first_loses_a_refused_payment(drill, books, provider):
    def pay(state):
        if books("INSERT OR IGNORE INTO refunds VALUES (?, 42.5)", state["item"]):
            provider.client.refund(state["item"], 42.5, "USD")

    (failure,) = drill(chain(pay), ORDER).failures
    assert (failure.problem, failure.faults) == ("lost", ("refused", "503", "killed"))


def test_a_reset_clears_what_the_drill_cannot(drill, tmp_path):
    def pay(state):
        if not (done := tmp_path / "done").exists():
            with twice.effect("refund", "A-17", key="A-17"):
                pass
            done.touch()

    assert drill(chain(pay), reset=lambda: (tmp_path / "done").unlink(missing_ok=True))


def test_only_ids_are_made_fresh():
    given = {"order": 7, "amount": 42, "to": "ann-1@example.com", "text": "Refund A-17 for 2.50."}
    assert with_fresh_ids(given, "99") == given | {"order": 799, "text": "Refund A-1799 for 2.50."}


@pytest.fixture
def store(redis_port):
    with redis.Redis("127.0.0.1", redis_port, retry=Retry(NoBackoff(), 0)) as client:
        client.flushall()
        yield client


def test_redis_fails_on_a_list_and_passes_on_a_set(drill, store):
    def push(state):
        store.rpush("refunds", state["item"])

    def add(state):
        store.sadd("refunded", state["item"])

    result = drill(chain(push), ORDER)
    assert result.failures[0].faults == ("response-lost", "killed", "landed-late", "redelivered")
    assert store.llen("refunds") == in_all_trials(result)
    assert drill(chain(add), ORDER)


@pytest.mark.parametrize("is_watched", [False, True])
def test_a_redis_transaction_lands_late_or_is_no_pass(drill, store, is_watched):
    def pay(state):
        thread = get_config()["configurable"]["thread_id"]
        with store.pipeline() as together:
            if is_watched:
                together.watch(thread)
            if not store.exists(thread):
                together.multi()
                together.set(thread, "paid").rpush("refunds", "A-17").execute()

    result = drill(chain(pay), skip=["refused", "killed"])
    pushed = result.effects[-1]
    if is_watched:
        assert (result.verdict, pushed.untried) == ("inconclusive", ("landed-late",))
        assert all("--skip landed-late" in doubt for doubt in result.doubts)
    else:
        assert pushed.reached == {"none": 1, "response-lost": 1, "landed-late": 2}
        assert (result.doubts, store.llen("refunds")) == ((), 2 + 2 * (1 + 2))


def test_a_block_is_not_said_to_pass_a_fault_that_it_never_met(drill, books):
    def pay(state):
        books("INSERT OR REPLACE INTO refunds VALUES ('A-17', 42.5)")
        with twice.effect("refund", "A-17", key="A-17"):
            pass

    result = drill(chain(pay), skip=["refused", "503", "killed"])
    # Nothing lies between SQLite and the app.
    assert [effect.untried for effect in result.effects] == [(), ("landed-late",)]
    assert "It could not act out landed-late for refund A-17." in conditions(result)
    assert [c.outcome for c in drill_checks(result) if c.name == "landed-late"] == ["skipped"]


@pytest.mark.parametrize("guarded", [False, True])
def test_a_celery_task(drill, store, redis_port, guarded):
    def send():
        with Celery(broker=f"redis://127.0.0.1:{redis_port}/0", set_as_current=False) as app:
            app.send_task("billing.refund", kwargs={"order_id": "A-17"})

    def pay(state):
        twice.Ledger("ledger.sqlite").once("A-17", send) if guarded else send()

    result = drill(chain(pay), skip=["refused"])
    assert (table(result), bool(result)) == ([[1, 1, 1] if guarded else [1, 2, 2]], guarded)
    assert result.effects[0].reached["landed-late"] == (1 if guarded else 2)
    assert store.llen("celery") == in_all_trials(result)


def test_an_mcp_call(drill, tmp_path):
    calls = tmp_path / "calls"
    server = StdioServerParameters(
        command=sys.executable, args=[BANK, str(calls)], env=dict(os.environ)
    )

    async def build(checkpointer):
        build.client = Client(server)
        await build.client.__aenter__()

        async def pay(state):
            arguments = {"order_id": "A-17", "amount": 42.5, "currency": "USD"}
            await build.client.call_tool("refund", arguments)

        return chain(pay).compile(checkpointer)

    result = drill(build, skip=["refused", "response-lost", "killed"])
    assert [effect.reached for effect in result.effects] == [{"none": 1, "landed-late": 2}]
    assert len(calls.read_text().split()) == in_all_trials(result)


def test_a_tool_that_a_provider_runs_is_no_pass(drill, server):
    server.replies.extend(of_openai(number, "create_refund", False) for number in range(2))
    result = drill(chain(lambda state: ask(server, of_openai, False) and None))
    assert (result.verdict, result.failures) == ("inconclusive", ())
    assert "no fault can strike it" in result.doubts[0]


def test_a_thread_that_outlives_the_graph_is_waited_for(drill, provider):
    def send():
        sleep(0.05)
        provider.client.refund("A-17", 42, "USD", "A-17")

    def pay(state):
        threading.Thread(target=send, daemon=True).start()

    (failure,) = drill(chain(pay), durability="sync").failures
    assert (failure.problem, failure.faults) == ("lost", ("refused", "503"))


WORKER = """
import queue, threading
from tests.bench import chain
from twice_samples.client import Client

jobs = queue.Queue()

def work():
    while True:
        answers = jobs.get()
        try:
            answers.put(Client("127.0.0.1", {port}).refund("A-17", 42, "USD"))
        except OSError:
            answers.put(None)

threading.Thread(target=work, daemon=True).start()

def pay(state):
    jobs.put(answers := queue.SimpleQueue())
    assert answers.get()

build = chain(pay).compile
"""


def test_a_worker_that_the_file_starts_serves_each_trial(drill, provider, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER.format(port=provider.client.port))
    result = drill(f"{tmp_path / 'worker.py'}:build")
    assert result.doubts == ()
    assert (table(result), provider.applied("refund", "A-17")) == (
        [UNGUARDED],
        in_all_trials(result),
    )


@pytest.mark.parametrize("declared", [False, True])
def test_another_program_beside_a_safe_request_is_no_pass(drill, provider, declared):
    def ship(state):
        subprocess.run(["true"], check=True)

    def ship_declared(state):
        with twice.effect("shipment", "A-17", key="ship:A-17"):
            ship(state)

    def pay(state):
        provider.client.refund("A-17", 42, "USD", "A-17")

    result = drill(chain(pay, ship_declared if declared else ship), skip=["503", "landed-late"])
    assert result if declared else "`ship` does what Twice cannot read (process" in result.doubts[0]
    assert result.failures == ()
